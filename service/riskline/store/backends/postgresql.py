"""PostgreSQL: writers run side by side, and one that loses a race starts again."""

import importlib.util
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from riskline.domain.errors import InvalidInputError, UnavailableError

# Advisory lock keys; the first half spells "RISK".
_ALONE = 0x5249534B_00000001
EVENT_ORDER = 0x5249534B_00000002

# A server or a network that goes silent must fail calls, not hang them.
_CONNECTION = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "10"}
_SESSION = (
    "synchronous_commit = on",
    "default_transaction_isolation = 'read committed'",
    "lock_timeout = '20s'",
    # A frozen replica must not keep its locks.
    "idle_in_transaction_session_timeout = '15s'",
)
# A unique or foreign key that another writer changed first, and a deadlock.
_RACES = ("23505", "23503", "40P01")


class Postgresql:
    def __init__(self, address: sa.URL) -> None:
        if importlib.util.find_spec("psycopg") is None:
            raise InvalidInputError(
                "PostgreSQL needs the postgres extra; run: pip install 'psycopg[binary]'"
            )
        self._address = address
        self.engine = sa.create_engine(
            address.set(drivername="postgresql+psycopg", query=_CONNECTION | dict(address.query)),
            hide_parameters=True,
            pool_size=8,
            max_overflow=4,
            pool_timeout=10,
        )
        self.driver_error: type[Exception] = self.engine.dialect.loaded_dbapi.Error
        sa.event.listen(self.engine, "connect", _configure)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection:
            connection.execution_options(isolation_level="REPEATABLE READ")
            with connection.begin():
                yield connection

    @contextmanager
    def writing(self, *, alone: bool) -> Iterator[sa.Connection]:
        with self.engine.begin() as connection:
            if alone:
                # A long migration on another replica is worth waiting for.
                connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
                lock(connection, _ALONE)
            yield connection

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
        self.engine.dispose()


def lock(connection: sa.Connection, key: int) -> None:
    """Held until the transaction ends."""
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({key})")


def _configure(connection: Any, _record: object) -> None:
    connection.execute("; ".join(f"SET {setting}" for setting in _SESSION))
    connection.commit()
