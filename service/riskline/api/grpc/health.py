"""gRPC's health service, which needs no key, with its requests read as every other is."""

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckRequest

from riskline.api.calls import Context, describe, encoded
from riskline.api.grpc.arrivals import Arrivals
from riskline.api.grpc.refusals import abort
from riskline.api.wire import SMALL_BYTES
from riskline.domain.errors import InvalidInputError


def handlers(probe: Any, arrivals: Arrivals) -> grpc.GenericRpcHandler:
    def answering(method: Callable[[HealthCheckRequest, Context], Awaitable[Any]]) -> Any:
        async def handle(_: Any, context: Context) -> Any:
            try:
                body = await arrivals.read(context)
                if body is grpc.aio.EOF or len(body) > SMALL_BYTES:
                    raise InvalidInputError("send the name of one service")
                request = HealthCheckRequest.FromString(body)
            except Exception as error:
                code, message = describe(error, None)
                return await abort(context, code, message)
            return await method(request, context)

        return handle

    check, watch = answering(probe.Check), answering(probe.Watch)
    return grpc.method_handlers_generic_handler(
        health.SERVICE_NAME,
        {
            "Check": grpc.stream_unary_rpc_method_handler(check, None, encoded),
            "Watch": grpc.stream_stream_rpc_method_handler(watch, None, encoded),
        },
    )
