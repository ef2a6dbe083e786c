"""Calls over connections that are replaced when the server closes or retires them."""

import asyncio
import ssl
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from loadtests.plumbing.http2 import CODES, Connection, Stream
from riskline.domain.errors import InvalidInputError, UnavailableError, quoted
from riskline.v1.scoring_pb2 import ScoreStreamResponse

_RECONNECT_SECONDS = 0.1

# Takes the time at which a call was due, and the name of its status.
Finished = Callable[[float, str], None]


@dataclass(frozen=True)
class Endpoint:
    address: str
    api_key: str = field(default="", repr=False)
    tls: ssl.SSLContext | None = None

    def host_and_port(self) -> tuple[str, int]:
        try:
            parts = urlsplit(f"//{self.address}")
            if parts.hostname and parts.port:
                return parts.hostname, parts.port
        except ValueError:
            pass
        raise InvalidInputError(f"{quoted(self.address)} is not an address; write HOST:PORT")


def tls_context(
    authority: Path | None, certificate: Path | None, key: Path | None, *, wanted: bool
) -> ssl.SSLContext | None:
    files = [str(file) for file in (authority, certificate, key) if file]
    if not (wanted or files):
        return None
    if bool(certificate) != bool(key):
        raise InvalidInputError("a client certificate and its key go together; give both")
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InvalidInputError(f"cannot use {', '.join(files)} for TLS: {error}") from error
    # gRPC's own client accepts certificates that Python 3.13's strict mode refuses.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2", "http/1.1"])
    return context


class Channel:
    """Makes a unary call for each message."""

    def __init__(self, endpoint: Endpoint, method: str, timeout: float, finished: Finished) -> None:
        self._endpoint, self._timeout, self._finished = endpoint, timeout, finished
        self._host, self._port = endpoint.host_and_port()
        self._headers = [
            (":method", "POST"),
            (":scheme", "https" if endpoint.tls else "http"),
            (":path", method),
            (":authority", endpoint.address),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
            *([("authorization", f"Bearer {endpoint.api_key}")] if endpoint.api_key else []),
            *self._deadline(),
        ]
        self._connections: dict[Connection, asyncio.Task[None]] = {}
        self._current = self._connect(pause=0)

    async def ready(self) -> None:
        try:
            await asyncio.wait_for(self._current.settled.wait(), self._timeout)
        except TimeoutError:
            self._current.fail(f"no answer in {self._timeout:g} s")
        if self._current.failure:
            raise UnavailableError(
                f"cannot reach {self._endpoint.address}: {self._current.failure}"
            )

    def send(self, message: bytes, due: float) -> None:
        connection, stream = self._connection(), Stream(partial(self._finished, due))
        connection.open(stream)
        connection.send(stream, message, last=True)

    def close(self) -> None:
        for connection, connecting in list(self._connections.items()):
            connecting.cancel()
            connection.fail("the run is over")

    def _deadline(self) -> list[tuple[str, str]]:
        return [("grpc-timeout", f"{round(self._timeout * 1000)}m")]

    def _connection(self) -> Connection:
        if not self._current.has_room:
            self._connections = {c: task for c, task in self._connections.items() if not c.failure}
            spare = next((other for other in self._connections if other.has_room), None)
            pause = _RECONNECT_SECONDS if self._current.failure else 0
            self._current = spare or self._connect(pause)
        return self._current

    def _connect(self, pause: float) -> Connection:
        connection, loop = Connection(self._headers), asyncio.get_running_loop()

        async def connect() -> None:
            await asyncio.sleep(pause)
            try:
                await loop.create_connection(
                    lambda: connection, self._host, self._port, ssl=self._endpoint.tls
                )
            except OSError as error:
                connection.fail(str(error) or type(error).__name__)

        self._connections[connection] = loop.create_task(connect())
        return connection


class StreamChannel(Channel):
    """Sends every message down one ScoreStream call, whose replies keep their order."""

    _call: tuple[Connection, Stream, deque[float]] | None = None

    def send(self, message: bytes, due: float) -> None:
        if self._call and self._call[0].retired:
            self._call[0].send(self._call[1], b"", last=True)
            self._call = None
        connection, stream, unanswered = self._call or self._open()
        unanswered.append(due)
        connection.send(stream, message, last=False)

    def _deadline(self) -> list[tuple[str, str]]:
        return []

    def _open(self) -> tuple[Connection, Stream, deque[float]]:
        unanswered: deque[float] = deque()

        def received(reply: bytes) -> None:
            code = ScoreStreamResponse.FromString(reply).status.code
            self._finished(unanswered.popleft(), CODES.get(code, "UNKNOWN"))

        def ended(code: str) -> None:
            if self._call is call:
                self._call = None
            while unanswered:
                self._finished(unanswered.popleft(), "UNKNOWN" if code == "OK" else code)

        call = self._call = self._connection(), Stream(ended, received), unanswered
        call[0].open(call[1])
        return call
