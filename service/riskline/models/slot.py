"""One model name as this process serves it: its live version, and what watches that."""

import numpy as np

from riskline.domain.batches import Codes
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
        self.is_graph = model.hops is not None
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

    def observe(self, rows: Rows, scores: Scores, model_codes: Codes, *, waited: float) -> None:
        """Takes rows whose decisions are committed, so that a retry counts once."""
        self._windows[rows.cones is not None].add(rows.features, scores.estimate)
        shadow = self.shadow
        if shadow and shadow.live_version == scores.provenance.model_version:
            shadow.offer(rows, model_codes, congested=waited > _CONGESTED_SECONDS)

    def report_drift(self) -> None:
        measured = filter(None, (window.drift() for window in self._windows))
        none = Drift(np.zeros(len(self.schema.names)), 0, 0)
        worst = Drift(*(np.max(values, axis=0) for values in zip(none, *measured, strict=True)))
        self._metrics.drifted(self.name, self.schema.names, worst)
