"""What a server does between calls: it follows the store, and says whether it is ready."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from riskline.access.keyring import FRESH_SECONDS
from riskline.api.parts import Parts
from riskline.domain.errors import UnavailableError
from riskline.review.rechecks import Rechecks
from riskline.review.waiting import Waiting
from riskline.routing import list_urls
from riskline.store.log import earlier, lookups
from riskline.webhooks.backlogs import Backlogs

_log = logging.getLogger(__name__)

_STORE_SECONDS = 0.5
_DRIFT_SECONDS = 2.0
_SHORT_SECONDS = 0.2
_DOWNLOAD_SECONDS = 1.0
_BACKLOG_SECONDS = 5.0


class Upkeep:
    def __init__(
        self, parts: Parts, publish: Callable[[bool], Awaitable[None]] | None = None
    ) -> None:
        self.ready = False
        self._parts, self._publish = parts, publish
        self._rechecks = Rechecks(parts.ledger, parts.desk.settings, parts.metrics)
        self._waiting = Waiting(parts.ledger, parts.desk.settings, parts.scorer.decide_again)
        self._backlogs = Backlogs(parts.database, parts.metrics)
        self._threads = ThreadPoolExecutor(max_workers=6)
        self._store_answers = self._sealing = True
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        await self._set_ready(True)
        chores = {self._keys: FRESH_SECONDS / 3, self._store: _STORE_SECONDS}
        chores |= {self._drift: _DRIFT_SECONDS, self._readiness: _SHORT_SECONDS}
        chores |= {self._index: _SHORT_SECONDS, self._work_off: _SHORT_SECONDS}
        chores |= {self._decide_again: _STORE_SECONDS}
        chores |= {self._download_lists: _DOWNLOAD_SECONDS, self._webhooks: _BACKLOG_SECONDS}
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
            self._store_answers = True
        except UnavailableError:
            self._store_answers = False

    async def _readiness(self) -> None:
        """On the loop, since a stuck store holds every thread that asks it."""
        if stuck := self._parts.database.is_stuck:
            self._parts.scorer.fail_waiting()
        healthy = self._store_answers and not stuck
        if healthy != self.ready:
            _log.warning("Ready: the store is back" if healthy else "Not ready: the store fails")
            await self._set_ready(healthy)

    async def _index(self) -> None:
        await self._in_steps(lambda: lookups.index_step(self._parts.database), rest=0)

    async def _work_off(self) -> None:
        ledger, rechecks = self._parts.ledger, self._rechecks
        await self._in_steps(
            lambda: ledger.catch_up_step() or rechecks.step() or self._seal(), rest=1
        )

    async def _decide_again(self) -> None:
        await self._in_steps(self._waiting.step, rest=3)

    async def _download_lists(self) -> None:
        with contextlib.suppress(UnavailableError):
            await list_urls.refresh_next(self._parts.database)

    async def _webhooks(self) -> None:
        with contextlib.suppress(UnavailableError):
            await asyncio.get_running_loop().run_in_executor(self._threads, self._backlogs.measure)

    def _seal(self) -> bool:
        self._sealing = self._sealing and self._parts.database.write(earlier.seal_step)
        return self._sealing

    async def _in_steps(self, step: Callable[[], bool], *, rest: float) -> None:
        """After each step it rests that many times as long, which leaves the store to callers."""
        loop = asyncio.get_running_loop()
        with contextlib.suppress(UnavailableError):
            while (started := loop.time()) and await loop.run_in_executor(self._threads, step):
                await asyncio.sleep(rest * (loop.time() - started))

    async def _drift(self) -> None:
        for slot in self._parts.registry.slots.values():
            await asyncio.get_running_loop().run_in_executor(self._threads, slot.report_drift)

    async def _set_ready(self, ready: bool) -> None:
        self.ready = ready
        self._parts.metrics.ready.set(ready)
        if self._publish:
            await self._publish(ready)


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except Exception:
            _log.exception("Upkeep failed, and will be tried again")
        await asyncio.sleep(seconds)
