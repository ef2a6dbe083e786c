"""Transfers of withdrawn blocks whose callers are still to be told."""

from collections.abc import Iterable

import sqlalchemy as sa

from riskline.store.backends import bulk
from riskline.store.sources.tables import departures

_ANY = bulk.Query("SELECT 1 FROM departures WHERE chain = ? LIMIT 1")
_TAKE = bulk.Query("DELETE FROM departures WHERE chain = ? RETURNING transaction_id")


def add(connection: sa.Connection, chain: str, transaction_ids: Iterable[str]) -> None:
    rows: bulk.Tuples = [(chain, name) for name in sorted(set(transaction_ids))]
    bulk.insert_rows(connection, departures, departures.c.keys(), rows, on_conflict="DO NOTHING")


def exist(connection: sa.Connection, chain: str) -> bool:
    return bool(_ANY.rows(connection, chain))


def take(connection: sa.Connection, chain: str) -> list[str]:
    return [name for (name,) in _TAKE.rows(connection, chain)]
