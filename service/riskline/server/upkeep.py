"""What a server does between calls: it follows the store, and says whether it is ready."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from riskline.access.keyring import FRESH_SECONDS
from riskline.api.parts import Parts
from riskline.domain.errors import UnavailableError

_log = logging.getLogger(__name__)

_STORE_SECONDS = 0.5
_DRIFT_SECONDS = 2.0


class Upkeep:
    def __init__(self, parts: Parts, publish: Callable[[bool], Awaitable[None]]) -> None:
        self.ready = False
        self._parts, self._publish = parts, publish
        self._threads = ThreadPoolExecutor(max_workers=2)
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        await self._set_ready(True)
        chores = {self._keys: FRESH_SECONDS / 3, self._store: _STORE_SECONDS}
        chores[self._drift] = _DRIFT_SECONDS
        self._tasks = [asyncio.create_task(_repeat(*chore)) for chore in chores.items()]

    async def go_unready(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._set_ready(False)

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)

    async def _keys(self) -> None:
        """Keeps the keys fresh, so that no call has to."""
        with contextlib.suppress(UnavailableError):
            await self._parts.keyring.refresh()

    async def _store(self) -> None:
        def follow() -> None:
            self._parts.metrics.measure_process()
            self._parts.database.check_writable()
            self._parts.registry.follow_store()

        try:
            await asyncio.get_running_loop().run_in_executor(self._threads, follow)
            healthy = True
        except UnavailableError:
            healthy = False
        if healthy != self.ready:
            _log.warning("Ready: the store is back" if healthy else "Not ready: the store fails")
            await self._set_ready(healthy)

    async def _drift(self) -> None:
        for slot in self._parts.registry.slots.values():
            await asyncio.get_running_loop().run_in_executor(self._threads, slot.report_drift)

    async def _set_ready(self, ready: bool) -> None:
        self.ready = ready
        self._parts.metrics.ready.set(ready)
        await self._publish(ready)


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except Exception:
            _log.exception("Upkeep failed, and will be tried again")
        await asyncio.sleep(seconds)
