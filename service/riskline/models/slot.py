"""One model name as this process serves it: its live version, and what watches that."""

from collections.abc import Sequence

import numpy as np

from riskline.domain.arrays import Float32s
from riskline.domain.decisions import Score
from riskline.models.graph_model import GraphModel
from riskline.models.opener import AnyModel
from riskline.models.shadow import Rescore, Shadow
from riskline.telemetry.drift import Drift, Window
from riskline.telemetry.metrics import Metrics

# Calls that waited this long for the engine mean that it has no time to spare.
_CONGESTED_SECONDS = 0.01


class Slot:
    """Every version of a name has the same schema, so a swap never upsets a call in progress."""

    def __init__(self, model: AnyModel, metrics: Metrics) -> None:
        self.name, self.schema = model.name, model.schema
        self.is_graph = isinstance(model, GraphModel)
        self.shadow: Shadow | None = None
        self._metrics = metrics
        self.swap(model)

    def swap(self, model: AnyModel) -> None:
        reference = model.bundle.reference
        self._windows = [Window(reference, online=online) for online in (False, True)]
        self.live = model
        version = model.bundle.version
        self._metrics.serving(
            self.name, version, model.runtime, model.device, reference.review_rate
        )

    def observe(
        self,
        model: AnyModel,
        features: Float32s,
        scores: Sequence[Score],
        rescore: Rescore,
        *,
        waited: float,
        online: bool = False,
    ) -> None:
        self._windows[online].add(features, scores)
        shadow = self.shadow
        if shadow and shadow.live_version == model.bundle.version:
            shadow.offer(scores, rescore, congested=waited > _CONGESTED_SECONDS)

    def report_drift(self) -> None:
        measured = filter(None, (window.drift() for window in self._windows))
        none = Drift(np.zeros(len(self.schema.names)), 0, 0)
        worst = Drift(*(np.max(values, axis=0) for values in zip(none, *measured, strict=True)))
        self._metrics.drifted(self.name, self.schema.names, worst)
