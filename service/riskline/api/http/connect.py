"""Carries HTTP calls to the unary operations, by the Connect protocol."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from google.protobuf import message_factory
from grpc import StatusCode
from starlette.types import Receive, Scope, Send

from riskline.access import origins
from riskline.api import wire
from riskline.api.calls import CallError, Operation, Reply, encoded
from riskline.api.http import gzip_body, proto_json
from riskline.api.operations import DRAIN_SECONDS, MAX_CONCURRENT_CALLS, Operations
from riskline.api.uploads import Uploads
from riskline.domain import limits
from riskline.domain.errors import InvalidInputError, PermissionDeniedError, quoted
from riskline.domain.roles import Caller

PREFIX = "/riskline."
# What a connection leaves in a request's state.
CERTIFIED, CUT_OFF = "certified", "cut off"
_JSON, _PROTO = "application/json", "application/proto"
_STATUSES = {
    StatusCode.CANCELLED: 499,
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.DEADLINE_EXCEEDED: 504,
    StatusCode.NOT_FOUND: 404,
    StatusCode.ALREADY_EXISTS: 409,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.UNIMPLEMENTED: 501,
    StatusCode.INTERNAL: 500,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.UNAUTHENTICATED: 401,
}
_ADVICE = {
    401: (b"www-authenticate", b"Bearer"),
    405: (b"allow", b"POST"),
    415: (b"accept-post", f"{_JSON}, {_PROTO}".encode()),
}
_MILLISECONDS = re.compile(r"[0-9]{1,10}")
# JSON of more than this takes over a millisecond, which other calls must not wait for.
_SMALL_BYTES = 16 * 1024
# Bodies past this take turns, since each needs several times its size while it is converted.
_LARGE_BYTES = 1024 * 1024

_Result = TypeVar("_Result")


class ConnectFront:
    def __init__(self, operations: Operations, *, loopback: bool, mutual_tls: bool) -> None:
        self._serve, self._uploads = operations.gate.serve, operations.gate.uploads
        self._by_path = {operation.path: operation for operation in operations.unary()}
        self._loopback, self._mutual_tls = loopback, mutual_tls
        self._calls, self._draining, self._drained = 0, False, asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = _Call(scope, receive, send, self._loopback, self._uploads)
        if refusal := self._refusal(scope):
            await call.refuse(*refusal)
            return
        self._calls += 1
        try:
            await self._serve(self._by_path[scope["path"]], call)
        finally:
            self._calls -= 1
            if self._draining and not self._calls:
                self._drained.set()

    async def drain(self) -> None:
        """Refuses new calls, and waits for those in progress."""
        self._draining = True
        if self._calls:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._drained.wait(), DRAIN_SECONDS)

    def _refusal(self, scope: Scope) -> tuple[StatusCode, str, int] | None:
        """What gRPC's own library refuses on the other front."""
        if self._mutual_tls and CERTIFIED not in scope["state"]:
            return StatusCode.UNAUTHENTICATED, "this service needs a client certificate", 401
        if scope["path"] not in self._by_path:
            problem = f"{quoted(scope['path'])} is not in /openapi.json; streams need gRPC"
            return StatusCode.UNIMPLEMENTED, problem, 404
        if scope["method"] != "POST":
            return StatusCode.UNIMPLEMENTED, "every call is a POST", 405
        if self._draining:
            return StatusCode.UNAVAILABLE, "the service is stopping; call again", 503
        if self._calls >= MAX_CONCURRENT_CALLS:
            return StatusCode.RESOURCE_EXHAUSTED, "too many calls are open; retry shortly", 429
        return None


class _Call:
    def __init__(
        self, scope: Scope, receive: Receive, send: Send, loopback: bool, uploads: Uploads
    ) -> None:
        self._state, self._uploads = scope["state"], uploads
        self._body: wire.Body = b""
        self.headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        # The HTTP parser has checked that it is a number.
        self._length = int(self.headers.get("content-length", 0))
        self._type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        self._receive, self._send, self._loopback = receive, send, loopback
        # Where HTTP has a more exact status than the one for the code.
        self._status = 0

    async def receive(self, caller: Caller) -> int:
        if not caller.key_id:
            self._refuse_web_pages()
        # A page cannot send either type to another origin without a permission that we never give.
        if self._type not in (_JSON, _PROTO):
            raise self._invalid(415, f"content-type is {quoted(self._type)}; send {_JSON}")
        encoding = self.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            self._status = 415
            raise CallError(StatusCode.UNIMPLEMENTED, "content-encoding must be gzip or identity")
        self._body = await self._sent()
        if encoding == "gzip":
            self._body = await self._inflated(self._body)
        return len(self._body)

    async def read(self, operation: Operation) -> Any:
        body, self._body = self._body, b""
        if self._type == _PROTO:
            return await wire.read(body, operation.request_type)
        return await _convert(len(body), proto_json.read, body, operation.request_type)

    async def answer(self, operation: Operation, request: Any, caller: Caller) -> None:
        if (timeout := self.headers.get("connect-timeout-ms")) is None:
            reply = await operation.handler(request, caller)
        else:
            reply = await _within(timeout, operation, request, caller)
        if self._type == _PROTO:
            await self._respond(200, _PROTO, encoded(reply))
            return
        size = len(reply) if isinstance(reply, bytes) else reply.ByteSize()
        await self._respond(200, _JSON, await _convert(size, _as_json, operation, reply))

    async def refuse(self, code: StatusCode, message: str, status: int = 0) -> None:
        name = "canceled" if code is StatusCode.CANCELLED else code.name.lower()
        body = msgspec.json.encode({"code": name, "message": message})
        await self._respond(status or self._status or _STATUSES[code], _JSON, body)

    def is_late(self) -> bool:
        return False

    def _refuse_web_pages(self) -> None:
        """With no key to ask for, being able to reach the port is all the proof there is."""
        headers = self.headers
        local = origins.names_this_machine(headers.get("host", ""))
        if self._loopback and not local:
            raise PermissionDeniedError("without API keys the service answers only at localhost")
        from_browser = "origin" in headers or "sec-fetch-site" in headers
        if from_browser and not (local and origins.is_same_origin(headers)):
            raise PermissionDeniedError(
                "a web page on another origin cannot call a service that has no API keys"
            )

    async def _sent(self) -> bytearray:
        body = bytearray()
        while max(len(body), self._length) <= limits.MESSAGE_BYTES:
            message = await self._receive()
            if CUT_OFF in self._state:
                raise self._state.pop(CUT_OFF)
            if message["type"] == "http.disconnect":
                raise CallError(StatusCode.CANCELLED, "the caller has gone")
            body += message.get("body", b"")
            if not message.get("more_body") and len(body) <= limits.MESSAGE_BYTES:
                return body
        raise self._too_large("the body")

    async def _inflated(self, body: wire.Body) -> bytearray:
        whole = gzip_body.inflate(body, _SMALL_BYTES) if len(body) <= _SMALL_BYTES else None
        if whole is None:
            with self._uploads.holding(len(body)):
                whole = await asyncio.get_running_loop().run_in_executor(
                    wire.one_at_a_time, gzip_body.inflate, body, limits.MESSAGE_BYTES
                )
        if whole is None:
            raise self._too_large("the inflated body")
        return whole

    def _too_large(self, what: str) -> InvalidInputError:
        limit = limits.MESSAGE_BYTES >> 20
        return self._invalid(413, f"{what} passes the limit of {limit} MiB; split the call")

    def _invalid(self, status: int, problem: str) -> InvalidInputError:
        self._status = status
        return InvalidInputError(problem)

    async def _respond(self, status: int, content_type: str, body: bytes) -> None:
        headers = [(b"content-type", content_type.encode()), (b"content-length", b"%d" % len(body))]
        if status in _ADVICE:
            headers.append(_ADVICE[status])
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        await self._send({"type": "http.response.body", "body": body})


async def _within(milliseconds: str, operation: Operation, request: Any, caller: Caller) -> Any:
    if not _MILLISECONDS.fullmatch(milliseconds):
        raise InvalidInputError("connect-timeout-ms must be a whole number of milliseconds")
    try:
        async with asyncio.timeout(int(milliseconds) / 1000):
            return await operation.handler(request, caller)
    except TimeoutError:
        problem = "the call passed its timeout; retry with the same request_id"
        raise CallError(StatusCode.DEADLINE_EXCEEDED, problem) from None


async def _convert(size: int, work: Callable[..., _Result], *arguments: Any) -> _Result:
    if size <= _SMALL_BYTES:
        return work(*arguments)
    threads = wire.one_at_a_time if size > _LARGE_BYTES else None
    return await asyncio.get_running_loop().run_in_executor(threads, work, *arguments)


def _as_json(operation: Operation, reply: Reply) -> bytes:
    if isinstance(reply, bytes):
        reply = message_factory.GetMessageClass(operation.method.output_type).FromString(reply)
    return proto_json.write(reply)
