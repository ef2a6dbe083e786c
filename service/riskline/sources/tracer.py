"""Makes the traces that decisions on one chain wait for."""

import asyncio
import logging
from functools import partial

from riskline.domain.cases import SECOND
from riskline.domain.coverage import Point
from riskline.domain.errors import NotFoundError
from riskline.domain.transfers import Source, Transfer
from riskline.ledger import departures
from riskline.ledger.ledger import Ledger
from riskline.sources.explorer import Explorer
from riskline.sources.histories import Histories
from riskline.sources.trace import Tell, Trace
from riskline.sources.turns import Work, reading, unsynced, work_off
from riskline.sources.wire import SourceError
from riskline.store.backends.database import Connection
from riskline.store.log import events
from riskline.store.sources import traces
from riskline.store.sources.traces import Job

_log = logging.getLogger(__name__)

_AT_ONCE = 4
# Between looks at a block that is not final yet, and so how long one look serves every job.
FINALITY_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 60


class NotFinalError(Exception):
    """Says what a deposit waits for."""


class Tracer:
    def __init__(self, explorer: Explorer, ledger: Ledger) -> None:
        self._explorer, self._ledger, self._database = explorer, ledger, ledger.database
        self._chain, self._histories = explorer.wire.endpoint.chain, Histories(explorer, ledger)
        self._last_final: tuple[float, Point] | None = None
        self._asking_for_final = asyncio.Lock()

    async def run(self) -> None:
        async def due() -> dict[str, Work]:
            read = partial(traces.due, chain=self._chain, limit=2 * _AT_ONCE)
            found = await reading(self._database, read)
            return {job.key: partial(self._attend, job, failures) for job, failures in found}

        await work_off(due, _AT_ONCE)

    async def make(self, job: Job, tell: Tell) -> None:
        """Stores what it found, or raises why it cannot yet."""
        final = await self._final()
        deposit = job.deposit and await self._on_the_chain(job.deposit, final)
        if job.deposit and not deposit:
            await unsynced(self._database, partial(traces.drop, job=job))
            return
        trace = Trace(self._explorer, self._histories, self._ledger, final, tell)
        coverage = await trace.run(job._replace(deposit=deposit))
        await unsynced(self._database, partial(traces.finish, job=job, coverage=coverage))

    async def _attend(self, job: Job, failures: int) -> None:
        async def put_off(waits_for: str, seconds: float = 0, failed: int = failures) -> None:
            pause = round(seconds * SECOND)
            await unsynced(
                self._database, lambda c: traces.put_off(c, job, waits_for, pause, failed)
            )

        pause = min(2 ** min(failures, 10) / 2, _LONGEST_PAUSE_SECONDS)
        try:
            await self.make(job, put_off)
        except NotFinalError as waiting:
            await put_off(str(waiting), FINALITY_SECONDS, 0)
        except NotFoundError as error:
            await put_off(f"its transaction: {error}", _LONGEST_PAUSE_SECONDS / 4, 0)
        except SourceError as error:
            _log.warning("A history was not fetched", extra={"fields": {"cause": str(error)}})
            await put_off(f"an explorer that works: {error}", pause, failures + 1)
        except Exception:
            # One job's fault must not stop the others.
            _log.exception("A trace failed unexpectedly, and will be tried again")
            await put_off("a trace that failed; the log has the cause", pause, failures + 1)

    async def _final(self) -> Point:
        async with self._asking_for_final:
            now = asyncio.get_running_loop().time()
            if not self._last_final or now - self._last_final[0] > FINALITY_SECONDS / 2:
                self._last_final = now, await self._explorer.final()
            return self._last_final[1]

    async def _on_the_chain(self, deposit: Transfer, final: Point) -> Transfer | None:
        """The deposit as the explorer has it in a final block. None if it is not where it was."""
        if deposit.source > Source.TABLE and deposit.block is not None and deposit.block_hash:
            _require_final(deposit, final)
            if await self._explorer.block_hash(deposit.block) in ("", deposit.block_hash):
                return deposit
            if self._chain in self._ledger.reach.followed:
                raise self._explorer.wire.error(f"and its node differ on block {deposit.block}")
            await self._follow_reorganisation(deposit)
            return None
        found = await self._explorer.transaction(deposit.hash)
        paid = [own for own in found if own.identity == deposit.identity]
        if not paid:
            raise NotFoundError(f"{deposit.hash} has no such payment from {deposit.sender}")
        _require_final(paid[0], final)
        await self._histories.record(found)
        return paid[0]

    async def _follow_reorganisation(self, deposit: Transfer) -> None:
        try:
            found = await self._explorer.transaction(deposit.hash)
        except NotFoundError:
            found = []

        def write(connection: Connection) -> None:
            assert deposit.block is not None
            event = departures.mark_block(
                connection, self._chain, deposit.block, deposit.block_hash, withdrawn=True
            )
            self._ledger.record_within(connection, found)
            events.append(connection, event)
            departures.announce(connection, self._chain)

        await self._database.changing(self._ledger.under_lock, write)


def _require_final(deposit: Transfer, final: Point) -> None:
    if not final.has_reached(deposit):
        raise NotFinalError(
            f"block {deposit.block} to be final; the last that is, is {final.block}"
        )
