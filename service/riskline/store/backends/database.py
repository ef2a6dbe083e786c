"""The connection to the store: its transactions, failures and migrations."""

import logging
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from riskline.domain.errors import InvalidInputError, UnavailableError
from riskline.store.backends.postgresql import Postgresql
from riskline.store.backends.sqlite import Sqlite
from riskline.store.tables import write_probe

_log = logging.getLogger(__name__)

_ATTEMPTS = 8
# More than a small call writes, so that a disk with a few free pages does not pass for healthy.
_PROBE_BYTES = 256 * 1024

_Result = TypeVar("_Result")
Connection = sa.Connection


class Database:
    def __init__(self, url: str, *, create: bool = True) -> None:
        """Opens the database, creating or upgrading its tables."""
        address = _parse(url)
        self.location = address.set(query={}).render_as_string(hide_password=True)
        self._write_failed = False
        local = address.drivername == "sqlite"
        if local and not create and not Path(str(address.database)).is_file():
            raise InvalidInputError(f"{self.location} does not exist; check --database")
        try:
            self._backend = Sqlite(address) if local else Postgresql(address)
            self._migrate()
        except (sa.exc.DBAPIError, sqlite3.Error, OSError) as error:
            raise InvalidInputError(f"cannot open {self.location}: {_cause(error)}") from error

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent snapshot."""
        try:
            with self._backend.reading() as connection:
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            raise _unavailable(error) from error

    def write(self, work: Callable[[Connection], _Result], *, alone: bool = False) -> _Result:
        """Returns once `work` is synced to disk. It runs again if it loses a race.

        Writers that ask to be `alone` take turns with one another.
        """
        attempt = 1
        while True:
            try:
                with self._backend.writing(alone=alone) as connection:
                    return work(connection)
            except (sa.exc.DBAPIError, sa.exc.TimeoutError, self._backend.driver_error) as error:
                if attempt == _ATTEMPTS or not self._backend.lost_a_race(_original(error)):
                    self._write_failed = True
                    raise _unavailable(error) from error
            attempt += 1

    def check_writable(self) -> None:
        """A full disk still answers reads, so after a failed write only a write proves health."""

        def probe(connection: Connection) -> None:
            connection.execute(sa.insert(write_probe), {"content": os.urandom(_PROBE_BYTES)})

        if self._write_failed:
            self.write(probe)
            self.write(lambda connection: connection.execute(sa.delete(write_probe)))
            self._write_failed = False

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
        self._backend.close()

    def _migrate(self) -> None:
        config = Config()
        scripts = str(Path(__file__).parents[1] / "migrations")
        config.set_main_option("script_location", scripts.replace("%", "%%"))
        with self._backend.writing(alone=True) as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise InvalidInputError(
                    f"{self.location} was written by a newer release or by another program "
                    f"({error}); upgrade Riskline or use another --database"
                ) from error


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


def _unavailable(error: Exception) -> UnavailableError:
    _log.error("The store failed: %s", _cause(error))
    return UnavailableError("the store is unavailable; retry with the same request_id")


def _original(error: Exception) -> BaseException:
    return getattr(error, "orig", None) or error


def _cause(error: Exception) -> str:
    """Only the first line: PostgreSQL quotes the row's values below it."""
    return str(_original(error)).partition("\n")[0]
