"""Carries gRPC calls to the operations."""

import functools
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.any_pb2 import Any as Packed
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from riskline.api.calls import Context, Gate, Operation, encoded
from riskline.domain.roles import Caller


def handler(gate: Gate, operation: Operation) -> "grpc.RpcMethodHandler[Any, Any]":
    method, serve = operation.method, gate.serve
    call = _Unary
    if method.server_streaming:
        call = _TwoWayStream if method.client_streaming else _ReplyStream

    async def handle(request: Any, context: Context) -> Any:
        return await serve(operation, call(request, context))

    # A single request stays as bytes, since gRPC would parse it before the key is checked.
    if method.client_streaming:
        parse = operation.request_type.FromString
        return grpc.stream_stream_rpc_method_handler(handle, parse, encoded)
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(handle, None, encoded)
    return grpc.unary_unary_rpc_method_handler(handle, None, encoded)


class _Unary:
    __slots__ = ("_context", "_request", "headers", "size")

    def __init__(self, request: Any, context: Context) -> None:
        self._request, self._context = request, context
        self.headers: dict[str, Any] = dict(context.invocation_metadata() or ())
        self.size = len(request) if isinstance(request, bytes) else 0

    async def read(self, operation: Operation, caller: Caller) -> Any:
        return operation.request_type.FromString(self._request)

    def answer(self, operation: Operation, request: Any, caller: Caller) -> Awaitable[Any]:
        return operation.handler(request, caller)

    async def refuse(self, code: grpc.StatusCode, message: str) -> None:
        # Sending fails if the caller has gone.
        with suppress(grpc.aio.InternalError):
            await self._context.abort(code, message, _details(code, message))

    def is_late(self) -> bool:
        # A client gives up a moment before our copy of its deadline passes.
        remaining = self._context.time_remaining()
        return remaining is not None and remaining < 0.01


class _ReplyStream(_Unary):
    def answer(self, operation: Operation, request: Any, caller: Caller) -> Awaitable[Any]:
        return operation.handler(request, self._context)


class _TwoWayStream(_ReplyStream):
    async def read(self, operation: Operation, caller: Caller) -> Any:
        return self._request


@functools.lru_cache(maxsize=16)
def _details(code: grpc.StatusCode, message: str) -> Any:
    detail = Packed()
    detail.Pack(error_details_pb2.ErrorInfo(reason=code.name, domain="riskline"))
    status = status_pb2.Status(code=code.value[0], message=message, details=[detail])
    return rpc_status.to_status(status).trailing_metadata
