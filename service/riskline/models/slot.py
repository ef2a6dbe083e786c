"""One model name as this process serves it: its live version, and what watches that."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from riskline.domain.batches import Codes
from riskline.domain.decisions import Screening
from riskline.domain.transfers import Direction
from riskline.models.model import Model, Rows, Scores
from riskline.models.shadow import Shadow
from riskline.telemetry.drift import Drift, Window
from riskline.telemetry.metrics import Metrics

# Calls that waited this long for the engine mean that it has no time to spare.
_CONGESTED_SECONDS = 0.01


class Slot:
    """Every version of a name has the same schema, so a swap never upsets a call in progress."""

    def __init__(self, model: Model, metrics: Metrics) -> None:
        self.name, self.schema = model.name, model.schema
        self.is_graph, self.feature_set = model.hops is not None, model.feature_set
        self.shadow: Shadow | None = None
        self._metrics = metrics
        self.swap(model)

    def swap(self, model: Model) -> None:
        reference = model.bundle.reference
        self._windows = [Window(reference, online=online) for online in (False, True)]
        self.live = model
        version = model.bundle.version
        self._metrics.serving(
            self.name, version, model.runtime, model.device, reference.review_rate
        )
        manifest = model.bundle.manifest
        budgets = {chain: own.hold_share for chain, own in manifest.calibrations.items()}
        if manifest.hold_share:
            budgets[""] = manifest.hold_share
        self._metrics.hold_budgets(self.name, budgets)

    def observe(
        self,
        rows: Rows,
        screenings: Mapping[int, Screening],
        scores: Scores,
        model_codes: Codes,
        *,
        waited: float,
    ) -> None:
        """Takes rows whose decisions are committed, so that a retry counts once."""
        self._windows[rows.cones is not None].add(rows.features, scores.estimate)
        shadow = self.shadow
        if shadow and shadow.live_version == scores.provenance.model_version:
            shadow.offer(rows, screenings, model_codes, congested=waited > _CONGESTED_SECONDS)
        self._count_held(screenings, model_codes.tolist())

    def _count_held(self, screenings: Mapping[int, Screening], codes: list[int]) -> None:
        """Of the deposits that its score decided, which are those that a budget is for."""
        counts = Counter(
            (own.chain if own.calibrated else "", bool(codes[row]))
            for row, own in screenings.items()
            if own.transfer and own.direction is Direction.DEPOSIT
            if own.funded and not own.advisory
        )
        for (chain, held), count in counts.items():
            self._metrics.model_held(self.name, chain, count * held, count)

    def report_drift(self) -> None:
        measured = filter(None, (window.drift() for window in self._windows))
        none = Drift(np.zeros(len(self.schema.names)), 0, 0)
        worst = Drift(*(np.max(values, axis=0) for values in zip(none, *measured, strict=True)))
        self._metrics.drifted(self.name, self.schema.names, worst)
