"""One serving process: it starts the parts, and stops them without losing a call."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import NamedTuple

import uvloop

from riskline.access.keyring import Keyring
from riskline.api.grpc.server import GrpcServer
from riskline.api.http.server import HttpServer
from riskline.api.operations import Operations
from riskline.api.parts import Parts
from riskline.api.settings import Settings
from riskline.bundle import folder
from riskline.engines.threads import usable_cpus
from riskline.models.opener import Opener
from riskline.models.registry import Registry
from riskline.review.desk import ReviewDesk
from riskline.scoring.scorer import Scorer
from riskline.server import ports
from riskline.server.upkeep import Upkeep
from riskline.store.backends.database import Database
from riskline.telemetry.metrics import Metrics

_log = logging.getLogger(__name__)

_QUERY_THREADS = 8


class Started(NamedTuple):
    grpc_address: str
    http_address: str
    database: str
    models: list[str]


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
        parts = _assemble(settings, stack, loopback=loopback)
        operations = Operations(parts, settings.max_pending_rows)
        grpc_server = GrpcServer(settings, operations, ports.endpoint(address, port))
        upkeep = Upkeep(parts, grpc_server.set_ready)
        stack.push_async_callback(upkeep.close)
        http = HttpServer(settings, parts, lambda: upkeep.ready, loopback=loopback)
        await parts.keyring.refresh()
        # Start-up's objects live for good; scanning them again would only add pauses.
        gc.freeze()
        # A call makes many objects that die with it, and few cycles.
        gc.set_threshold(50_000)
        await grpc_server.start()
        await upkeep.start()
        http_task = asyncio.create_task(http.serve([http_socket]))
        live = [slot.live for slot in parts.registry.slots.values()]
        announce(
            Started(
                ports.endpoint(address, grpc_server.port),
                f"{'https' if settings.tls else 'http'}://{ports.endpoint(address, http_port)}",
                parts.database.location,
                [f"{m.name} {m.bundle.version} ({m.runtime} on {m.device})" for m in live],
            )
        )

        await stopping.wait()
        _log.info("Stopping: unready now, then finishing the calls in progress")
        await upkeep.go_unready()
        # Load balancers go on sending calls until their next probe.
        await asyncio.sleep(settings.shutdown_delay_seconds)
        await grpc_server.drain()
        http.should_exit = True
        await http_task


def _assemble(settings: Settings, stack: AsyncExitStack, *, loopback: bool) -> Parts:
    bundles = [folder.load(path) for path in settings.models]
    database, metrics = Database(settings.database), Metrics()
    stack.callback(database.close)
    # One core of each worker's share is for gRPC and the store.
    threads = max(usable_cpus() // settings.workers - 1, 1)
    opener = Opener(settings.engine, settings.device, threads, tuple(settings.thresholds))
    registry = Registry(bundles, opener, database, metrics)
    scorer = Scorer(list(registry.slots.values()), database, metrics, settings.review)
    stack.push_async_callback(scorer.close)
    may_be_open = (loopback or settings.insecure) and not settings.review.four_eyes
    keyring = Keyring(database, open_without_keys=may_be_open)
    return Parts(
        database, keyring, metrics, registry, scorer, ReviewDesk(database, settings.review)
    )


def _stop_signal() -> asyncio.Event:
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    return stopping
