"""The request path, for one batch on a worker thread."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from riskline.domain.batches import CAUSE_CODE, Call, Codes, Decisions
from riskline.domain.decisions import Cause
from riskline.domain.features import FeatureSet
from riskline.ledger.ledger import Ledger
from riskline.models import judging
from riskline.models.model import Model, Scores
from riskline.models.slot import Slot
from riskline.routing import rulings, windows, withdrawals
from riskline.routing.router import InForce, Router, Routes, route
from riskline.scoring import deposits
from riskline.scoring.batch import Batch, Gather
from riskline.scoring.deposits import NotYet
from riskline.scoring.log import Log
from riskline.store.ledger import policies
from riskline.store.log.writing import Entry
from riskline.telemetry.metrics import Metrics

_COUNTED_CAUSES = (Cause.EXPOSURE, Cause.THIN_HISTORY, Cause.WAITING)

# None is for a call that must wait for the others, and is run next.
Answers = list[Decisions | NotYet | Exception | None]


class _Decided(NamedTuple):
    batch: Batch
    scores: Scores
    model_codes: Codes
    routes: Routes
    entries: list[Entry]


class Pipeline:
    def __init__(self, slot: Slot, ledger: Ledger, log: Log, metrics: Metrics) -> None:
        self._slot, self._ledger, self._log, self._metrics = slot, ledger, log, metrics
        self._database, self._router = ledger.database, Router()

    def score(self, gather: Gather, calls: list[Call]) -> Answers:
        """For calls that bring their features."""
        model, started = self._slot.live, time.perf_counter()
        with self._database.read() as connection:
            answers, new = self._log.repeats_among(connection, calls)
            if not new:
                return _in_order(calls, answers)
            batch = gather(connection, model, new)
            in_force = self._router.in_force(connection, batch, policies.versions(connection))
        decided = self._sweep_and_route(model, batch, in_force)
        return _in_order(calls, answers | self._commit(decided, started))

    def screen(self, calls: list[Call]) -> Answers:
        """For transfers and addresses. Only recording holds the ledger's lock."""
        model, started = self._slot.live, time.perf_counter()
        with self._database.read() as connection:
            answers, new = self._log.repeats_among(connection, calls)
            valuer = self._ledger.valuer(connection)
        questions = [question for call in new for question in call.questions]
        viewpoints = self._ledger.record_and_place(questions, valuer)
        with self._database.read() as connection:
            versions = policies.versions(connection)
            policy = self._router.policy_at(connection, versions.policy)
            for_rules = deposits.totals_for_rules(model, policy)
            sets = [model.feature_set or FeatureSet.TOTALS] + [FeatureSet.TOTALS] * bool(for_rules)
            known = self._ledger.answer(connection, questions, viewpoints, sets)
            batch, not_yet = deposits.batch_of_ready(model, new, known, for_rules)
            withdrawals.mark(connection, batch)
            rulings.mark(connection, batch)
            in_force = self._router.in_force(connection, batch, versions)
        self._ledger.keep(known.summaries)
        self._ledger.ask_for(known.unasked)
        if batch.calls:
            made = self._commit(self._sweep_and_route(model, batch, in_force), started)
            self._ledger.record(deposits.cleared_withdrawals(made.values()))
            answers |= made
        self._metrics.batch_seconds.inc(time.perf_counter() - started)
        return _in_order(calls, answers | not_yet)

    def screen_alone(self, call: Call) -> Decisions | None:
        """Outside the batcher, with histories of any length. None while it must wait."""
        while True:
            [answer] = self.screen([call])
            if isinstance(answer, Exception):
                raise answer
            if isinstance(answer, Decisions):
                return answer
            if answer is not None and not answer.unread:
                return None
            while answer and any(map(self._ledger.summarise_step, answer.unread)):
                pass

    def _sweep_and_route(self, model: Model, batch: Batch, in_force: InForce) -> _Decided:
        scores, screenings = model.sweep(batch.rows), batch.screenings
        own = judging.by_score(scores, screenings)
        facts = batch.facts(model, scores, judging.with_thin_histories(model, own, screenings))
        windows.count(self._database, in_force.policy, facts)
        routes = route(in_force.policy, facts, in_force.listed)
        entries = batch.entries(scores, routes, in_force.versions, self._log.settings)
        return _Decided(batch, scores, own, routes, entries)

    def _commit(self, decided: _Decided, started: float) -> dict[int, Decisions]:
        """By each call's `id`. It is empty if another thread or replica answered one first."""
        swept = time.perf_counter()
        if not self._log.record(decided.entries, decided.batch.basis):
            return {}
        self._observe(decided, started, swept)
        return {id(entry.call): entry.made for entry in decided.entries}

    def _observe(self, decided: _Decided, started: float, swept: float) -> None:
        batch, scores, model_codes, routes, _ = decided
        metrics, name, now = self._metrics, self._slot.name, time.perf_counter()
        waits = [started - call.arrived for call in batch.calls]
        metrics.swept(name, len(model_codes), waits, swept - started)
        for call in batch.calls:
            call.stages = ("sweep", started, swept), ("commit", swept, now)
            metrics.store_seconds.observe(now - swept)
        probabilities = scores.estimate.probability.tolist()
        metrics.decided(name, routes.codes, probabilities, scores.percentile.tolist())
        self._slot.observe(batch.rows, batch.screenings, scores, model_codes, waited=waits[0])

        deciders = Counter(
            ("rule", grounds.rule) if grounds.rule else ("list", grounds.deciding_list)
            for grounds in routes.grounds.values()
            if grounds.rule or grounds.deciding_list
        )
        deciders.update(("alert", name) for own in routes.grounds.values() for name in own.alerts)
        if batch.calls[0].questions:
            codes = Counter(routes.codes).items()
            for cause in _COUNTED_CAUSES:
                deciders[cause.lower(), ""] = sum(n for c, n in codes if c & CAUSE_CODE[cause])
        for labels, count in deciders.items():
            metrics.routed(*labels).inc(count)


def _in_order(calls: list[Call], answers: Mapping[int, Decisions | NotYet | Exception]) -> Answers:
    return [answers.get(id(call)) for call in calls]
