"""The decisions that are to be made again, once what they wait for has come."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from riskline.store.backends import bulk
from riskline.store.cases.tables import waiting_decisions

_PAGE = bulk.Query(
    "SELECT decision_id, case_id, since FROM waiting_decisions WHERE decision_id > ? "
    "ORDER BY decision_id LIMIT ?"
)
_END = bulk.Query("DELETE FROM waiting_decisions WHERE decision_id = ? RETURNING case_id")
_ONE = bulk.Query("SELECT 1 FROM waiting_decisions WHERE decision_id = ?")
_OF_CASE = bulk.Query("SELECT 1 FROM waiting_decisions WHERE case_id = ? LIMIT 1")
_SUMMARY = bulk.Query("SELECT count(*), min(since) FROM waiting_decisions")


class Wait(NamedTuple):
    decision_id: str
    case_id: str
    since: int


def add(connection: sa.Connection, waits: Sequence[Wait]) -> None:
    columns = Wait._fields
    bulk.insert_rows(connection, waiting_decisions, columns, list(waits), on_conflict="DO NOTHING")


def page(connection: sa.Connection, after_id: str, limit: int) -> list[Wait]:
    return list(map(Wait._make, _PAGE.rows(connection, after_id, limit)))


def end(connection: sa.Connection, decision_id: str) -> bool:
    """False if another replica was first."""
    return bool(_END.rows(connection, decision_id))


def has(connection: sa.Connection, decision_id: str) -> bool:
    return bool(_ONE.rows(connection, decision_id))


def any_in(connection: sa.Connection, case_id: str) -> bool:
    return bool(_OF_CASE.rows(connection, case_id))


def count_and_oldest(connection: sa.Connection) -> tuple[int, int | None]:
    [(count, since)] = _SUMMARY.rows(connection)
    return count, since
