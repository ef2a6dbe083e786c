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
from riskline.store.backends.waits import Waits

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
    # A cancelled commit is told only as a warning.
    "client_min_messages = warning",
    "lock_timeout = '20s'",
    # Compiling a query takes longer than running any of ours.
    "jit = off",
    # A frozen replica must not keep its locks.
    "idle_in_transaction_session_timeout = '15s'",
)
# In each transaction, since a session's setting would hide the operator's later ones.
_SET_DURABILITY = (
    "SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit') "
    "WHEN 'remote_apply' THEN 'remote_apply' ELSE '{}' END, true), "
    "txid_current_if_assigned() IS NULL"
)
_CHANGE_SOMETHING = "INSERT INTO probes VALUES (''); DELETE FROM probes WHERE content = ''"
# Each is let go within the same message, so that a frozen prober holds none.
_PASS_LOCKS = "SAVEPOINT probe; " + "".join(
    f"SELECT pg_advisory_xact_lock_shared({lock}); ROLLBACK TO probe; "
    for lock in (Lock.LEDGER, Lock.WINDOWS, Lock.PRUNING, Lock.SEAL)
)
# A unique or foreign key that another writer changed first, and a deadlock.
_RACES = ("23505", "23503", "40P01")


class Postgresql:
    writers = 6

    def __init__(self, address: sa.URL, waits: Waits) -> None:
        if importlib.util.find_spec("psycopg") is None:
            raise InvalidInputError(
                "PostgreSQL needs the postgres extra; run: pip install 'psycopg[binary]'"
            )
        from riskline.store.backends.postgresql_connection import Connector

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
        connector = Connector()

        @sa.event.listens_for(self._readers, "do_connect")
        def connect_reader(_dialect: Any, _record: Any, _arguments: Any, options: Any) -> Any:
            return connector.connect(options)

        @sa.event.listens_for(self._writers, "do_connect")
        def connect_writer(_dialect: Any, _record: Any, _arguments: Any, options: Any) -> Any:
            return connector.connect(options, waits.waiting)

        for engine in (self._readers, self._writers):
            sa.event.listen(engine, "connect", _configure)

    def table_names(self) -> list[str]:
        return sa.inspect(self._readers).get_table_names()

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._readers.begin()

    @contextmanager
    def writing(
        self, *, alone: bool, synced: bool = True, confirming: bool = False
    ) -> Iterator[sa.Connection]:
        """When `confirming`, even work that changes nothing waits for the standby.

        It may be a retry, which has found what a cancelled commit left on the primary alone.
        """
        with self._writers.begin() as connection:
            if alone:
                # A long migration on another replica is worth waiting for.
                connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
                hold(connection, Lock.ALONE)
            yield connection
            raw = driver(connection)
            _, unchanged = raw.execute(_SET_DURABILITY.format("on" if synced else "off")).fetchone()
            if unchanged and confirming:
                raw.execute(_CHANGE_SOMETHING, prepare=False)

    def pass_locks(self, connection: sa.Connection) -> None:
        """Returns once it has had each lock that calls need."""
        driver(connection).execute(_PASS_LOCKS, prepare=False)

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
