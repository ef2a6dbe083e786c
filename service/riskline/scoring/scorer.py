"""Sends each call to the batcher for its model and its kind."""

import asyncio
import logging
import os
import signal
from collections.abc import Sequence

from riskline.domain.batches import Call, Decisions
from riskline.domain.cases import ReviewPolicy
from riskline.domain.errors import UnavailableError
from riskline.engines.base import EngineLostError
from riskline.graphs import online
from riskline.models.slot import Slot
from riskline.scoring import batch
from riskline.scoring.batch import Gather
from riskline.scoring.batcher import Batcher
from riskline.scoring.pipeline import Answers, Pipeline
from riskline.store.backends.database import Database, stuck
from riskline.telemetry.metrics import Metrics

_log = logging.getLogger(__name__)

# A call with more rows has a thread of its own kind, so that small calls never wait behind it.
_ROWS_PER_BATCH = 1024


class Scorer:
    def __init__(
        self, slots: Sequence[Slot], database: Database, metrics: Metrics, review: ReviewPolicy
    ) -> None:
        self._slots = {slot.name: slot for slot in slots}
        self._parts = database, metrics, review
        self._batchers: dict[tuple[str, Gather, bool], Batcher[Call, Decisions]] = {}
        # Set when an engine can no longer run, which only a new process mends.
        self.engine_lost = False

    def score(self, call: Call) -> asyncio.Future[Decisions]:
        """The future is done once the decisions are synced to disk."""
        if self._parts[0].is_stuck:
            raise stuck()
        gather: Gather = batch.of_transfers if call.screened else batch.of_rows
        if self._slots[call.model].is_graph:
            gather = batch.of_cones if call.edges is None else batch.of_whole_graph
        key = call.model, gather, gather is batch.of_rows and len(call) > _ROWS_PER_BATCH
        if key not in self._batchers:
            self._batchers[key] = self._new_batcher(*key)
        return self._batchers[key].submit(call)

    def fail_waiting(self) -> None:
        """Callers of a stuck store are told so. Their retries find whatever it commits later."""
        for batcher in self._batchers.values():
            batcher.fail_all(stuck)

    async def close(self) -> None:
        for batcher in self._batchers.values():
            await batcher.close()

    def _new_batcher(self, model: str, gather: Gather, large: bool) -> Batcher[Call, Decisions]:
        pipeline = Pipeline(self._slots[model], gather, *self._parts)

        def process(calls: list[Call]) -> Answers:
            try:
                return pipeline.run(calls)
            except EngineLostError as error:
                _log.critical("The engine cannot run any more, so this process stops: %s", error)
                self.engine_lost = True
                os.kill(os.getpid(), signal.SIGTERM)
                raise UnavailableError(
                    "the engine failed; retry with the same request_id"
                ) from error

        most_rows = online.ROWS_PER_BATCH if gather is batch.of_cones else _ROWS_PER_BATCH
        # With a second thread, one batch's sweep overlaps with another's commit.
        return Batcher(process, most_rows, 2 if gather is batch.of_rows and not large else 1)
