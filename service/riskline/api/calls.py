"""What wraps every RPC: checking the key, mapping errors to statuses, and recording the outcome."""

import asyncio
import functools
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import grpc
from google.protobuf.any_pb2 import Any as Packed
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from riskline.access.keyring import Keyring
from riskline.domain import limits
from riskline.domain.errors import UnauthenticatedError
from riskline.domain.roles import Caller, Role
from riskline.domain.statuses import CODES
from riskline.telemetry.metrics import Metrics

_log = logging.getLogger(__name__)

# Under overload, a line for each refusal would cost more than the refusal.
_FAILURES_LOGGED_PER_SECOND = 20

Context = grpc.aio.ServicerContext[Any, Any]


class Gate:
    def __init__(self, keyring: Keyring, metrics: Metrics) -> None:
        self.metrics = metrics
        self._keyring = keyring
        self._second = self._failures_logged = 0

    async def identify(self, context: Context) -> Caller:
        secret = None
        for name, value in context.invocation_metadata() or ():
            if name == "authorization" and value[:7].lower() == "bearer ":
                secret = str(value[7:]).strip()
        return await self._keyring.caller(secret)

    async def confirm(self, caller: Caller) -> None:
        """Streams ask again as they go, so that revoking a key ends them."""
        if not await self._keyring.is_open() and not await self._keyring.holder(caller.key_id):
            raise UnauthenticatedError("this stream has no valid API key any more")

    def log(self, method: str, code: grpc.StatusCode, request: Any, caller: Caller | None) -> None:
        """Messages are left out, since they quote feature values."""
        if code is grpc.StatusCode.OK:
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
        if code is grpc.StatusCode.OK:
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


_S = TypeVar("_S", bound=Servicer)
_Request = TypeVar("_Request")
_Response = TypeVar("_Response")
_Handler = Callable[[_S, _Request, Context], Coroutine[Any, Any, _Response]]


def unary(
    *roles: Role,
) -> Callable[
    [Callable[[_S, _Request, Caller], Awaitable[_Response]]], _Handler[_S, _Request, _Response]
]:
    """For a handler that takes the request and its caller. Admins may call every one."""
    return lambda handler: _guarded(
        handler, roles, lambda servicer, request, caller, _: handler(servicer, request, caller)
    )


def streaming(
    *roles: Role,
) -> Callable[[Callable[[_S, _Request, Context], Awaitable[None]]], _Handler[_S, _Request, None]]:
    """For a handler that writes its replies to the context."""
    return lambda handler: _guarded(
        handler, roles, lambda servicer, request, _, context: handler(servicer, request, context)
    )


def _guarded(
    handler: Callable[..., Any], roles: tuple[Role, ...], invoke: Callable[..., Any]
) -> Callable[..., Any]:
    method = handler.__name__

    @functools.wraps(handler)
    async def handle(servicer: Servicer, request: Any, context: Context) -> Any:
        gate, started, code, caller = servicer._gate, time.perf_counter(), grpc.StatusCode.OK, None
        try:
            caller = await gate.identify(context)
            caller.require(*roles)
            return await invoke(servicer, request, caller, context)
        except asyncio.CancelledError:
            # A client gives up a moment before our copy of its deadline passes.
            remaining = context.time_remaining()
            late = remaining is not None and remaining < 0.01
            code = grpc.StatusCode.DEADLINE_EXCEEDED if late else grpc.StatusCode.CANCELLED
            raise
        except Exception as error:
            code, message = describe(error, request)
            await context.abort_with_status(_status(code, message))
        finally:
            gate.metrics.called(method, code.name, time.perf_counter() - started)
            gate.log(method, code, request, caller)

    return handle


def describe(error: Exception, request: Any) -> tuple[grpc.StatusCode, str]:
    if isinstance(error, DecodeError):
        return grpc.StatusCode.INVALID_ARGUMENT, "a message is not of this RPC's request type"
    for kind, code in CODES.items():
        if isinstance(error, kind):
            return code, str(error)
    fields = {"request_id": getattr(request, "request_id", "")[: limits.ID_BYTES]}
    _log.error("A call failed unexpectedly", exc_info=error, extra={"fields": fields})
    return grpc.StatusCode.INTERNAL, "the service failed unexpectedly; its log has the cause"


@functools.lru_cache(maxsize=16)
def _status(code: grpc.StatusCode, message: str) -> Any:
    detail = Packed()
    detail.Pack(error_details_pb2.ErrorInfo(reason=code.name, domain="riskline"))
    return rpc_status.to_status(
        status_pb2.Status(code=code.value[0], message=message, details=[detail])
    )
