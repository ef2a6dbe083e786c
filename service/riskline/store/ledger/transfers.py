"""Transfers by address and place, and the snapshots that spare reading them again."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from riskline.domain.transfers import Transfer, merged
from riskline.store.backends import bulk
from riskline.store.ledger import tables

# These sort before and after every place.
FIRST, LAST = b"", b"\xff"

_COLUMNS = tables.transfers.c.keys()
_KNOWN = bulk.Query("SELECT identity, content FROM transfers WHERE identity {keys}")
_FORGET = bulk.Query("DELETE FROM transfers WHERE identity {keys}")
_SIDE = "SELECT place, content FROM transfers WHERE {} AND place > ? AND place <= ?"
_BOTH = f"{_SIDE.format('sender = ?')} UNION ALL {_SIDE.format('payee = ? AND sender <> payee')}"
_OLDEST_FIRST = bulk.Query(f"{_BOTH} ORDER BY place LIMIT ?")
_NEWEST_FIRST = bulk.Query(f"{_BOTH} ORDER BY place DESC LIMIT ?")
_SENT = bulk.Query("SELECT content FROM transfers WHERE sender = ? AND place = ?")
_SENDS = bulk.Query("SELECT 1 FROM transfers WHERE sender = ? AND place >= ? LIMIT 1")
_SNAPSHOT = bulk.Query(
    "SELECT place, content FROM snapshots WHERE address = ? AND place < ? "
    "ORDER BY place DESC LIMIT 1"
)
_LATER_SNAPSHOTS = bulk.Query(
    "SELECT address, place FROM snapshots WHERE place >= ? AND address {keys}"
)
_DROP_SNAPSHOTS = bulk.Query("DELETE FROM snapshots WHERE address = ? AND place > ?")
_DROP_MARKS = bulk.Query("DELETE FROM marks WHERE address = ? AND place > ?")
_SEEN = bulk.Query("SELECT mark FROM marks WHERE address = ? AND place <= ? AND mark {keys}")

_decode = msgspec.json.Decoder(Transfer).decode


class Recorded(NamedTuple):
    """What recording did."""

    added: int
    # Each of the transfers as the ledger now has it, by identity.
    known: dict[bytes, Transfer]
    # For each address whose history changed: the earliest place where it did.
    since: dict[str, bytes]


def record(connection: sa.Connection, transfers: Iterable[Transfer]) -> Recorded:
    known: dict[bytes, Transfer] = {}
    for transfer in transfers:
        identity = transfer.identity
        known[identity] = merged(known[identity], transfer) if identity in known else transfer
    changed, replaced, since = dict(known), [], dict[str, bytes]()

    def touch(transfer: Transfer, place: bytes) -> None:
        for address in (transfer.sender, transfer.payee):
            if place < since.get(address, LAST):
                since[address] = place

    for key, content in _KNOWN.rows(connection, keys=[identity.hex() for identity in known]):
        identity, before = bytes.fromhex(key), _decode(content)
        known[identity] = changed[identity] = merged(before, known[identity])
        if known[identity] == before:
            del changed[identity]
        else:
            replaced.append(key)
            touch(before, before.place)
    rows: bulk.Tuples = []
    for identity, transfer in changed.items():
        touch(transfer, place := transfer.place_with(identity))
        rows.append((identity.hex(), place, transfer.sender, transfer.payee, _text(transfer)))
    _FORGET.rows(connection, keys=replaced)
    bulk.insert_rows(connection, tables.transfers, _COLUMNS, rows)
    since.pop("", None)
    _drop_outdated_snapshots(connection, since)
    return Recorded(len(changed) - len(replaced), known, since)


def of_address(
    connection: sa.Connection, address: str, after: bytes, through: bytes, limit: int
) -> list[tuple[bytes, Transfer]]:
    """Oldest first, each with its place."""
    found = _OLDEST_FIRST.rows(connection, *(address, after, through) * 2, limit)
    return [(place, _decode(content)) for place, content in found]


def latest(connection: sa.Connection, address: str, limit: int) -> list[Transfer]:
    """Newest first."""
    found = _NEWEST_FIRST.rows(connection, *(address, FIRST, LAST) * 2, limit)
    return [_decode(content) for _, content in found]


def sent(connection: sa.Connection, sender: str, place: bytes) -> Transfer | None:
    return next((_decode(content) for (content,) in _SENT.rows(connection, sender, place)), None)


def sends_from(connection: sa.Connection, address: str, place: bytes) -> bool:
    return bool(_SENDS.rows(connection, address, place))


def snapshot_before(connection: sa.Connection, address: str, place: bytes) -> tuple[bytes, Any]:
    """Its place and content; FIRST and None where there is none."""
    for own, content in _SNAPSHOT.rows(connection, address, place):
        return own, msgspec.json.decode(content)
    return FIRST, None


def seen(connection: sa.Connection, address: str, marks: Collection[str], by: bytes) -> list[str]:
    """Those of the marks that the address had at a snapshot's place."""
    return [mark for (mark,) in _SEEN.rows(connection, address, by, keys=list(marks))]


def save_snapshot(
    connection: sa.Connection,
    address: str,
    place: bytes,
    content: Any,
    new_marks: Sequence[tuple[str, bytes]],
) -> None:
    """`new_marks` are all since the snapshot before, each with the place where it first came."""
    rows: dict[sa.Table, bulk.Tuples] = {
        tables.marks: [(address, *mark) for mark in new_marks],
        tables.snapshots: [(address, place, _text(content))],
    }
    for table, own in rows.items():
        bulk.insert_rows(connection, table, table.c.keys(), own, on_conflict="DO NOTHING")


def _drop_outdated_snapshots(connection: sa.Connection, since: Mapping[str, bytes]) -> None:
    later = _LATER_SNAPSHOTS.rows(connection, min(since.values(), default=LAST), keys=list(since))
    for address in {address for address, place in later if place >= since[address]}:
        kept, _ = snapshot_before(connection, address, since[address])
        _DROP_SNAPSHOTS.rows(connection, address, kept)
        _DROP_MARKS.rows(connection, address, kept)


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()
