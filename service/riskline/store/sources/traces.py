"""Traces that decisions wait for, and what the latest ones found."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import SECOND
from riskline.domain.coverage import Coverage, History
from riskline.domain.transfers import Transfer
from riskline.store.backends import bulk
from riskline.store.sources import tables

# An address goes on receiving, so a trace of it serves only so long.
KEPT = 5 * 60 * SECOND
NOT_BEGUN = "its history to be fetched"

_AMONG = bulk.Query(
    "SELECT key, waits_for, coverage FROM traces WHERE (coverage = '' OR due_time > ?) "
    "AND key {keys}"
)
_DUE = bulk.Query(
    "SELECT question, failures FROM traces WHERE coverage = '' AND chain = ? AND due_time <= ? "
    "ORDER BY urgency DESC LIMIT ?"
)
_FORGET = bulk.Query("DELETE FROM traces WHERE coverage <> '' AND due_time <= ?")
_DROP = bulk.Query("DELETE FROM traces WHERE key = ?")
_PUT_OFF = bulk.Query("UPDATE traces SET waits_for = ?, due_time = ?, failures = ? WHERE key = ?")
_FINISH = bulk.Query("UPDATE traces SET coverage = ?, due_time = ? WHERE key = ?")
_FAILING = bulk.Query("SELECT DISTINCT chain FROM traces WHERE coverage = '' AND failures > 0")


class Job(NamedTuple):
    """Where an address's money came from, as of a time."""

    address: str
    chain: str
    time: int
    # The payment that it made then. Without one, all that it has received is traced.
    deposit: Transfer | None = None

    @property
    def key(self) -> str:
        paid = self.deposit.identity.hex() if self.deposit else ""
        return f"{self.address} {self.chain} {self.time} {paid}"


_decode_job = msgspec.json.Decoder(Job).decode
_decode_coverage = msgspec.json.Decoder(Coverage).decode


def among(connection: sa.Connection, keys: Collection[str]) -> dict[str, Coverage]:
    return {
        key: _decode_coverage(found) if found else Coverage(History.MISSING, waits_for=waits_for)
        for key, waits_for, found in _AMONG.rows(connection, ids.now(), keys=list(keys))
    }


def ask(connection: sa.Connection, jobs: Iterable[Job]) -> None:
    """The newest transfers come first, so that screening an old file holds up no live deposit."""
    now = ids.now()
    _FORGET.rows(connection, now)
    rows: bulk.Tuples = [
        (key, job.chain, min(job.time, now), now, 0, NOT_BEGUN, _json(job), "")
        for key, job in sorted({job.key: job for job in jobs}.items())
    ]
    columns = tables.traces.c.keys()
    bulk.insert_rows(connection, tables.traces, columns, rows, on_conflict="DO NOTHING")


def due(connection: sa.Connection, chain: str, limit: int) -> list[tuple[Job, int]]:
    """Each with the number of its failures in a row."""
    rows = _DUE.rows(connection, chain, ids.now(), limit)
    return [(_decode_job(question), failures) for question, failures in rows]


def put_off(
    connection: sa.Connection, job: Job, waits_for: str, pause: int = 0, failures: int = 0
) -> None:
    _PUT_OFF.rows(connection, waits_for, ids.now() + pause, failures, job.key)


def finish(connection: sa.Connection, job: Job, coverage: Coverage) -> None:
    _FINISH.rows(connection, _json(coverage), ids.now() + KEPT, job.key)


def drop(connection: sa.Connection, job: Job) -> None:
    """A decision that still waits for it asks again."""
    _DROP.rows(connection, job.key)


def failing_chains(connection: sa.Connection) -> set[str]:
    return {chain for (chain,) in _FAILING.rows(connection)}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
