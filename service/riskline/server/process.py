"""One serving process: it starts the parts, and stops them without losing a call."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import NamedTuple

import uvloop

from riskline.api.grpc.server import GrpcServer
from riskline.api.http.server import HttpServer
from riskline.api.operations import Operations
from riskline.domain.errors import UnavailableError
from riskline.server import ports
from riskline.server.assembly import assemble
from riskline.server.settings import Settings
from riskline.server.upkeep import Upkeep
from riskline.telemetry import traces

_log = logging.getLogger(__name__)

_QUERY_THREADS = 8


class Started(NamedTuple):
    grpc_address: str
    http_address: str
    database: str
    models: list[str]
    webhooks: list[str]


def run(
    settings: Settings, port: int, http_socket: socket.socket, announce: Callable[[Started], None]
) -> None:
    """Serves until SIGTERM or SIGINT, on the address that `http_socket` listens on."""
    uvloop.run(_serve(settings, port, http_socket, announce))


async def _serve(
    settings: Settings, port: int, http_socket: socket.socket, announce: Callable[[Started], None]
) -> None:
    stopping = _stop_signal()
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_QUERY_THREADS))
    address, http_port = http_socket.getsockname()[:2]
    loopback = ports.is_loopback(address)
    async with AsyncExitStack() as stack:
        if settings.traces:
            stack.callback(traces.start())
        parts = await assemble(settings, stack, loopback=loopback)
        operations = Operations(parts, settings.max_pending_rows)
        grpc_server = GrpcServer(
            settings.fronts, operations, ports.endpoint(address, port), shared=settings.workers > 1
        )
        upkeep = Upkeep(parts, grpc_server.set_ready)
        stack.push_async_callback(upkeep.close)
        http = HttpServer(
            settings.fronts, parts, operations, lambda: upkeep.ready, loopback=loopback
        )
        await parts.keyring.refresh()
        # Start-up's objects live for good; scanning them again would only add pauses.
        gc.freeze()
        # A call makes many objects that die with it, and few cycles.
        gc.set_threshold(50_000)
        # A large call's thread would otherwise keep the GIL for 5 ms at each turn of a small one.
        sys.setswitchinterval(0.0005)
        await grpc_server.start()
        await upkeep.start()
        http_task = asyncio.create_task(http.serve([http_socket]))
        live = [slot.live for slot in parts.registry.slots.values()]
        scheme = "https" if settings.fronts.tls else "http"
        announce(
            Started(
                ports.endpoint(address, grpc_server.port),
                f"{scheme}://{ports.endpoint(address, http_port)}",
                parts.database.location,
                [f"{m.name} {m.bundle.version} ({m.runtime} on {m.device})" for m in live],
                [endpoint.name for endpoint in settings.webhooks],
            )
        )

        await stopping.wait()
        _log.info("Stopping: unready now, then finishing the calls in progress")
        await upkeep.go_unready()
        # Load balancers go on sending calls until their next probe.
        await asyncio.sleep(settings.shutdown_delay_seconds)
        await asyncio.gather(grpc_server.drain(), http.drain())
        http.should_exit = True
        await http_task
        if parts.scorer.engine_lost:
            raise UnavailableError("the engine failed and could not be warmed up again")


def _stop_signal() -> asyncio.Event:
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    return stopping
