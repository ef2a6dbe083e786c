"""Carries gRPC calls to the operations."""

from collections.abc import AsyncIterator, Awaitable
from typing import Any

import grpc

from riskline.api import wire
from riskline.api.calls import CallError, Context, Gate, Operation, describe, encoded
from riskline.api.grpc.arrivals import Arrivals
from riskline.api.grpc.refusals import abort
from riskline.api.row_limits import TooManyError
from riskline.domain.errors import OverloadedError
from riskline.domain.roles import Caller
from riskline.v1.scoring_pb2 import ScoreStreamRequest, ScoreStreamResponse


def handler(
    gate: Gate, arrivals: Arrivals, operation: Operation
) -> "grpc.RpcMethodHandler[Any, Any]":
    method, serve = operation.method, gate.serve
    call = _Unary
    if method.server_streaming:
        call = _TwoWayStream if method.client_streaming else _ReplyStream

    async def handle(_: Any, context: Context) -> Any:
        return await serve(operation, call(gate, arrivals, context))

    # To gRPC every request is a stream of bytes. It would otherwise wait for a single one without
    # any limit, and parse it, before the key is checked.
    if method.server_streaming:
        return grpc.stream_stream_rpc_method_handler(handle, None, encoded)
    return grpc.stream_unary_rpc_method_handler(handle, None, encoded)


class _Unary:
    __slots__ = ("_arrivals", "_body", "_context", "_gate", "headers")

    def __init__(self, gate: Gate, arrivals: Arrivals, context: Context) -> None:
        self._gate, self._arrivals, self._context = gate, arrivals, context
        self.headers: dict[str, Any] = dict(context.invocation_metadata() or ())

    async def receive(self, caller: Caller) -> int:
        self._body = await self._arrivals.read(self._context)
        if self._body is grpc.aio.EOF:
            raise CallError(grpc.StatusCode.CANCELLED, "the call ended without a request")
        return len(self._body)

    def read(self, operation: Operation) -> Awaitable[Any]:
        body, self._body = self._body, b""
        return wire.read(body, operation.request_type)

    def answer(self, operation: Operation, request: Any, caller: Caller) -> Awaitable[Any]:
        return operation.handler(request, caller)

    async def refuse(self, code: grpc.StatusCode, message: str) -> None:
        self._body = b""
        await abort(self._context, code, message)

    def is_late(self) -> bool:
        # A client gives up a moment before our copy of its deadline passes.
        remaining = self._context.time_remaining()
        return remaining is not None and remaining < 0.01


class _ReplyStream(_Unary):
    def answer(self, operation: Operation, request: Any, caller: Caller) -> Awaitable[Any]:
        return operation.handler(request, self._context)


class _TwoWayStream(_ReplyStream):
    async def receive(self, caller: Caller) -> int:
        self._caller = caller
        return 0

    async def read(self, operation: Operation) -> Any:
        return self._messages(operation)

    async def _messages(self, operation: Operation) -> AsyncIterator[Any]:
        while (message := await self._next(operation)) is not None:
            yield message
            # An idle stream would keep it.
            del message

    async def _next(self, operation: Operation) -> Any:
        body = await self._arrivals.read(self._context, may_idle=True)
        if body is grpc.aio.EOF:
            return None
        if len(body) <= wire.SMALL_BYTES:
            return operation.request_type.FromString(body)
        try:
            with self._gate.uploads.holding(len(body)):
                return await wire.read(body, operation.request_type)
        except (TooManyError, OverloadedError) as error:
            if operation.request_type is not ScoreStreamRequest:
                raise
            return self._refused(operation, body, error)

    def _refused(self, operation: Operation, body: bytes, error: Exception) -> ScoreStreamResponse:
        """One message's refusal does not end its stream."""
        reply = ScoreStreamResponse(request_id=wire.request_id(body, operation.request_type))
        code, reply.status.message = describe(error, reply)
        reply.status.code = code.value[0]
        self._gate.metrics.stream_messages(code.name).inc()
        self._gate.log(operation.name, code, reply, self._caller)
        return reply
