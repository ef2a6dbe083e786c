"""Ends a gRPC call with a status."""

import functools
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.any_pb2 import Any as Packed
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from riskline.api.calls import Context


async def abort(context: Context, code: grpc.StatusCode, message: str) -> None:
    # Sending fails if the caller has gone, or was cut off and has had its status.
    with suppress(grpc.aio.InternalError, grpc.aio.UsageError):
        await context.abort(code, message, _details(code, message))


@functools.lru_cache(maxsize=16)
def _details(code: grpc.StatusCode, message: str) -> Any:
    detail = Packed()
    detail.Pack(error_details_pb2.ErrorInfo(reason=code.name, domain="riskline"))
    status = status_pb2.Status(code=code.value[0], message=message, details=[detail])
    return rpc_status.to_status(status).trailing_metadata
