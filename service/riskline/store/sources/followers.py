"""How far each chain has been followed, and the deposits that were found in it."""

import uuid
from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import SECOND
from riskline.domain.coverage import Point
from riskline.domain.transfers import Transfer
from riskline.store.backends import bulk
from riskline.store.sources import tables

DEEPEST_REORGANISATION = 4096
_SILENT = 60 * SECOND
_FAR_BEHIND = 3600 * SECOND

_EVERY = bulk.Query(f"SELECT {', '.join(tables.followers.c.keys())} FROM followers")
_FORGET = bulk.Query("DELETE FROM followers WHERE chain = ?")
_BLOCK = bulk.Query("SELECT hash, time FROM followed_blocks WHERE chain = ? AND block = ?")
_FORGET_BLOCKS = bulk.Query("DELETE FROM followed_blocks WHERE chain = ? AND block {keys}")
_UNDECIDED = bulk.Query(
    "SELECT request_id, content FROM followed_deposits WHERE content <> '' AND chain = ? LIMIT ?"
)
_DECIDED = bulk.Query("UPDATE followed_deposits SET content = '' WHERE transaction_id {keys}")
_FORGET_DEPOSITS = bulk.Query("DELETE FROM followed_deposits WHERE transaction_id {keys}")


class Cursor(NamedTuple):
    chain: str
    # The earliest block that was asked for.
    first: int
    # The last that was read. Its hash is empty where that is not known.
    block: int
    hash: str = ""
    time: int = 0
    # The newest that was final enough, when the node last answered.
    final: int = 0
    traces: bool = False
    contact_time: int = 0
    failure: str = ""

    @property
    def point(self) -> Point:
        return Point(self.block, self.time)

    @property
    def is_catching_up(self) -> bool:
        return self.block < self.final and ids.now() - self.time > _FAR_BEHIND

    @property
    def problem(self) -> str:
        silent = ids.now() - self.contact_time > _SILENT
        return self.failure or f"the node of {self.chain} has not been heard from" * silent


class Deposit(NamedTuple):
    transfer: Transfer
    customer: str


_decode = msgspec.json.Decoder(Deposit).decode


def every(connection: sa.Connection) -> dict[str, Cursor]:
    found = map(Cursor._make, _EVERY.rows(connection))
    return {cursor.chain: cursor._replace(traces=bool(cursor.traces)) for cursor in found}


def save(connection: sa.Connection, cursor: Cursor) -> None:
    """The caller holds the ledger."""
    _FORGET.rows(connection, cursor.chain)
    bulk.insert_rows(connection, tables.followers, Cursor._fields, [cursor])


def remember_block(connection: sa.Connection, cursor: Cursor) -> None:
    chain, block = cursor.chain, cursor.block
    _FORGET_BLOCKS.rows(connection, chain, keys=[block, block - DEEPEST_REORGANISATION])
    row = chain, block, cursor.hash, cursor.time
    bulk.insert_rows(connection, tables.followed_blocks, tables.followed_blocks.c.keys(), [row])


def one_back(connection: sa.Connection, cursor: Cursor) -> Cursor:
    _FORGET_BLOCKS.rows(connection, cursor.chain, keys=[cursor.block])
    [(own_hash, time)] = _BLOCK.rows(connection, cursor.chain, cursor.block - 1) or [("", 0)]
    return cursor._replace(block=cursor.block - 1, hash=own_hash, time=time)


def add_deposits(connection: sa.Connection, found: Iterable[Deposit]) -> None:
    """One that is read again, or in another block, is not added again."""
    rows: bulk.Tuples = [
        (own.transfer.id, own.transfer.chain, str(uuid.uuid4()), msgspec.json.encode(own).decode())
        for own in found
    ]
    table = tables.followed_deposits
    bulk.insert_rows(connection, table, table.c.keys(), rows, on_conflict="DO NOTHING")


def undecided(connection: sa.Connection, chain: str, limit: int) -> dict[str, Deposit]:
    """By the request id that makes deciding on it safe to repeat."""
    return {key: _decode(content) for key, content in _UNDECIDED.rows(connection, chain, limit)}


def mark_decided(connection: sa.Connection, transaction_ids: Collection[str]) -> None:
    _DECIDED.rows(connection, keys=list(transaction_ids))


def forget_deposits(connection: sa.Connection, transaction_ids: Collection[str]) -> None:
    """Each is decided anew if it returns to the chain."""
    _FORGET_DEPOSITS.rows(connection, keys=list(transaction_ids))
