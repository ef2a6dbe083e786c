"""Saved totals, and when each thing that they count once was first seen."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from riskline.store.backends import bulk
from riskline.store.ledger import tables
from riskline.store.ledger.pages import Histories

HISTORIES = Histories(tables.summaries)

_SEEN = bulk.EachQuery(
    "SELECT account, mark FROM wanted WHERE (SELECT time FROM first_seen f "
    "WHERE f.account = wanted.account AND f.mark = wanted.mark) <= until",
    account=str,
    mark=str,
    until=int,
)
_UNSEE = bulk.Query("DELETE FROM first_seen WHERE account = ? AND time >= ? AND mark {keys}")
_EARLIER = (
    "(account, mark) DO UPDATE SET time = excluded.time WHERE excluded.time < first_seen.time"
)

# An account, a mark and a time.
Sighting = tuple[str, str, int]


def seen(connection: sa.Connection, wanted: Sequence[Sighting]) -> list[tuple[str, str]]:
    """The accounts and marks that were seen by then. Each time is that of a saved summary."""
    return _SEEN.rows(connection, wanted)


def add_sightings(connection: sa.Connection, sightings: Iterable[Sighting]) -> None:
    """Late history only makes a first sighting earlier, so none is dropped for it."""
    columns = tables.first_seen.c.keys()
    bulk.insert_rows(connection, tables.first_seen, columns, [*sightings], on_conflict=_EARLIER)


def drop_sightings(connection: sa.Connection, account: str, marks: list[str], time: int) -> None:
    """For the marks of a transfer that no longer counts."""
    _UNSEE.rows(connection, account, time, keys=marks)
