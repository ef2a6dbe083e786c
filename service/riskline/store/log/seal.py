"""The hash chain over the log's records, in commit order. docs/audit-log.md gives its form."""

import hashlib
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import sqlalchemy as sa

from riskline.store.backends import bulk
from riskline.store.log import tables

START = bytes(32)

_HEAD = bulk.Query(
    "SELECT position, hash, (SELECT max(id) FROM events) FROM (SELECT 1) AS one "
    "LEFT JOIN chain ON position = (SELECT max(position) FROM chain)"
)


class LinkKind(IntEnum):
    """What a link seals. Only the CLEAR kinds may be pruned whole."""

    CALL = 1
    CLEAR_CALL = 2
    EVENT = 3
    # Rows from before the chain, which are sealed in the background, and the end of those.
    EARLIER_EVENT = 4
    EARLIER_DECISION = 5
    EARLIER_CLEAR = 6
    EARLIER_END = 7


class Checkpoint(NamedTuple):
    position: int
    hash: bytes


class Seal:
    """The chain's end, which is this transaction's until it commits. Take it last."""

    def __init__(self, connection: sa.Connection) -> None:
        bulk.hold(connection, bulk.Lock.SEAL)
        [(position, last, event_id)] = _HEAD.rows(connection)
        self.position: int = position or 0
        self.last_event_id: int = event_id or 0
        self._connection, self._hash = connection, last or START
        self._links: bulk.Tuples = []

    def add(self, kind: LinkKind, key: str, digest: bytes) -> int:
        """Returns the link's position."""
        self.position += 1
        self._hash = link_hash(self._hash, self.position, kind, key, digest)
        self._links.append((self.position, int(kind), key, digest, self._hash))
        return self.position

    def flush(self) -> None:
        bulk.insert_rows(self._connection, tables.links, _COLUMNS, self._links)


_COLUMNS = tables.links.c.keys()


def link_hash(before: bytes, position: int, kind: int, key: str, digest: bytes) -> bytes:
    return hashlib.sha256(before + f"{position}\0{kind}\0{key}\0".encode() + digest).digest()


def row_digest(values: Iterable[object]) -> bytes:
    """No stored text holds a NUL, so the cells cannot run together."""
    cells = ["" if v is None else v.hex() if isinstance(v, bytes) else str(v) for v in values]
    return hashlib.sha256("\0".join(cells).encode()).digest()


def head(connection: sa.Connection) -> Checkpoint:
    [(position, last, _)] = _HEAD.rows(connection)
    return Checkpoint(position or 0, last or START)
