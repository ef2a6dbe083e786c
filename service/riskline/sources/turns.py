"""What workers and replicas take turns at, through the store: calls, and each chain's work."""

import asyncio
import hashlib
import logging
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from riskline.domain import ids
from riskline.domain.cases import SECOND
from riskline.domain.errors import UnavailableError
from riskline.store.backends.database import Connection, Database
from riskline.store.sources import turns

_log = logging.getLogger(__name__)

_LEASE_SECONDS, _RENEW_SECONDS = 6, 1
# Calls that leave evenly can arrive bunched.
_MARGIN = 1.05
_LATE_SECONDS = 0.04
_POLL_SECONDS = 0.15

_Result = TypeVar("_Result")
Work = Callable[[], Coroutine[Any, Any, None]]


async def unsynced(database: Database, work: Callable[[Connection], _Result]) -> _Result:
    """For what is simply done again after a crash."""
    return await database.changing(partial(database.write, work, synced=False))


async def reading(database: Database, work: Callable[[Connection], _Result]) -> _Result:
    def read() -> _Result:
        with database.read() as connection:
            return work(connection)

    return await asyncio.to_thread(read)


class Pace:
    """One host's rate. Etherscan counts a key's calls over all its chains."""

    def __init__(self, database: Database, url: str, rate: float) -> None:
        host = urlsplit(url).netloc.rpartition("@")[2].lower()
        self._name = f"calls {hashlib.sha256(host.encode()).hexdigest()[:16]}"
        self._database, self._gap = database, round(SECOND * _MARGIN / rate)

    async def wait(self) -> None:
        take = partial(turns.next_slot, name=self._name, gap=self._gap)
        for _ in range(3):
            slot = await unsynced(self._database, take)
            await asyncio.sleep(max(slot - ids.now(), 0) / SECOND)
            # A late call would crowd the next ones, so it takes a new slot.
            if ids.now() - slot < _LATE_SECONDS * SECOND:
                return

    async def hold_off(self, seconds: int) -> None:
        until = ids.now() + seconds * SECOND
        await unsynced(self._database, partial(turns.postpone, name=self._name, until=until))


async def in_turn(database: Database, name: str, work: Work) -> None:
    """Runs `work` whenever this process holds the lease, until it is cancelled."""
    lease = partial(turns.lease, name=name, holder=secrets.token_hex(8))
    renew = partial(unsynced, database, partial(lease, length=_LEASE_SECONDS * SECOND))
    working: asyncio.Task[None] | None = None
    try:
        while True:
            held = False
            # The work must end before the lease does, even if the store hangs.
            with suppress(UnavailableError, TimeoutError):
                held = await asyncio.wait_for(renew(), _LEASE_SECONDS - 2 * _RENEW_SECONDS)
            if working and (working.done() or not held):
                await _end(working)
                working = None
            elif held and not working:
                working = asyncio.create_task(work())
            await asyncio.sleep(_RENEW_SECONDS)
    finally:
        if working:
            await _end(working)
            with suppress(UnavailableError, TimeoutError):
                await asyncio.wait_for(unsynced(database, partial(lease, length=0)), _RENEW_SECONDS)


async def _end(working: asyncio.Task[None]) -> None:
    working.cancel()
    [outcome] = await asyncio.gather(working, return_exceptions=True)
    # The store reports its own failures.
    if isinstance(outcome, Exception) and not isinstance(outcome, UnavailableError):
        _log.error("Reading a chain failed, and will be tried again", exc_info=outcome)


async def work_off(due: Callable[[], Awaitable[Mapping[str, Work]]], most: int) -> None:
    """Keeps up to `most` of the jobs that are `due` running, each once at a time by its key."""
    running: dict[str, asyncio.Task[None]] = {}
    try:
        while True:
            # Before the look at the store, which may still show one that ends during it.
            for key in [key for key, task in running.items() if task.done()]:
                running.pop(key).result()
            for key, job in (await due()).items():
                if key not in running and len(running) < most:
                    running[key] = asyncio.create_task(job())
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        for task in running.values():
            task.cancel()
        await asyncio.gather(*running.values(), return_exceptions=True)
