"""The verdicts that people have made final, or have yet to give, by transaction."""

from collections.abc import Collection

import sqlalchemy as sa

from riskline.domain.addresses import folded
from riskline.domain.cases import Priority
from riskline.store.backends import bulk
from riskline.store.cases.filters import UNRESOLVED

_FINAL = bulk.Query(
    "SELECT transaction_id, id, verdict FROM cases WHERE resolve_time IS NOT NULL "
    "AND transaction_id {keys} AND verdict <> 'CLEARED' ORDER BY resolve_time"
)
_AWAITED = bulk.Query(
    f"SELECT transaction_id, id FROM cases WHERE {UNRESOLVED.text} "
    f"AND priority <> {int(Priority.LOW)} AND model = ? AND transaction_id {{keys}}"
)


def awaited(connection: sa.Connection, model: str, ids: Collection[str]) -> dict[str, str]:
    """The cases that hold these transactions until they are resolved, by folded id."""
    rows = _AWAITED.rows(connection, model, keys=_spellings(ids))
    return {folded(name): case_id for name, case_id in rows}


def latest_case_ids(connection: sa.Connection, transaction_ids: Collection[str]) -> dict[str, str]:
    """By folded id, and whichever model it was for."""
    return {name: case_id for name, (case_id, _) in _latest(connection, transaction_ids).items()}


def holding(connection: sa.Connection, transaction_ids: Collection[str]) -> set[str]:
    """The folded ids of those whose latest verdict does not release them."""
    latest = _latest(connection, transaction_ids)
    return {name for name, (_, verdict) in latest.items() if verdict != "LICIT"}


def _latest(connection: sa.Connection, ids: Collection[str]) -> dict[str, tuple[str, str]]:
    rows = _FINAL.rows(connection, keys=_spellings(ids))
    return {folded(name): (case_id, verdict) for name, case_id, verdict in rows}


def _spellings(ids: Collection[str]) -> list[str]:
    return list({spelled for name in ids for spelled in (name, folded(name))})
