"""Stored decisions as the nodes of a graph."""

from collections.abc import Sequence

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.decisions import Decision, GraphMode, Stored
from riskline.store.backends import bulk
from riskline.store.log import decisions, terms

_VERSIONS = bulk.Query("SELECT version FROM model_versions WHERE model = ? AND schema_id = ?")


def latest(
    connection: sa.Connection, model: str, schema_id: str, transaction_ids: Sequence[str]
) -> list[Stored]:
    """The newest decision of each transaction that the model has scored."""
    # Features stored under another schema would be read in the wrong order.
    versions = {version for (version,) in _VERSIONS.rows(connection, model, schema_id)}
    missing, found = set(transaction_ids), []
    for stored in decisions.with_terms(connection, transaction_ids):
        decision = stored.decision
        if decision.transaction_id in missing and decision.provenance.model_version in versions:
            missing.remove(decision.transaction_id)
            found.append(stored)
            if not missing:
                break
    return found


def ancestors(
    connection: sa.Connection, decision: Decision, transaction_ids: Sequence[str]
) -> list[Stored]:
    """Those of the transactions that were in the decision's graph or cone."""
    assert decision.lineage
    cited, own_call = set(decision.lineage.cited_decision_ids), ids.prefix_of(decision.id)
    whole = decision.lineage.mode is GraphMode.WHOLE
    return [
        stored
        for stored in decisions.with_terms(connection, transaction_ids)
        if stored.decision.transaction_id in transaction_ids
        and (stored.decision.id.startswith(own_call) if whole else stored.decision.id in cited)
    ]


def children(connection: sa.Connection, decision: Decision) -> list[Stored]:
    """What spends from it: in its own graph, or in a later cone."""
    citing = list(decisions.with_terms(connection, [terms.citing(decision.id)]))[::-1]
    found = {
        stored.decision.transaction_id: stored
        for stored in (*decisions.of_call(connection, ids.prefix_of(decision.id)), *citing)
        if decision.transaction_id in stored.transaction.parent_ids
    }
    return list(found.values())
