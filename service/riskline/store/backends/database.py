"""The connection to the store: its transactions, failures and migrations."""

import asyncio
import logging
import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from riskline.domain.errors import InvalidInputError, UnavailableError, quoted
from riskline.store.backends.postgresql import Postgresql
from riskline.store.backends.sqlite import Sqlite
from riskline.store.backends.waits import Waits
from riskline.store.tables import probes

_log = logging.getLogger(__name__)

_STUCK_POLL_SECONDS = 0.25
_QUIET_SECONDS = 2.0
_ATTEMPTS = 8
_WRITER_THREADS = 8
# Every release has had these.
_OWN_TABLES = {"alembic_version", "bundle_files", "model_versions"}
# More than a small call writes, so that a disk with a few free pages does not pass for healthy.
_PROBE_BYTES = 256 * 1024

_Result = TypeVar("_Result")
Connection = sa.Connection


class Database:
    def __init__(self, url: str, *, create: bool = True, upgrade: bool = True) -> None:
        """Opens a database of Riskline's, or an empty one if it may `create` its tables."""
        address = _parse(url)
        self.location = address.set(query={}).render_as_string(hide_password=True)
        self._write_failed, self._written = False, time.monotonic()
        self._waits = Waits()
        self._threads = ThreadPoolExecutor(max_workers=_WRITER_THREADS)
        local = address.drivername == "sqlite"
        if local and not create and not Path(str(address.database)).is_file():
            raise InvalidInputError(f"{self.location} does not exist; check --database")
        try:
            self._backend = Sqlite(address) if local else Postgresql(address, self._waits)
            self._turns = threading.Semaphore(self._backend.writers)
            self._failures = (sa.exc.DBAPIError, sa.exc.TimeoutError, self._backend.driver_error)
            self._check_ownership(may_be_empty=create)
            if upgrade:
                self._migrate()
        except (sa.exc.DBAPIError, sqlite3.Error, OSError) as error:
            raise InvalidInputError(f"cannot open {self.location}: {_cause(error)}") from error

    @property
    def is_stuck(self) -> bool:
        """A held lock or a lost standby makes a write hang instead of fail."""
        return self._waits.any_is_stuck

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent snapshot."""
        try:
            with self._backend.reading() as connection:
                yield connection
        except self._failures as error:
            raise self._unavailable(error) from error

    def write(
        self, work: Callable[[Connection], _Result], *, alone: bool = False, synced: bool = True
    ) -> _Result:
        """Returns once `work` is synced to disk. It runs again if it loses a race.

        Writers that ask to be `alone` take turns with one another. Work that would simply be done
        again after a crash need not be `synced`: it is lost whole, or kept by the next sync.
        """
        while True:
            if self.is_stuck:
                raise stuck()
            if self._turns.acquire(timeout=_STUCK_POLL_SECONDS):
                break
        try:
            attempt = 1
            while True:
                try:
                    return self._attempt(work, alone, synced)
                except self._failures as error:
                    if attempt == _ATTEMPTS or not self._backend.lost_a_race(_original(error)):
                        self._write_failed = True
                        raise self._unavailable(error) from error
                attempt += 1
        finally:
            self._turns.release()

    async def changing(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        """Runs a function that writes, on threads that no reader waits for.

        If that gets stuck, its caller is told so, and a retry finds whatever it commits later.
        """
        thread = 0

        def run() -> _Result:
            nonlocal thread
            thread = threading.get_ident()
            return function(*arguments)

        running = asyncio.get_running_loop().run_in_executor(self._threads, run)
        try:
            while not (await asyncio.wait([running], timeout=_STUCK_POLL_SECONDS))[0]:
                if self._waits.is_stuck(thread) if thread else self.is_stuck:
                    raise stuck()
            return running.result()
        finally:
            running.cancel()

    def confirm(self) -> None:
        """Returns once all that was read so far is safe from a failover.

        A commit whose wait for the standby was cut short is visible, although it may yet be lost.
        """
        if isinstance(self._backend, Postgresql):
            self.write(lambda _: None)

    def check_writable(self) -> None:
        """A full or stuck store still answers reads, so only a write proves health."""
        if isinstance(self._backend, Postgresql):
            # Other writes go on while a frozen replica holds the ledger's lock.
            self.write(self._backend.pass_locks, synced=False)
        size = _PROBE_BYTES if self._write_failed else 1

        def probe(connection: Connection) -> None:
            connection.execute(sa.insert(probes), {"content": os.urandom(size)})
            if size == 1:
                connection.execute(sa.delete(probes))

        if self._write_failed or time.monotonic() - self._written > _QUIET_SECONDS:
            self.write(probe)
            if size > 1:
                self.write(lambda connection: connection.execute(sa.delete(probes)))
                self._write_failed = False

    def require_current(self) -> None:
        """For a command that must not upgrade it."""
        own = ScriptDirectory.from_config(_migrations()).get_current_head()
        with self.read() as connection:
            found = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if found != own:
            raise InvalidInputError(
                f"{self.location} has format {found}, and this release {own}; use the release that "
                "serves it, or upgrade it by starting riskline serve"
            )

    def back_up(self, destination: Path) -> None:
        """Writes a consistent copy while the service runs."""
        if destination.exists():
            raise InvalidInputError(f"{destination} exists; a backup never overwrites a file")
        with tempfile.TemporaryDirectory(dir=destination.parent) as staging:
            copy = Path(staging, "backup")
            try:
                self._backend.back_up(copy)
            except self._backend.driver_error as error:
                raise UnavailableError(f"the backup failed: {_cause(error)}") from error
            copy.chmod(0o600)
            with copy.open("rb") as file:
                os.fsync(file.fileno())
            copy.rename(destination)

    def close(self) -> None:
        self._threads.shutdown()
        self._backend.close()

    def _attempt(self, work: Callable[[Connection], _Result], alone: bool, synced: bool) -> _Result:
        with (
            self._waits.waiting(),
            self._backend.writing(alone=alone, synced=synced, confirming=synced) as connection,
            self._waits.working(),
        ):
            result = work(connection)
        if synced:
            self._written = time.monotonic()
        return result

    def _unavailable(self, error: Exception) -> UnavailableError:
        _log.error("The store failed: %s", _cause(error))
        self._backend.reconnect()
        return UnavailableError("the store is unavailable; retry with the same request_id")

    def _check_ownership(self, *, may_be_empty: bool) -> None:
        names = set(self._backend.table_names())
        if not names >= _OWN_TABLES and (names or not may_be_empty):
            holds = f"other tables, such as {quoted(min(names))}" if names else "nothing"
            raise InvalidInputError(
                f"{self.location} is not a Riskline database: it holds {holds}; check --database"
            )

    def _migrate(self) -> None:
        config = _migrations()
        with self._backend.writing(alone=True) as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise InvalidInputError(
                    f"{self.location} was written by a newer release "
                    f"({error}); upgrade Riskline or use another --database"
                ) from error
        # It reads cases and decisions, whose modules import this one.
        from riskline.store.migrations import ledger_move

        moving = True
        while moving:
            with self._backend.writing(alone=True) as connection:
                moving = ledger_move.step(connection)


def _migrations() -> Config:
    config = Config()
    scripts = str(Path(__file__).parents[1] / "migrations")
    config.set_main_option("script_location", scripts.replace("%", "%%"))
    return config


def _parse(url: str) -> sa.URL:
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        address = sa.URL.create("")
    on_disk = address.database not in (None, "", ":memory:") and not address.query
    if address.drivername in ("postgresql", "postgres", "postgresql+psycopg") or (
        address.drivername == "sqlite" and on_disk
    ):
        return address
    raise InvalidInputError(
        "--database must name a SQLite file or a PostgreSQL database, as in "
        "sqlite:///riskline.db, sqlite:////var/lib/riskline.db or postgresql://USER@HOST/NAME"
    )


def stuck() -> UnavailableError:
    return UnavailableError("the store does not answer writes; retry with the same request_id")


def _original(error: Exception) -> BaseException:
    return getattr(error, "orig", None) or error


def _cause(error: Exception) -> str:
    """Only the first line: PostgreSQL quotes the row's values below it."""
    return str(_original(error)).partition("\n")[0]
