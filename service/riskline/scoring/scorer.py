"""The request path."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from riskline.domain.cases import ReviewPolicy
from riskline.domain.decisions import Decision, ScoreRequest
from riskline.domain.errors import UnavailableError
from riskline.graphs.online import ROWS_PER_BATCH
from riskline.models.slot import Slot
from riskline.scoring.batcher import Batcher, each_alone_on_failure
from riskline.scoring.sweeps import Call, Sweeper
from riskline.store.backends.database import Database
from riskline.store.log.decision_log import Entry, Receipt, record
from riskline.telemetry.metrics import Metrics

# A smaller batch is committed on the engine's thread: a handover would cost more than it saves.
_ROWS_WORTH_OVERLAPPING = 100


class Scorer:
    def __init__(
        self, slots: Sequence[Slot], database: Database, metrics: Metrics, policy: ReviewPolicy
    ) -> None:
        self._database, self._metrics, self._policy = database, metrics, policy
        self._engines: dict[str, Batcher[Call, Entry | Receipt]] = {}
        self._online: dict[str, Batcher[Call, Receipt]] = {}
        for slot in slots:
            sweeper = Sweeper(slot, database, metrics, policy)
            sweep = sweeper.whole_graphs if slot.is_graph else sweeper.rows
            self._engines[slot.name] = Batcher(partial(self._sweep, sweep))
            if slot.is_graph:
                process = partial(self._score_and_commit, sweeper)
                self._online[slot.name] = Batcher(process, ROWS_PER_BATCH)
        # A batcher of its own: calls share a commit, and the next sweep overlaps with it.
        self._log = Batcher(self._commit)

    async def score(self, slot: Slot, request: ScoreRequest) -> list[Decision]:
        call, rows = Call(request, time.perf_counter()), len(request.transactions)
        if slot.is_graph and request.edges is None:
            return (await self._online[slot.name].submit(call, rows)).decisions
        outcome = await self._engines[slot.name].submit(call, rows)
        if isinstance(outcome, Receipt):
            return outcome.decisions
        swept = time.perf_counter()
        receipt: Receipt = await self._log.submit(outcome, rows)
        self._metrics.store_seconds.observe(time.perf_counter() - swept)
        return receipt.decisions

    async def close(self) -> None:
        for engine in self._engines.values():
            await engine.close()
        for online in self._online.values():
            await online.close()
        await self._log.close()

    def _sweep(
        self, sweep: Callable[[list[Call]], list[Entry | Exception]], calls: list[Call]
    ) -> Sequence[Entry | Receipt | Exception]:
        swept = sweep(calls)
        small = sum(len(call.request.transactions) for call in calls) < _ROWS_WORTH_OVERLAPPING
        return self._commit_now(swept) if small else swept

    def _score_and_commit(self, sweeper: Sweeper, calls: list[Call]) -> list[Receipt | Exception]:
        """Online calls commit before the next are scored, so a child always finds its parent."""
        results: list[Receipt | Exception] = []
        while waiting := calls[len(results) :]:
            results += self._commit_now(_sweep_leading(sweeper, waiting))
        return results

    def _commit_now(self, swept: Sequence[Entry | Exception]) -> list[Receipt | Exception]:
        entries = [entry for entry in swept if isinstance(entry, Entry)]
        started = time.perf_counter()
        receipts = iter(each_alone_on_failure(self._commit, entries) if entries else ())
        seconds = time.perf_counter() - started
        for _ in entries:
            self._metrics.store_seconds.observe(seconds)
        return [next(receipts) if isinstance(item, Entry) else item for item in swept]

    def _commit(self, entries: list[Entry]) -> list[Receipt | Exception]:
        receipts = record(self._database, entries, self._policy)
        self._metrics.decided(
            r.decisions for r in receipts if isinstance(r, Receipt) and not r.repeated
        )
        return receipts


def _sweep_leading(sweeper: Sweeper, calls: list[Call]) -> Sequence[Entry | Exception]:
    try:
        return sweeper.online(calls)
    except UnavailableError as error:
        return [UnavailableError(*error.args) for _ in calls]
    except Exception as error:
        # Any of the calls may be at fault, and the others must still be scored in order.
        return [error] if len(calls) == 1 else _sweep_leading(sweeper, calls[: len(calls) // 2])
