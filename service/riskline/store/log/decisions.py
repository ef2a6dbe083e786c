"""Reading the decision log."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.decisions import Decision, Inputs, Route
from riskline.domain.errors import NotFoundError, quoted
from riskline.store import bundles
from riskline.store.backends import bulk
from riskline.store.backends.database import Database
from riskline.store.log import decision_rows
from riskline.store.tables import decisions

_BY_ID = sa.select(decisions).where(decisions.c.id.in_(bulk.keys()))


class DecisionFilter(NamedTuple):
    model: str = ""
    transaction_id: str = ""
    subject_id: str = ""
    route: Route | None = None
    start_time: int | None = None
    end_time: int | None = None


def get(database: Database, decision_id: str) -> tuple[Decision, Inputs]:
    with database.read() as connection:
        if found := with_inputs(connection, [decision_id]):
            return found[0]
    raise NotFoundError(f"no decision has the id {quoted(decision_id)}")


def with_inputs(connection: sa.Connection, wanted: Sequence[str]) -> list[tuple[Decision, Inputs]]:
    """Those of the decisions that exist, in the order given."""
    names = functools.cache(functools.partial(bundles.feature_names, connection))
    rows = {row.id: row for row in bulk.for_keys(connection, _BY_ID, wanted)}

    def inputs(row: sa.Row[Any]) -> Inputs:
        values = zip(names(row.model_version), decision_rows.features(row).tolist(), strict=True)
        return Inputs(decision_rows.transaction(row), dict(values))

    return [(decision_rows.from_row(rows[i]), inputs(rows[i])) for i in wanted if i in rows]


def newest_first(
    database: Database, wanted: DecisionFilter, before_id: str | None, limit: int
) -> list[Decision]:
    query = sa.select(*decision_rows.WITHOUT_INPUTS).order_by(decisions.c.id.desc()).limit(limit)
    if wanted.transaction_id:
        query = query.where(decision_rows.of_transactions([wanted.transaction_id]))
    for name in ("model", "subject_id", "route"):
        if value := getattr(wanted, name):
            query = query.where(decisions.c[name] == value)
    if wanted.route in (Route.FLAG, Route.REVIEW) and not (
        wanted.transaction_id or wanted.subject_id
    ):
        # Lets the planner use the partial index, where no narrower one applies.
        query = query.where(sa.text("route <> 'CLEAR'"))
    if wanted.start_time is not None:
        query = query.where(decisions.c.id >= ids.first_at(wanted.start_time))
    if wanted.end_time is not None:
        query = query.where(decisions.c.id < ids.first_at(wanted.end_time))
    if before_id is not None:
        query = query.where(decisions.c.id < before_id)
    with database.read() as connection:
        return [decision_rows.from_row(row) for row in connection.execute(query)]
