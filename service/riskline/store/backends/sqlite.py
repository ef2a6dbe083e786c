"""SQLite: one writer at a time, and every commit synced."""

import fcntl
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from riskline.store.backends.bulk import driver

_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    # Without this, macOS leaves a synced commit in the drive's cache.
    "fullfsync = ON",
    "foreign_keys = ON",
    # A checkpoint copies each changed page once, so fewer of them copy less, and stall fewer calls.
    "wal_autocheckpoint = 16384",
)
_WRITER_CACHE_KIB = 32 * 1024


class Sqlite:
    driver_error: type[Exception] = sqlite3.Error

    def __init__(self, address: sa.URL) -> None:
        self._path = Path(str(address.database)).resolve()
        # Errors are logged, and parameters hold feature values.
        self.engine = sa.create_engine(
            address, hide_parameters=True, max_overflow=-1, connect_args={"cached_statements": 256}
        )
        sa.event.listen(self.engine, "connect", _configure)
        self._turn = threading.Lock()
        # Always the same connection, since SQLite empties the page cache of all the others.
        self._writer: sa.Connection | None = None
        self._turns = Path(f"{self._path}-lock").open("a")  # noqa: SIM115

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self, *, alone: bool) -> Iterator[sa.Connection]:
        # SQLite's own wait for the write lock polls, which lets a busy writer starve the others.
        with self._turn:
            fcntl.flock(self._turns, fcntl.LOCK_EX)
            try:
                if self._writer is None:
                    self._writer = self.engine.connect()
                    driver(self._writer).execute(f"PRAGMA cache_size = -{_WRITER_CACHE_KIB}")
                with self._writer.begin():
                    driver(self._writer).execute("BEGIN IMMEDIATE")
                    yield self._writer
            finally:
                fcntl.flock(self._turns, fcntl.LOCK_UN)

    def lost_a_race(self, error: BaseException) -> bool:
        return False

    def back_up(self, destination: Path) -> None:
        with closing(sqlite3.connect(self._path)) as source:
            source.execute("VACUUM INTO ?", (str(destination),))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self.engine.dispose()
        self._turns.close()


def _configure(connection: Any, _record: object) -> None:
    # We issue BEGIN ourselves; the driver would leave reads and DDL outside the transaction.
    connection.isolation_level = None
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
