"""The request path, for one batch on a worker thread."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from riskline.domain.batches import CAUSE_CODE, Call, Codes, Decisions
from riskline.domain.cases import ReviewPolicy
from riskline.domain.decisions import Cause
from riskline.ledger import screening
from riskline.models.model import Scores
from riskline.models.slot import Slot
from riskline.routing import model_rules, router
from riskline.routing.router import Routes
from riskline.scoring.batch import Batch, Gather
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import policies
from riskline.store.log import repeats, writing
from riskline.telemetry.metrics import Metrics

_Result = TypeVar("_Result")
_COUNTED_CAUSES = (Cause.EXPOSURE, Cause.THIN_HISTORY)

# None is for a call that must wait for the others.
Answers = list[Decisions | Exception | None]


class _Transaction(NamedTuple):
    """Stands in for the database, where the whole path must be one transaction."""

    connection: Connection

    @contextmanager
    def read(self) -> Iterator[Connection]:
        yield self.connection

    def write(self, work: Callable[[Connection], _Result]) -> _Result:
        return work(self.connection)


class _Done(NamedTuple):
    batch: Batch
    scores: Scores
    model_codes: Codes
    routes: Routes
    # By perf_counter: the start, and the end of the sweep.
    times: tuple[float, float]


class Pipeline:
    def __init__(
        self,
        slot: Slot,
        gather: Gather,
        database: Database,
        metrics: Metrics,
        review: ReviewPolicy,
        *,
        logs: bool = True,
    ) -> None:
        """Without `logs`, decisions are answered and not kept."""
        self._slot, self._gather, self._database = slot, gather, database
        self._metrics, self._review, self._logs = metrics, review, logs
        self._policies = router.Policies()

    def _decide(
        self, store: Database | _Transaction, calls: list[Call]
    ) -> tuple[Answers, _Done | None]:
        model, started = self._slot.live, time.perf_counter()
        with store.read() as connection:
            answers = repeats.answers(connection, calls)
            if not (new := _first_of_each_request(calls, answers)):
                return answers, None
            batch = self._gather(connection, model, new)
            versions = policies.versions(connection)
            policy = self._policies.at(connection, versions.policy)
            named = batch.transaction_ids, batch.subject_ids
            listed = router.listed_rows(connection, versions, *named, batch.details)

        scores = model.sweep(batch.rows)
        own = model_rules.decide(scores.estimate, scores.out_of_range, scores.provenance.thresholds)
        routes = router.route(policy, batch.facts(model, scores, own), listed)
        entries, swept = batch.entries(scores, routes, versions, self._review), time.perf_counter()
        if self._logs:
            store.write(lambda connection: writing.record(connection, entries, self._review))

        made = {id(entry.call): entry.made for entry in entries}
        answers = [made.get(id(call), answer) for call, answer in zip(calls, answers, strict=True)]
        return answers, _Done(batch, scores, own, routes, (started, swept))

    def run(self, calls: list[Call]) -> Answers:
        def with_the_ledger(connection: Connection) -> tuple[Answers, _Done | None]:
            screening.hold(connection)
            return self._decide(_Transaction(connection), calls)

        try:
            if calls[0].screened:
                answers, done = self._database.write(with_the_ledger)
            else:
                answers, done = self._decide(self._database, calls)
        except repeats.AnsweredMeanwhileError:
            return [None] * len(calls)
        if done:
            self._observe(*done)
        return answers

    def _observe(
        self, batch: Batch, scores: Scores, own: Codes, routes: Routes, times: tuple[float, float]
    ) -> None:
        metrics, name, (started, swept), now = (
            self._metrics,
            self._slot.name,
            times,
            time.perf_counter(),
        )
        waits = [started - call.arrived for call in batch.calls]
        metrics.swept(name, len(own), waits, swept - started)
        for call in batch.calls:
            call.stages = ("sweep", started, swept), ("commit", swept, now)
            metrics.store_seconds.observe(now - swept)
        probabilities = scores.estimate.probability.tolist()
        metrics.decided(name, routes.codes, probabilities, scores.percentile.tolist())
        self._slot.observe(batch.rows, scores, own, waited=waits[0])

        deciders = Counter(
            ("rule", grounds.rule) if grounds.rule else ("list", grounds.list_name)
            for grounds in routes.grounds.values()
            if grounds.rule or grounds.list_name
        )
        if batch.calls[0].screened:
            metrics.recorded.inc(batch.recorded)
            for cause in _COUNTED_CAUSES:
                deciders[cause.lower(), ""] = sum(bool(c & CAUSE_CODE[cause]) for c in routes.codes)
        for labels, count in deciders.items():
            metrics.routed(*labels).inc(count)


def _first_of_each_request(calls: list[Call], answers: Answers) -> list[Call]:
    """The new calls. One that shares its request id waits, and is then answered as a repeat."""
    new: dict[str | int, Call] = {}
    for call, answer in zip(calls, answers, strict=True):
        if answer is None:
            new.setdefault(call.request_id or id(call), call)
    return list(new.values())
