"""Delivers the events to each endpoint: in order, at least once, and by one process at a time.

A process takes a turn by leasing the endpoint's row, and saves its place as it renews the lease.
After a failure the row stays closed to all for a while, so a restart does not reset the backoff.
"""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

import aiohttp
import yarl

from riskline.domain import ids
from riskline.domain.cases import SECOND, Event
from riskline.domain.errors import UnavailableError
from riskline.store import webhooks
from riskline.store.backends.database import Database
from riskline.store.log import cursors, events
from riskline.telemetry.metrics import Metrics
from riskline.webhooks import messages, pauses
from riskline.webhooks.endpoints import Endpoint

_log = logging.getLogger(__name__)

_REPLY_SECONDS = 15
_POLL_SECONDS, _CLOSED_POLL_SECONDS = 0.25, 2.0
_SAVE_SECONDS = 1.0
_LEASE_SECONDS = 6.0
_EVENTS_AT_ONCE = 100
_MARK_SECONDS = 5.0

_Result = TypeVar("_Result")


class _Failure(NamedTuple):
    cause: str
    retry_after: str = ""
    is_gone: bool = False


@asynccontextmanager
async def delivering(
    endpoints: Sequence[Endpoint], database: Database, metrics: Metrics
) -> AsyncIterator[None]:
    """Enter it before the first call is served, so that a new endpoint misses no event."""
    webhooks.enrol(database, {endpoint.name: endpoint.url_digest for endpoint in endpoints})
    attempts = metrics.counter("webhook_attempts", "Requests to an endpoint.", "endpoint", "result")
    couriers = [_Courier(endpoint, database, attempts) for endpoint in endpoints]
    tasks = [asyncio.create_task(courier.run()) for courier in couriers]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Courier:
    """Has its own connection and threads, so that its endpoint can delay nobody else."""

    def __init__(self, endpoint: Endpoint, database: Database, attempts: Any) -> None:
        self._endpoint = endpoint
        # As it was given: normalising its escapes would spoil a signed URL.
        self._url = yarl.URL(endpoint.url, encoded=True)
        self._database = database
        self._attempts = attempts
        self._holder = secrets.token_hex(8)
        self._threads = ThreadPoolExecutor(max_workers=3)
        # What the store holds, and how far this turn has come since.
        self._saved = self._reached = webhooks.Progress(endpoint.name, 0)

    async def run(self) -> None:
        for result in ("delivered", "failed"):
            self._attempts(self._endpoint.name, result)
        async with aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=_REPLY_SECONDS),
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"user-agent": "riskline"},
        ) as self._session:
            await asyncio.gather(
                _repeat(self._take_turn, _POLL_SECONDS), _repeat(self._mark_served, _MARK_SECONDS)
            )

    async def _take_turn(self) -> None:
        self._saved = self._reached = await self._progress()
        if self._saved.gone_digest == self._endpoint.url_digest:
            await asyncio.sleep(_CLOSED_POLL_SECONDS)
            return
        if (closed := (self._saved.free_time - ids.now()) / SECOND) > 0:
            # Not for all of it, since a resend or the end of another's turn opens the row early.
            await asyncio.sleep(min(closed, _CLOSED_POLL_SECONDS))
            return
        if not await self._ask(events.after, self._saved.position, 1):
            return
        if not await self._save(self._holder, _LEASE_SECONDS) or self._lease_left() <= 0:
            return
        sending = asyncio.create_task(self._send_backlog())
        try:
            while not (await asyncio.wait([sending], timeout=_SAVE_SECONDS))[0]:
                # Sending must end before the lease does, even if the store hangs.
                async with asyncio.timeout(self._lease_left()):
                    if not await self._save(self._holder, _LEASE_SECONDS):
                        return
            failure = sending.result()
        except asyncio.CancelledError:
            # On a clean stop, another process can go on at once and repeat at most one event.
            sending.cancel()
            with suppress(UnavailableError, TimeoutError):
                await asyncio.wait_for(self._save("", 0), _SAVE_SECONDS)
            raise
        finally:
            sending.cancel()
        await self._end_turn(failure)

    async def _end_turn(self, failure: _Failure | None) -> None:
        if failure is None:
            await self._save("", 0)
            return
        failures = self._reached.failures + 1
        self._reached = self._reached._replace(failures=failures, last_failure=failure.cause)
        fields: dict[str, object] = {"endpoint": self._endpoint.name, "cause": failure.cause}
        if failure.is_gone:
            pause = 0.0
            self._reached = self._reached._replace(gone_digest=self._endpoint.url_digest)
            message = "A webhook is gone, and its events are kept until riskline webhooks resume"
            _log.error(message, extra={"fields": fields})
        else:
            pause = pauses.seconds(failures, failure.retry_after)
            fields["retry_seconds"] = round(pause, 1)
            _log.warning("A webhook was not delivered", extra={"fields": fields})
        await self._save("", pause)

    async def _send_backlog(self) -> _Failure | None:
        """Stops at the first failure."""
        while found := await self._ask(events.after, self._reached.position, _EVENTS_AT_ONCE):
            # No release leaves that a failover could take back.
            await self._ask(Database.confirm)
            for event in found:
                if event.kind in messages.TYPES:
                    failure = await self._post(event)
                    self._attempts(self._endpoint.name, "failed" if failure else "delivered").inc()
                    if failure:
                        return failure
                self._reached = webhooks.Progress(self._reached.id, event.id)
        return None

    async def _post(self, event: Event) -> _Failure | None:
        """It words each cause itself, since the library's messages would quote the URL."""
        content = await self._ask(messages.body, event)
        signed = messages.headers(cursors.of(event), content, self._endpoint.keys, int(time.time()))
        try:
            async with self._session.post(
                self._url, data=content, headers=signed, allow_redirects=False
            ) as reply:
                # A connection is used again only if its reply has arrived whole.
                with suppress(aiohttp.ClientError, TimeoutError):
                    await reply.content.readany()
                if 200 <= reply.status < 300:
                    return None
                return _Failure(
                    f"status {reply.status}",
                    retry_after=reply.headers.get("retry-after", ""),
                    is_gone=reply.status == HTTPStatus.GONE,
                )
        except TimeoutError:
            return _Failure(f"no reply in {_REPLY_SECONDS} s")
        except aiohttp.ClientSSLError:
            return _Failure("TLS failed; check its certificate")
        except aiohttp.ClientConnectorDNSError:
            return _Failure("its name does not resolve")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            number = getattr(error, "errno", None)
            return _Failure(os.strerror(number).lower() if number else type(error).__name__)

    async def _save(self, holder: str, seconds: float) -> bool:
        wanted = self._reached._replace(holder=holder, free_time=ids.now() + int(seconds * SECOND))
        if saved := await self._ask(webhooks.replace, self._saved, wanted):
            self._saved = wanted
        return saved

    def _lease_left(self) -> float:
        """Less one wait between saves, and as much again for clocks that differ."""
        return (self._saved.free_time - ids.now()) / SECOND - 2 * _SAVE_SECONDS

    async def _mark_served(self) -> None:
        await self._ask(webhooks.mark_served, (await self._progress()).id)

    async def _progress(self) -> webhooks.Progress:
        name, digest = self._endpoint.name, self._endpoint.url_digest
        while not (known := await self._ask(webhooks.find, name, digest)):
            # It was forgotten while this process could not mark it.
            await self._ask(webhooks.enrol, {name: digest})
        return known.progress

    async def _ask(self, query: Callable[..., _Result], *arguments: Any) -> _Result:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, query, self._database, *arguments)


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await chore()
        except (UnavailableError, TimeoutError):
            # The store reports its own failures.
            await asyncio.sleep(_SAVE_SECONDS)
        except Exception:
            _log.exception("Webhook delivery failed unexpectedly, and will be tried again")
            await asyncio.sleep(_LEASE_SECONDS)
        await asyncio.sleep(seconds)
