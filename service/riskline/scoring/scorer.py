"""Sends each call to the batcher for its model and its kind."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from riskline.domain.batches import Call, Decisions
from riskline.domain.cases import ReviewSettings
from riskline.domain.errors import UnavailableError
from riskline.engines.base import EngineLostError
from riskline.graphs import online
from riskline.ledger.ledger import Ledger
from riskline.ledger.viewpoint import Viewpoint
from riskline.models.slot import Slot
from riskline.scoring import batch
from riskline.scoring.batch import Gather
from riskline.scoring.batcher import Batcher
from riskline.scoring.deposits import NotYet
from riskline.scoring.log import Log
from riskline.scoring.pipeline import Answers, Pipeline
from riskline.store.backends.database import stuck
from riskline.telemetry.metrics import Metrics

_log = logging.getLogger(__name__)

# A call with more rows has a thread of its own kind, so that small calls never wait behind it.
_ROWS_PER_BATCH = 1024
# How long a call waits for exposure, or for a source, before it is answered as waiting.
_PATIENCE_SECONDS, _PATIENCE_WITH_EXPLORERS = 2.0, 5.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 0.5


class Scorer:
    def __init__(
        self, slots: Sequence[Slot], ledger: Ledger, metrics: Metrics, review: ReviewSettings
    ) -> None:
        self._slots, self._ledger = {slot.name: slot for slot in slots}, ledger
        log = Log(ledger.database, review)
        self._pipelines = {slot.name: Pipeline(slot, ledger, log, metrics) for slot in slots}
        # By model, how rows are gathered (None for the ledger), and whether calls are large.
        self._batchers: dict[
            tuple[str, Gather | None, bool], Batcher[Call, Decisions | NotYet]
        ] = {}
        # Long histories take turns on it a page at a time, so two calls never read one twice.
        self._summariser = ThreadPoolExecutor(1)
        self.patience_seconds = (
            _PATIENCE_WITH_EXPLORERS if ledger.reach.fetched else _PATIENCE_SECONDS
        )
        # Set when an engine can no longer run, which only a new process mends.
        self.engine_lost = False

    async def score(self, call: Call) -> Decisions:
        """Returns once the decisions are synced to disk."""
        patience = self.patience_seconds if call.patience is None else call.patience
        pause = _FIRST_PAUSE_SECONDS
        while isinstance(answer := await self._submit(call), NotYet):
            if answer.unread:
                await self._summarise(answer.unread)
            else:
                await asyncio.sleep(min(pause, patience))
                patience, pause = patience - pause, min(2 * pause, _LONGEST_PAUSE_SECONDS)
                call.may_wait = patience > 0
        return answer

    def decide_again(self, call: Call) -> Decisions | None:
        """On the caller's thread. None while it must wait, or if its model is not served here."""
        pipeline = self._pipelines.get(call.model)
        return pipeline.screen_alone(call) if pipeline else None

    def fail_waiting(self) -> None:
        """Callers of a stuck store are told so. Their retries find whatever it commits later."""
        for batcher in self._batchers.values():
            batcher.fail_all(stuck)

    async def close(self) -> None:
        for batcher in self._batchers.values():
            await batcher.close()
        await asyncio.to_thread(self._summariser.shutdown)

    def _submit(self, call: Call) -> asyncio.Future[Decisions | NotYet]:
        if self._ledger.database.is_stuck:
            raise stuck()
        gather: Gather | None = None if call.questions else batch.of_rows
        large = len(call) > _ROWS_PER_BATCH
        if self._slots[call.model].is_graph:
            gather, large = batch.of_cones if call.edges is None else batch.of_whole_graph, False
        if (key := (call.model, gather, large)) not in self._batchers:
            self._batchers[key] = self._new_batcher(*key)
        return self._batchers[key].submit(call)

    async def _summarise(self, unread: list[Viewpoint]) -> None:
        loop = asyncio.get_running_loop()
        for viewpoint in {own.account: own for own in sorted(unread, key=_time)}.values():
            step = partial(self._ledger.summarise_step, viewpoint)
            while (started := loop.time()) and await loop.run_in_executor(self._summariser, step):
                # Resting leaves the interpreter and the store to other calls.
                await asyncio.sleep((loop.time() - started) / 4)

    def _new_batcher(
        self, model: str, gather: Gather | None, large: bool
    ) -> Batcher[Call, Decisions | NotYet]:
        pipeline = self._pipelines[model]
        run = partial(pipeline.score, gather) if gather else pipeline.screen
        most_rows = online.ROWS_PER_BATCH if gather is batch.of_cones else _ROWS_PER_BATCH
        # With a second thread, one batch's sweep overlaps with another's commit.
        threads = 1 if large or self._slots[model].is_graph else 2
        return Batcher(partial(self._stop_if_lost, run), most_rows, threads)

    def _stop_if_lost(self, run: Callable[[list[Call]], Answers], calls: list[Call]) -> Answers:
        try:
            return run(calls)
        except EngineLostError as error:
            _log.critical("The engine cannot run any more, so this process stops: %s", error)
            self.engine_lost = True
            os.kill(os.getpid(), signal.SIGTERM)
            raise UnavailableError("the engine failed; retry with the same request_id") from error


def _time(viewpoint: Viewpoint) -> int:
    return viewpoint.time
