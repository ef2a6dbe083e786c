"""Stored decisions as the nodes of a graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.arrays import Float32s
from riskline.store.backends import bulk
from riskline.store.log import decision_rows
from riskline.store.tables import decisions, model_versions

_NODES = sa.select(*decisions.c["id", "transaction_id", "parent_ids", "features"])
_BY_ID = _NODES.where(decisions.c.id.in_(bulk.keys()))


class Node(NamedTuple):
    decision_id: str
    transaction_id: str
    parent_ids: tuple[str, ...]
    features: Float32s


def latest(
    connection: sa.Connection, model: str, schema_id: str, transaction_ids: Sequence[str]
) -> list[Node]:
    """The newest decision of each transaction that the model has scored."""
    # Features stored under another schema would be read in the wrong order.
    versions = sa.select(model_versions.c.version).filter_by(model=model, schema_id=schema_id)
    newest = (
        sa.select(sa.func.max(decisions.c.id))
        .where(decisions.c.model_version.in_(versions))
        .group_by(decisions.c.transaction_id)
        .correlate(None)
    )
    return [
        _node(row)
        for part in bulk.in_parts(transaction_ids)
        for row in connection.execute(
            _NODES.where(decisions.c.id.in_(newest.where(decision_rows.of_transactions(part))))
        )
    ]


def by_id(connection: sa.Connection, decision_ids: Sequence[str]) -> list[Node]:
    nodes = {row.id: _node(row) for row in bulk.for_keys(connection, _BY_ID, decision_ids)}
    return [nodes[decision_id] for decision_id in decision_ids]


def of_call(connection: sa.Connection, decision_id: str) -> list[Node]:
    """Every node that was scored together with this decision, in the call's order."""
    same_call = decision_rows.of_call(ids.prefix_of(decision_id))
    return [_node(row) for row in connection.execute(_NODES.where(same_call).order_by("id"))]


def _node(row: sa.Row[Any]) -> Node:
    parent_ids = decision_rows.parent_ids(row)
    return Node(row.id, row.transaction_id, parent_ids, decision_rows.features(row))
