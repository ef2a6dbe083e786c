"""What wraps every call on either front: its key, role, errors, metrics, log line and trace."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple, Protocol, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message

from riskline.access.keyring import Keyring
from riskline.api.uploads import TooSlowError, Uploads
from riskline.api.wire import SMALL_BYTES
from riskline.domain import limits
from riskline.domain.roles import Caller, Role
from riskline.domain.statuses import CODES
from riskline.scoring.admission import Admission
from riskline.telemetry import traces
from riskline.telemetry.metrics import Metrics

_log = logging.getLogger(__name__)

# Under overload, a line for each refusal would cost more than the refusal.
_FAILURES_LOGGED_PER_SECOND = 20
ADMITTED_CALLS = frozenset(["Score", "ScoreGraph", "ScoreTransfers", "RecordTransfers"])
_OK = grpc.StatusCode.OK
_UNCOUNTED = nullcontext()

Context = grpc.aio.ServicerContext[Any, Any]
Reply = Message | bytes


class Operation(NamedTuple):
    """An RPC, bound to its handler."""

    name: str
    path: str
    method: MethodDescriptor
    request_type: type[Message]
    roles: tuple[Role, ...]
    handler: Callable[[Any, Any], Awaitable[Any]]


class Carrier(Protocol):
    """One call, as a front carries it. Nothing is parsed until the gate asks."""

    # By lower-case name.
    headers: dict[str, Any]

    async def receive(self, caller: Caller) -> int:
        """Waits for the whole request, and returns its size in bytes."""

    def read(self, operation: Operation) -> Awaitable[Any]: ...

    def answer(self, operation: Operation, request: Any, caller: Caller) -> Awaitable[Any]: ...

    async def refuse(self, code: grpc.StatusCode, message: str) -> None: ...

    def is_late(self) -> bool: ...


class CallError(Exception):
    """A failure of the transport, which no operation raises."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class Gate:
    def __init__(self, keyring: Keyring, metrics: Metrics, admission: Admission) -> None:
        self.metrics, self.uploads = metrics, Uploads()
        self._keyring, self._admission = keyring, admission
        self._second = self._failures_logged = 0

    async def serve(self, operation: Operation, call: Carrier) -> Any:
        started, code, caller, request = time.perf_counter(), _OK, None, None
        span = traces.begin(operation.path, call.headers)
        try:
            caller = await self._keyring.caller(_secret(call.headers))
            caller.require(*operation.roles)
            size = await call.receive(caller)
            if operation.name in ADMITTED_CALLS:
                self._admission.refuse_early(size)
            with self.uploads.holding(size) if size > SMALL_BYTES else _UNCOUNTED:
                request = await call.read(operation)
                return await call.answer(operation, request, caller)
        except asyncio.CancelledError:
            late = call.is_late()
            code = grpc.StatusCode.DEADLINE_EXCEEDED if late else grpc.StatusCode.CANCELLED
            raise
        except Exception as error:
            code, message = describe(error, request)
            # Its frames hold the request, in a cycle that only a rare collection would free.
            error.__traceback__ = error.__context__ = None
            await call.refuse(code, message)
        finally:
            self.metrics.called(operation.name, code.name, time.perf_counter() - started)
            self.log(operation.name, code, request, caller)
            # gRPC keeps the exception that ends a refused call, and this frame with it.
            del request
            if span:
                traces.end(span, code.name)

    async def identify(self, context: Context) -> Caller:
        return await self._keyring.caller(_secret(dict(context.invocation_metadata() or ())))

    async def confirm(self, caller: Caller) -> None:
        """Streams ask again as they go, so that they end when their key is revoked or expires."""
        if not await self._keyring.is_open():
            await self._keyring.holder(caller.key_id)

    def log(self, method: str, code: grpc.StatusCode, request: Any, caller: Caller | None) -> None:
        """Messages are left out, since they quote feature values."""
        if code is _OK:
            if not _log.isEnabledFor(logging.DEBUG):
                return
        elif not self._may_log_failure():
            return
        fields = {
            "method": method,
            "code": code.name,
            "request_id": getattr(request, "request_id", "")[: limits.ID_BYTES],
            "caller": caller.name if caller else "",
        }
        if code is _OK:
            _log.debug("Call finished", extra={"fields": fields})
        else:
            _log.warning("Call failed", extra={"fields": fields})

    def _may_log_failure(self) -> bool:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._failures_logged = second, 0
        self._failures_logged += 1
        return self._failures_logged <= _FAILURES_LOGGED_PER_SECOND


class Servicer:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate


_Unary = TypeVar("_Unary", bound=Callable[[Any, Any, Caller], Awaitable[Reply]])
_Streaming = TypeVar("_Streaming", bound=Callable[[Any, Any, Context], Awaitable[None]])


def unary(*roles: Role) -> Callable[[_Unary], _Unary]:
    """For a handler that takes the request and its caller. Admins may call every one.

    It returns a message, or that message's bytes.
    """
    return lambda handler: _allow(handler, roles)


def streaming(*roles: Role) -> Callable[[_Streaming], _Streaming]:
    """For a handler that writes messages, or their bytes, to the context."""
    return lambda handler: _allow(handler, roles)


def _allow(handler: Any, roles: tuple[Role, ...]) -> Any:
    handler.roles = roles
    return handler


def describe(error: Exception, request: Any) -> tuple[grpc.StatusCode, str]:
    for kind, code in CODES.items():
        if isinstance(error, kind):
            return code, str(error)
    if isinstance(error, CallError):
        return error.code, str(error)
    if isinstance(error, TooSlowError):
        return grpc.StatusCode.DEADLINE_EXCEEDED, str(error)
    if isinstance(error, DecodeError):
        return grpc.StatusCode.INVALID_ARGUMENT, "a message is not of this RPC's request type"
    # gRPC raises these from a read or a write on a call that has ended.
    if isinstance(error, grpc.aio.BaseError):
        return grpc.StatusCode.CANCELLED, "the caller has gone"
    fields = {"request_id": getattr(request, "request_id", "")[: limits.ID_BYTES]}
    _log.error("A call failed unexpectedly", exc_info=error, extra={"fields": fields})
    return grpc.StatusCode.INTERNAL, "the service failed unexpectedly; its log has the cause"


def encoded(reply: Reply) -> bytes:
    return reply if isinstance(reply, bytes) else reply.SerializeToString()


def _secret(headers: Mapping[str, Any]) -> str | None:
    value: str = headers.get("authorization", "")
    return value[7:].strip() if value[:7].lower() == "bearer " else None
