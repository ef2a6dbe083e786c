"""Turns a batch of calls into entries for the log. This runs on a model's worker thread."""

import random
import time
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from riskline.domain import ids, limits
from riskline.domain.arrays import Bools, Float32s
from riskline.domain.cases import ReviewPolicy
from riskline.domain.decisions import GraphMode, Lineage, Score, ScoreRequest
from riskline.domain.errors import InvalidInputError
from riskline.graphs import online
from riskline.models.graph_model import GraphModel
from riskline.models.model import Model
from riskline.models.shadow import ROWS_AT_ONCE
from riskline.models.slot import Slot
from riskline.store.backends.database import Database
from riskline.store.log.decision_log import Entry
from riskline.telemetry.metrics import Metrics

# Upper bounds on encoded sizes, without the callers' own text.
_DECISION_BYTES, _REASON_BYTES, _ID_BYTES = 290, 44, 38


class Call(NamedTuple):
    request: ScoreRequest
    arrived: float


class Sweeper:
    def __init__(
        self, slot: Slot, database: Database, metrics: Metrics, policy: ReviewPolicy
    ) -> None:
        self._slot, self._database, self._metrics = slot, database, metrics
        self._audit_share, self._case_routes = policy.audit_share, policy.case_routes

    def rows(self, calls: Sequence[Call]) -> list[Entry | Exception]:
        model, batch = cast(Model, self._slot.live), _Batch(calls, self._audit_share)
        features = batch.features
        scores = model.score(features, explain=batch.explain, explain_routes=self._case_routes)
        batch.finish(self._metrics, model.name)
        self._slot.observe(
            model,
            features,
            scores,
            lambda shadow: cast(Model, shadow).score(features[:ROWS_AT_ONCE]),
            waited=batch.waited,
        )
        return [
            _sendable(Entry(call.request, ids.stamp(), found, model.provenance, drawn))
            for call, found, drawn in zip(calls, batch.split(scores), batch.drawn, strict=True)
        ]

    def whole_graphs(self, calls: Sequence[Call]) -> list[Entry | Exception]:
        return [self._whole_graph(call) for call in calls]

    def online(self, calls: Sequence[Call]) -> list[Entry | Exception]:
        """Sweeps the first calls, at least one. The others must wait until these are committed."""
        model, started = cast(GraphModel, self._slot.live), time.perf_counter()
        with self._database.read() as connection:
            built = list(
                online.leading_cones(
                    connection, model.bundle.manifest, (call.request for call in calls)
                )
            )
        calls = calls[: len(built)]
        batch = _Batch(calls, self._audit_share, started)
        cones = [cone for of_call in built for cone in of_call.cones]
        scores = model.score_cones(cones, explain=batch.explain, explain_routes=self._case_routes)
        batch.finish(self._metrics, model.name)
        self._slot.observe(
            model,
            batch.features,
            scores,
            lambda shadow: cast(GraphModel, shadow).score_cones(cones[:ROWS_AT_ONCE]),
            waited=batch.waited,
            online=True,
        )
        return [
            _sendable(Entry(call.request, stamp, found, model.online_provenance, drawn, lineages))
            for call, found, drawn, (stamp, _, lineages) in zip(
                calls, batch.split(scores), batch.drawn, built, strict=True
            )
        ]

    def _whole_graph(self, call: Call) -> Entry | Exception:
        model, batch = cast(GraphModel, self._slot.live), _Batch([call], self._audit_share)
        features, edges = batch.features, call.request.edges
        assert edges is not None
        scores = model.score_graph(
            features, edges, explain=batch.explain, explain_routes=self._case_routes
        )
        batch.finish(self._metrics, model.name)
        self._slot.observe(
            model,
            features,
            scores,
            lambda shadow: cast(GraphModel, shadow).score_graph(features, edges),
            waited=batch.waited,
        )
        lineages = [Lineage(GraphMode.WHOLE)] * len(scores)
        entry = Entry(call.request, ids.stamp(), scores, model.provenance, batch.drawn[0], lineages)
        return _sendable(entry)


class _Batch:
    def __init__(self, calls: Sequence[Call], audit_share: float, started: float = 0) -> None:
        self._started = started or time.perf_counter()
        self._waits = [self._started - call.arrived for call in calls]
        self.waited = self._waits[0]
        self._sizes = [len(call.request.transactions) for call in calls]
        self.features: Float32s = np.concatenate([call.request.features for call in calls])
        # Drawn before the score is known, and explained, since every case has its reasons.
        self.drawn = [
            {row for row in range(size) if random.random() < audit_share} if audit_share else set()
            for size in self._sizes
        ]
        self.explain: Bools | bool = False
        if any(self.drawn) or any(call.request.explain for call in calls):
            self.explain = np.array(
                [
                    call.request.explain or row in drawn
                    for call, size, drawn in zip(calls, self._sizes, self.drawn, strict=True)
                    for row in range(size)
                ]
            )

    def finish(self, metrics: Metrics, model: str) -> None:
        metrics.swept(model, len(self.features), self._waits, time.perf_counter() - self._started)

    def split(self, scores: list[Score]) -> list[list[Score]]:
        remaining = iter(scores)
        return [list(islice(remaining, size)) for size in self._sizes]


def _sendable(entry: Entry) -> Entry | Exception:
    """Refuses a reply that could not be sent, while its decisions are not yet stored."""
    texts = [item.id + item.subject_id for item in entry.request.transactions]
    size = (_DECISION_BYTES + len(entry.provenance.model)) * len(texts)
    for score in entry.scores:
        if score.sweep:
            size += 8 * len(score.sweep) + _REASON_BYTES * len(score.reasons)
            texts += [reason.feature for reason in score.reasons]
    for lineage in entry.lineages or ():
        size += _ID_BYTES * len(lineage.cited_decision_ids) + 3 * len(lineage.unknown_parent_ids)
        texts += lineage.unknown_parent_ids
    if size + len("".join(texts).encode()) <= limits.MESSAGE_BYTES:
        return entry
    return InvalidInputError(
        f"the reply would pass the limit of {limits.MESSAGE_BYTES >> 20} MiB; "
        "send fewer transactions or shorter ids, or leave explain off"
    )
