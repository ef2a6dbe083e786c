"""The decisions around one decision of a graph model, as it was scored."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.decisions import Decision, GraphMode, Route
from riskline.store.backends import bulk
from riskline.store.log import decision_rows
from riskline.store.tables import citations, decisions

_COLUMNS = sa.select(
    *decisions.c["transaction_id", "illicit_probability", "route", "case_id", "parent_ids"]
)


class Neighbour(NamedTuple):
    transaction_id: str
    probability: float
    route: Route
    case_id: str | None
    parent_ids: tuple[str, ...]


def ancestors(
    connection: sa.Connection, decision: Decision, transaction_ids: Sequence[str]
) -> list[Neighbour]:
    """Those of the transactions that were in the decision's graph or cone."""
    assert decision.lineage
    in_graph = (
        _same_call(decision)
        if decision.lineage.mode is GraphMode.WHOLE
        else decisions.c.id.in_(decision.lineage.cited_decision_ids)
    )
    return [
        _neighbour(row)
        for part in bulk.in_parts(transaction_ids)
        for row in connection.execute(_COLUMNS.where(in_graph, decision_rows.of_transactions(part)))
    ]


def children(connection: sa.Connection, decision: Decision) -> list[Neighbour]:
    """What spends from it: in its own graph, or in a later cone."""
    citing = sa.select(citations.c.decision_id).where(citations.c.cited_id == decision.id)
    names_it = decisions.c.parent_ids.contains(json.dumps(decision.transaction_id), autoescape=True)
    found = [
        _neighbour(row)
        for among in (_same_call(decision), decisions.c.id.in_(citing))
        for row in connection.execute(_COLUMNS.where(among, names_it).order_by(decisions.c.id))
    ]
    latest = {n.transaction_id: n for n in found if decision.transaction_id in n.parent_ids}
    return list(latest.values())


def _same_call(decision: Decision) -> sa.ColumnElement[bool]:
    return decision_rows.of_call(ids.prefix_of(decision.id))


def _neighbour(row: sa.Row[Any]) -> Neighbour:
    parent_ids = decision_rows.parent_ids(row)
    return Neighbour(
        row.transaction_id, row.illicit_probability, Route(row.route), row.case_id, parent_ids
    )
