"""The channel, its credentials, and the retries of every call."""

import random
import re
import ssl
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc

from riskline.access.origins import names_this_machine
from riskline.domain import limits, statuses
from riskline.domain.errors import (
    InvalidInputError,
    OverloadedError,
    RisklineError,
    UnavailableError,
    quoted,
)
from riskline.v1 import (
    ledger_pb2_grpc,
    models_pb2_grpc,
    policy_pb2_grpc,
    review_pb2_grpc,
    scoring_pb2_grpc,
)

_Response = TypeVar("_Response")
File = str | PathLike[str]

_OPTIONS = (
    # gRPC's default waits up to two minutes before it notices that a restarted server is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Clients in one process would otherwise share a connection, and so a worker.
    ("grpc.use_local_subchannel_pool", 1),
    # By default every call goes to the first of a name's addresses.
    ("grpc.lb_policy_name", "round_robin"),
    # Only a ping finds a connection that died in silence. A quiet stream needs them without end.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `authority`, the public roots are trusted. The rest is for mutual TLS."""

    authority: File | None = None
    certificate: File | None = None
    key: File | None = None


class Connection:
    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        api_key: str | None = None,
        tls: Tls | None = None,
        timeout: float = 30.0,
        retries: int = 6,
        reviewer: str = "",
    ) -> None:
        self._address, self._timeout, self._retries = address, timeout, retries
        self._reviewer = reviewer
        if address.startswith(("http://", "https://")) or re.fullmatch(r":?\d+", address):
            raise InvalidInputError(
                f"{quoted(address)} is not a gRPC address; give HOST:PORT, such as 127.0.0.1:50051"
            )
        api_key = (api_key or "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise InvalidInputError("the API key has characters that no key has; copy it again")
        self._metadata = (("authorization", f"Bearer {api_key}"),) if api_key else ()
        proxied = ("grpc.enable_http_proxy", int(not _is_loopback(address)))
        options = [*limits.GRPC_OPTIONS, *_OPTIONS, proxied]
        self._channel = (
            grpc.secure_channel(address, _credentials(tls), options)
            if tls
            else grpc.insecure_channel(address, options)
        )
        self._make_stubs()

    @classmethod
    def on_channel(cls, channel: Any) -> Self:
        """For a channel of your own making, such as one with interceptors."""
        client = cls()
        client.close()
        client._channel = channel
        client._make_stubs()
        return client

    def _make_stubs(self) -> None:
        self._scoring = scoring_pb2_grpc.ScoringServiceStub(self._channel)
        self._review = review_pb2_grpc.ReviewServiceStub(self._channel)
        self._models = models_pb2_grpc.ModelServiceStub(self._channel)
        self._transfers = ledger_pb2_grpc.TransferServiceStub(self._channel)
        self._policy = policy_pb2_grpc.PolicyServiceStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def _pages(self, method: Callable[..., _Response], request: Any) -> Iterator[_Response]:
        request.page_size = limits.PAGE_SIZE
        while True:
            page: Any = self._call(method, request)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _call(self, method: Callable[..., _Response], request: Any) -> _Response:
        if hasattr(request, "request_id") and not request.request_id:
            request.request_id = str(uuid.uuid4())
        # gRPC reports this with the code for overload, which would be retried in vain.
        if (size := request.ByteSize()) > limits.MESSAGE_BYTES:
            raise InvalidInputError(
                f"the request has {size:,} bytes; the limit is {limits.MESSAGE_BYTES >> 20} MiB"
            )
        attempt = 0
        while True:
            try:
                return method(request, timeout=self._timeout, metadata=self._metadata)
            except grpc.RpcError as failure:
                self._pause_or_raise(failure, attempt, getattr(request, "request_id", ""))
            attempt += 1

    def _pause_or_raise(self, failure: grpc.RpcError, attempt: int, request_id: str = "") -> None:
        error = self._error(failure)
        error.request_id = request_id
        if not isinstance(error, UnavailableError | OverloadedError) or attempt >= self._retries:
            raise error from failure
        time.sleep(min(0.1 * 2 ** min(attempt, 5), 2.0) * random.uniform(0.5, 1.0))

    def _error(self, failure: grpc.RpcError) -> RisklineError:
        code, details = failure.code(), failure.details() or ""
        # A stopping server cancels the calls that it has not started.
        if code in (grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED):
            code = grpc.StatusCode.UNAVAILABLE
        if code is grpc.StatusCode.UNAVAILABLE:
            details = f"Riskline at {self._address} is unavailable: {details}"
            # A refused handshake looks like this, since the server says nothing before it hangs up.
            if any(
                sign in details.lower() for sign in ("socket closed", "reset by peer", "handshake")
            ):
                details += "; if it is running, check the TLS options and certificates"
        return statuses.ERRORS.get(code, RisklineError)(details)


def _is_loopback(address: str) -> bool:
    """A proxy would take such an address for its own machine."""
    return names_this_machine(address.rpartition("/")[2])


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    if (tls.certificate is None) != (tls.key is None):
        raise InvalidInputError("a client certificate and its key go together; give both")
    # gRPC would report a wrong file only as a server that cannot be reached.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if tls.authority:
            context.load_verify_locations(tls.authority)
        if tls.certificate:
            context.load_cert_chain(tls.certificate, tls.key, password="")
    except OSError as error:
        files = ", ".join(str(file) for file in vars(tls).values() if file)
        raise InvalidInputError(f"cannot use {files} as PEM files for TLS: {error}") from error
    in_order = (tls.authority, tls.key, tls.certificate)
    return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in in_order))
