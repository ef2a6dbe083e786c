"""Saved profiles, and when each thing that they count once was first seen."""

import functools
import hashlib
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from riskline.store.backends import bulk
from riskline.store.ledger import tables
from riskline.store.ledger.pages import Histories

HISTORIES = Histories(tables.summaries)

_SEEN = bulk.EachQuery(
    "SELECT number FROM wanted WHERE (SELECT time FROM first_seen f "
    "WHERE f.account = wanted.account AND f.mark = wanted.mark) <= until",
    1,
    number=int,
    account=int,
    mark=int,
    until=int,
)
_UNSEE = bulk.Query("DELETE FROM first_seen WHERE account = ? AND time >= ? AND mark {keys}")
_UNSEE_UNTIL = bulk.Query("DELETE FROM first_seen WHERE account = ? AND time <= ? AND mark {keys}")
_EARLIER = (
    "(account, mark) DO UPDATE SET time = excluded.time WHERE excluded.time < first_seen.time"
)

# An account, a mark and a time.
Sighting = tuple[str, str, int]


def seen(connection: sa.Connection, wanted: Sequence[Sighting]) -> list[Sighting]:
    """Those that were seen by their times, each of which is that of a saved summary."""
    rows = [(number, *_hashed(one)) for number, one in enumerate(wanted)]
    return [wanted[number] for (number,) in _SEEN.rows(connection, rows)]


def add_sightings(connection: sa.Connection, sightings: Iterable[Sighting]) -> None:
    """The earliest stands."""
    rows: bulk.Tuples = sorted(map(_hashed, sightings))
    columns = tables.first_seen.c.keys()
    bulk.insert_rows(connection, tables.first_seen, columns, rows, on_conflict=_EARLIER)


def drop_sightings(connection: sa.Connection, account: str, marks: list[str], time: int) -> None:
    """For the marks of a transfer that no longer counts."""
    _UNSEE.rows(connection, _hash(account), time, keys=list(map(_hash, marks)))


def drop_until(connection: sa.Connection, account: str, marks: list[str], time: int) -> None:
    """For marks that a new reading of the history found unset, at some point up to that time."""
    _UNSEE_UNTIL.rows(connection, _hash(account), time, keys=list(map(_hash, marks)))


def _hashed(sighting: Sighting) -> tuple[int, int, int]:
    account, mark, time = sighting
    return _hash(account), _hash(mark), time


@functools.lru_cache(maxsize=1 << 12)
def _hash(text: str) -> int:
    """A fifth of the text's size, so that a hub's marks stay in the cache. It is stored."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)
