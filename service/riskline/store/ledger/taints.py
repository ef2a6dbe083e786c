"""Tainted transfers, and the work that is left after a change."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from riskline.store.backends import bulk
from riskline.store.ledger import tables
from riskline.store.ledger.transfers import FIRST

_TAINTS = "SELECT payee, place, sender, asset, amount FROM taints"
_INTO = bulk.Query(f"{_TAINTS} WHERE payee {{keys}} ORDER BY payee, place")
_FROM = bulk.Query(f"{_TAINTS} WHERE sender = ? AND place >= ?")
_DROP = bulk.Query("DELETE FROM taints WHERE payee = ? AND place = ?")
_TAINTED = bulk.Query("SELECT DISTINCT payee FROM taints WHERE payee {keys}")
_SENDERS = bulk.Query("SELECT DISTINCT sender FROM transfers WHERE sender {keys}")
_NEXT_WORK = bulk.Query("SELECT address, place FROM exposure_work ORDER BY place LIMIT 1")
_WORK_DONE = bulk.Query("DELETE FROM exposure_work WHERE address = ?")
_NEXT_RECHECKS = bulk.Query(
    "SELECT term, before_id FROM rechecks "
    "WHERE before_id = (SELECT max(before_id) FROM rechecks) LIMIT ?"
)
_RECHECKED_TO = bulk.Query("UPDATE rechecks SET before_id = ? WHERE term {keys}")
_RECHECKED = bulk.Query("DELETE FROM rechecks WHERE term {keys}")
_PENDING = bulk.Query(
    "SELECT (SELECT count(*) FROM exposure_work) + (SELECT count(*) FROM rechecks)"
)
_EARLIER = (
    "(address) DO UPDATE SET place = excluded.place WHERE excluded.place < exposure_work.place"
)


class Taint(NamedTuple):
    payee: str
    place: bytes
    sender: str
    asset: str
    amount: int


def into(connection: sa.Connection, addresses: Collection[str]) -> dict[str, list[Taint]]:
    """For each address, oldest first."""
    found: dict[str, list[Taint]] = {address: [] for address in addresses}
    for taint in _taints(_INTO.rows(connection, keys=list(addresses))):
        found[taint.payee].append(taint)
    return found


def out_of(connection: sa.Connection, sender: str, since: bytes) -> set[Taint]:
    return set(_taints(_FROM.rows(connection, sender, since)))


def replace(connection: sa.Connection, old: Collection[Taint], new: Collection[Taint]) -> None:
    for taint in old:
        _DROP.rows(connection, taint.payee, taint.place)
    rows: bulk.Tuples = [(*taint[:4], str(taint.amount)) for taint in new]
    bulk.insert_rows(connection, tables.taints, Taint._fields, rows)


def tainted(connection: sa.Connection, addresses: Sequence[str]) -> list[str]:
    return [address for (address,) in _TAINTED.rows(connection, keys=addresses)]


def add_work(connection: sa.Connection, since: Mapping[str, bytes]) -> None:
    rows: bulk.Tuples = list(since.items())
    columns = "address", "place"
    bulk.insert_rows(connection, tables.exposure_work, columns, rows, on_conflict=_EARLIER)


def add_whole_histories(connection: sa.Connection, addresses: Sequence[str]) -> None:
    """Only an address that has sent something can pass anything on."""
    for part in bulk.in_parts(addresses):
        add_work(connection, {sender: FIRST for (sender,) in _SENDERS.rows(connection, keys=part)})


def has_work(connection: sa.Connection) -> bool:
    return bool(_NEXT_WORK.rows(connection))


def take_work(connection: sa.Connection) -> tuple[str, bytes] | None:
    """The earliest first, since taint only flows forward in time."""
    for address, place in _NEXT_WORK.rows(connection):
        _WORK_DONE.rows(connection, address)
        return address, place
    return None


def add_rechecks(connection: sa.Connection, terms: Collection[str]) -> None:
    rows: bulk.Tuples = [(term, "") for term in sorted(terms)]
    again = "(term) DO UPDATE SET before_id = ''"
    bulk.insert_rows(connection, tables.rechecks, ("term", "before_id"), rows, on_conflict=again)


def next_rechecks(connection: sa.Connection, limit: int) -> tuple[list[str], str | None]:
    """Terms that have come equally far, and the last decision that they came to."""
    found = _NEXT_RECHECKS.rows(connection, limit)
    return [term for term, _ in found], (found and found[0][1]) or None


def rechecked(connection: sa.Connection, terms: Sequence[str], last_id: str | None) -> None:
    """Without `last_id`, they are done."""
    if last_id:
        _RECHECKED_TO.rows(connection, last_id, keys=terms)
    else:
        _RECHECKED.rows(connection, keys=terms)


def pending(connection: sa.Connection) -> int:
    return int(_PENDING.rows(connection)[0][0])


def _taints(rows: bulk.Tuples) -> list[Taint]:
    return [Taint._make((*row[:4], int(row[4]))) for row in rows]
