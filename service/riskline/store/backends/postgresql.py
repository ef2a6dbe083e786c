"""PostgreSQL: writers run side by side, and one that loses a race starts again."""

import importlib.util
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from riskline.domain.errors import InvalidInputError, UnavailableError
from riskline.store.backends.bulk import Lock, driver, hold

# A server or a network that goes silent must fail calls, not hang them.
_CONNECTION = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "4",
    "keepalives_interval": "2",
    # Of several hosts, a standby would otherwise be taken while the primary is down, for good.
    "target_session_attrs": "read-write",
}
_SESSION = (
    "synchronous_commit = on",
    "lock_timeout = '20s'",
    # Compiling a query takes longer than running any of ours.
    "jit = off",
    # A frozen replica must not keep its locks.
    "idle_in_transaction_session_timeout = '15s'",
)
# A unique or foreign key that another writer changed first, and a deadlock.
_RACES = ("23505", "23503", "40P01")


class Postgresql:
    writers = 6

    def __init__(self, address: sa.URL) -> None:
        if importlib.util.find_spec("psycopg") is None:
            raise InvalidInputError(
                "PostgreSQL needs the postgres extra; run: pip install 'psycopg[binary]'"
            )
        self._address = address
        # Apart, so that writers who wait never take the connections of readers.
        self._readers, self._writers = (
            sa.create_engine(
                address.set(drivername="postgresql+psycopg", query=_CONNECTION | {**address.query}),
                isolation_level=isolation,
                hide_parameters=True,
                pool_size=self.writers,
                max_overflow=0,
                pool_timeout=10,
            )
            for isolation in ("REPEATABLE READ", "READ COMMITTED")
        )
        self.driver_error: type[Exception] = self._readers.dialect.loaded_dbapi.Error
        for engine in (self._readers, self._writers):
            sa.event.listen(engine, "connect", _configure)

    def table_names(self) -> list[str]:
        return sa.inspect(self._readers).get_table_names()

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._readers.begin()

    @contextmanager
    def writing(self, *, alone: bool, synced: bool = True) -> Iterator[sa.Connection]:
        with self._writers.begin() as connection:
            if not synced:
                driver(connection).execute("SET LOCAL synchronous_commit = off")
            if alone:
                # A long migration on another replica is worth waiting for.
                connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
                hold(connection, Lock.ALONE)
            yield connection

    def reconnect(self) -> None:
        """After one connection has failed, the idle ones lead to the same lost or demoted host."""
        self.close()

    def lost_a_race(self, error: BaseException) -> bool:
        return getattr(error, "sqlstate", None) in _RACES

    def back_up(self, destination: Path) -> None:
        if (program := shutil.which("pg_dump")) is None:
            raise InvalidInputError("a backup needs pg_dump on PATH; install PostgreSQL's client")
        address = self._address._replace(drivername="postgresql", password=None)
        # Other users can read a command line, but not an environment.
        password = self._address.password or address.query.get("password")
        url = address.difference_update_query(["password"]).render_as_string()
        result = subprocess.run(
            [program, "--format=custom", "--no-password", f"--file={destination}", url],
            env=os.environ | ({"PGPASSWORD": str(password)} if password else {}),
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode:
            raise UnavailableError(result.stderr.strip())

    def close(self) -> None:
        self._readers.dispose()
        self._writers.dispose()


def _configure(connection: Any, _record: object) -> None:
    connection.execute("; ".join(f"SET {setting}" for setting in _SESSION))
    connection.commit()
