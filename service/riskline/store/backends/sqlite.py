"""SQLite: one writer at a time, and every commit synced."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa

from riskline.store.backends.bulk import driver

_WRITER_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    # Without this, macOS leaves a synced commit in the drive's cache.
    "fullfsync = ON",
    "foreign_keys = ON",
    # A checkpoint copies each changed page once, so fewer of them copy less, and stall fewer calls.
    "wal_autocheckpoint = 16384",
    "cache_size = -32768",
)


class Sqlite:
    driver_error: type[Exception] = sqlite3.Error
    writers = 1

    def __init__(self, address: sa.URL) -> None:
        """Changes nothing on disk until it is used: the file may be another program's."""
        self._path = Path(str(address.database)).resolve()
        # Errors are logged, and parameters hold feature values.
        self._engine = sa.create_engine(
            address,
            hide_parameters=True,
            poolclass=sa.NullPool,
            connect_args={"cached_statements": 512, "check_same_thread": False, "timeout": 30},
        )
        sa.event.listen(self._engine, "connect", _configure)
        self._idle_readers: list[sa.Connection] = []
        # Always the same connection, since SQLite empties the page cache of all the others.
        self._writer: tuple[sa.Connection, IO[str]] | None = None
        self._synced = True

    def table_names(self) -> list[str]:
        if not self._path.exists():
            return []
        with closing(self._read_only()) as connection:
            found = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            return [name for (name,) in found]

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        try:
            connection = self._idle_readers.pop()
        except IndexError:
            connection = self._engine.connect()
        raw = driver(connection)
        try:
            raw.execute("BEGIN")
            yield connection
        finally:
            raw.rollback()
            self._idle_readers.append(connection)

    @contextmanager
    def writing(
        self, *, alone: bool, synced: bool = True, confirming: bool = False
    ) -> Iterator[sa.Connection]:
        """A file has no standby to confirm anything."""
        if self._writer is None:
            self._writer = self._open_writer()
            self._synced = True
        connection, turns = self._writer
        raw = driver(connection)
        if synced != self._synced:
            raw.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            self._synced = synced
        # SQLite's own wait for the write lock polls, which lets a busy writer starve the others.
        fcntl.flock(turns, fcntl.LOCK_EX)
        try:
            raw.execute("BEGIN IMMEDIATE")
            yield connection
            raw.commit()
        finally:
            try:
                raw.rollback()
            finally:
                fcntl.flock(turns, fcntl.LOCK_UN)

    def reconnect(self) -> None:
        """A file's connections outlast its failures."""

    def lost_a_race(self, error: BaseException) -> bool:
        return False

    def back_up(self, destination: Path) -> None:
        with closing(self._read_only()) as source:
            source.execute("VACUUM INTO ?", (str(destination),))

    def close(self) -> None:
        for resource in (*self._idle_readers, *(self._writer or ())):
            resource.close()
        self._idle_readers, self._writer = [], None

    def _read_only(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True, timeout=30)

    def _open_writer(self) -> tuple[sa.Connection, IO[str]]:
        turns = Path(f"{self._path}-lock").open("a")  # noqa: SIM115
        fcntl.flock(turns, fcntl.LOCK_EX)
        try:
            connection = self._engine.connect()
            for pragma in _WRITER_PRAGMAS:
                driver(connection).execute(f"PRAGMA {pragma}")
        except BaseException:
            turns.close()
            raise
        # Never ended: `writing` begins and commits, and this keeps SQLAlchemy from doing so.
        connection.begin()
        return connection, turns


def _configure(connection: Any, _record: object) -> None:
    # We issue BEGIN ourselves; the driver would leave reads and DDL outside the transaction.
    connection.isolation_level = None
