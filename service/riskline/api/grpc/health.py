"""gRPC's health service, which needs no key, with its requests read as every other is."""

from typing import Any

import grpc
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckRequest

from riskline.api.calls import Context, encoded
from riskline.api.grpc.arrivals import Arrivals
from riskline.api.uploads import TooSlowError
from riskline.api.wire import SMALL_BYTES
from riskline.domain.errors import OverloadedError


def handlers(probe: Any, arrivals: Arrivals) -> grpc.GenericRpcHandler:
    async def request(context: Context) -> HealthCheckRequest:
        try:
            body = await arrivals.read(context)
        except (TooSlowError, OverloadedError):
            raise grpc.aio.AbortError from None
        if body is grpc.aio.EOF or len(body) > SMALL_BYTES:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "send one service's name")
        return HealthCheckRequest.FromString(body)

    async def check(_: Any, context: Context) -> Any:
        return await probe.Check(await request(context), context)

    async def watch(_: Any, context: Context) -> None:
        await probe.Watch(await request(context), context)

    return grpc.method_handlers_generic_handler(
        health.SERVICE_NAME,
        {
            "Check": grpc.stream_unary_rpc_method_handler(check, None, encoded),
            "Watch": grpc.stream_stream_rpc_method_handler(watch, None, encoded),
        },
    )
