"""A connection that fails where the driver would hang, or would pass a doubtful commit as good."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg.abc import PQGen

from riskline.store.backends import waits

# Calls that queued behind a silent server fail with it, instead of each waiting in its turn.
_GIVEN_UP_SECONDS = 1.0

_Result = TypeVar("_Result")
_Waiting = Callable[[], AbstractContextManager[None]]


class _Server(NamedTuple):
    host: str
    hostaddr: str
    port: int


class Connector:
    """Opens one database's connections, and tells a silent server from a slow statement.

    TCP cannot: the kernel of a paused server goes on acknowledging.
    """

    def __init__(self) -> None:
        self._parameters: dict[str, Any] = {}
        self._heard: dict[_Server, float] = {}
        self._given_up = -math.inf

    def connect(self, parameters: dict[str, Any], waiting: _Waiting = nullcontext) -> "Watched":
        if time.monotonic() - self._given_up < _GIVEN_UP_SECONDS:
            raise _silent()
        self._parameters = parameters
        try:
            connection = Watched.connect(**parameters)
        except psycopg.errors.ConnectionTimeout:
            self._given_up = time.monotonic()
            raise
        connection.watch(self, waiting)
        return connection

    def heard_from(self, server: _Server) -> None:
        self._heard[server] = time.monotonic()

    def is_silent(self, server: _Server, seconds: float) -> bool:
        """If no connection has heard from it for that long, it has as long to take a new one."""
        if time.monotonic() - self._heard.get(server, -math.inf) < seconds:
            return False
        only_there: dict[str, Any] = server._asdict() | {"connect_timeout": math.ceil(seconds)}
        try:
            psycopg.connect(**self._parameters | only_there).close()
        except psycopg.errors.ConnectionTimeout:
            self._given_up = time.monotonic()
            return True
        except psycopg.Error:
            # A refusal is an answer too.
            pass
        self.heard_from(server)
        return False


class Watched(psycopg.Connection[Any]):
    _connector: Connector | None = None

    def watch(self, connector: Connector, waiting: _Waiting) -> None:
        self._connector, self._waiting = connector, waiting
        self._server = _Server(self.info.host, self.info.hostaddr, self.info.port)

    def commit(self) -> None:
        """PostgreSQL only warns when a commit's wait for its standby is cancelled."""
        doubts = []

        def note(notice: psycopg.errors.Diagnostic) -> None:
            # Its words are translated, and its code is that of any warning.
            if notice.source_function == "SyncRepWaitForLSN":
                doubts.append(notice.message_primary)

        self.add_notice_handler(note)
        try:
            super().commit()
        finally:
            self.remove_notice_handler(note)
        if doubts:
            raise psycopg.OperationalError(f"a commit may not have reached a standby: {doubts[0]}")

    def wait(self, gen: PQGen[_Result], *arguments: Any, **options: Any) -> _Result:
        """Every exchange with the server passes through here."""
        if self._connector is None:
            return super().wait(gen, *arguments, **options)
        with self._waiting():
            result = super().wait(self._unless_silent(gen, self._connector), *arguments, **options)
        self._connector.heard_from(self._server)
        return result

    def _unless_silent(self, steps: PQGen[_Result], connector: Connector) -> PQGen[_Result]:
        """The driver resumes it several times a second, whether or not anything has arrived."""
        started, patience = time.monotonic(), waits.STUCK_SECONDS / 2
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                overdue = not ready and time.monotonic() - started > patience
                if overdue and connector.is_silent(self._server, patience):
                    self.pgconn.finish()
                    raise _silent()
                wanted = steps.send(ready)
        except StopIteration as finished:
            result: _Result = finished.value
            return result


def _silent() -> psycopg.OperationalError:
    return psycopg.OperationalError("PostgreSQL does not answer")
