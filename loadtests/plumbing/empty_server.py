"""A gRPC server whose handlers do nothing: the most that any Python service could reach."""

import sys
from collections.abc import AsyncIterator
from typing import Any

import grpc
import uvloop

from riskline.domain import limits


async def _call(request: bytes, context: object) -> bytes:
    return b""


async def _stream(requests: AsyncIterator[bytes], context: Any) -> None:
    async for _ in requests:
        await context.write(b"")


async def serve(address: str) -> None:
    handlers: dict[str, Any] = {
        "Score": grpc.unary_unary_rpc_method_handler(_call),
        "ScoreStream": grpc.stream_stream_rpc_method_handler(_stream),
    }
    service = grpc.method_handlers_generic_handler("riskline.v1.ScoringService", handlers)
    server = grpc.aio.server(
        handlers=[service], options=[*limits.GRPC_OPTIONS, ("grpc.so_reuseport", 0)]
    )
    server.add_insecure_port(address)
    await server.start()
    print("Ready", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(f"127.0.0.1:{int(sys.argv[1])}"))
