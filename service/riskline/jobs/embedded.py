"""A service inside this process, over a store that lasts as long as one command."""

import logging
import math
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal

from riskline.api.calls import encoded
from riskline.api.operations import Operations
from riskline.api.parts import Parts
from riskline.client import Client
from riskline.domain.roles import ANONYMOUS
from riskline.engines.base import Device, Runtime
from riskline.server.assembly import assemble
from riskline.server.settings import Settings
from riskline.server.upkeep import Upkeep
from riskline.sources.settings import SourceSettings


@contextmanager
def embedded(
    bundle: Path,
    runtime: Runtime = Runtime.ONNX,
    device: Device = Device.CPU,
    sources: SourceSettings | None = None,
) -> Iterator[Client]:
    """It opens no port. Its client's calls go straight to the service's own handlers."""
    with (
        _without_warnings(),
        tempfile.TemporaryDirectory(prefix="riskline-") as scratch,
        start_blocking_portal() as loop,
    ):
        settings = Settings(
            database=f"sqlite:///{scratch}/riskline.db",
            models=[bundle],
            engine=runtime,
            device=device,
            sources=sources or SourceSettings(),
        )
        with loop.wrap_async_context_manager(_running(settings)) as parts:
            yield Client.on_channel(_Channel(loop, parts, settings))


@contextmanager
def _without_warnings() -> Iterator[None]:
    """The command tells of what a service would warn of."""
    log = logging.getLogger("riskline")
    before = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(before)


@asynccontextmanager
async def _running(settings: Settings) -> AsyncIterator[Parts]:
    async with AsyncExitStack() as stack:
        parts = await assemble(settings, stack, loopback=True)
        # Nobody comes back for a decision that waits, so a call waits until it is made.
        parts.scorer.patience_seconds = math.inf
        upkeep = Upkeep(parts)
        stack.push_async_callback(upkeep.close)
        stack.push_async_callback(upkeep.go_unready)
        await upkeep.start()
        yield parts


class _Channel:
    """As much of gRPC's channel as unary calls need."""

    def __init__(self, loop: BlockingPortal, parts: Parts, settings: Settings) -> None:
        self._loop, self._ledger = loop, parts.ledger
        operations = loop.call(Operations, parts, settings.max_pending_rows)
        self._handlers = {operation.path: operation.handler for operation in operations.unary()}

    def unary_unary(
        self, path: str, *, response_deserializer: Callable[[bytes], Any], **_: object
    ) -> Callable[..., Any]:
        def call(request: Any, **_: object) -> Any:
            # At full speed, since there are no other callers to leave the store to.
            while self._ledger.catch_up_step():
                pass
            reply = self._loop.call(self._handlers[path], request, ANONYMOUS)
            return response_deserializer(encoded(reply))

        return call

    def unary_stream(self, *_: object, **__: object) -> None:
        """No command streams from it."""

    stream_stream = unary_stream
