"""How far each account's history has been fetched."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from riskline.domain.coverage import Point
from riskline.store.backends import bulk
from riskline.store.sources import tables

_AMONG = bulk.Query("SELECT account, block, time, hub FROM fetched WHERE account {keys}")
_LATER = (
    "(account) DO UPDATE SET block = excluded.block, time = excluded.time, hub = excluded.hub "
    "WHERE excluded.block >= fetched.block"
)


class Mark(NamedTuple):
    through: Point
    # It pays so many that its history is not kept.
    hub: bool = False


def among(connection: sa.Connection, own: Collection[str]) -> dict[str, Mark]:
    rows = _AMONG.rows(connection, keys=list(own))
    return {account: Mark(Point(block, time), bool(hub)) for account, block, time, hub in rows}


def save(connection: sa.Connection, account: str, mark: Mark) -> None:
    row = account, *mark.through, mark.hub
    bulk.insert_rows(connection, tables.fetched, tables.fetched.c.keys(), [row], on_conflict=_LATER)
