"""The features that pushed a score most."""

import numpy as np

from riskline.bundle.folder import Bundle
from riskline.domain.arrays import Float32s
from riskline.domain.decisions import Reason
from riskline.engines.base import Engine

REASONS_PER_DECISION = 5


class Explainer:
    def __init__(self, bundle: Bundle, engine: Engine) -> None:
        self._engine = engine
        self._names = bundle.manifest.inputs.names
        quantiles = np.array(bundle.reference.feature_quantiles)
        tenth = (quantiles.shape[1] - 1) // 10
        self._typical = quantiles[:, [tenth, -1 - tenth]].tolist()

    def explain(
        self, features: Float32s, context: Float32s | None = None
    ) -> list[tuple[Reason, ...]]:
        """A graph's nodes come with the `context` that their sweep gave."""
        inputs = features if context is None else np.hstack([features, context])
        contributions = self._engine.run(inputs)
        strongest = np.argsort(-np.abs(contributions), kind="stable")[:, :REASONS_PER_DECISION]
        pushes = np.take_along_axis(contributions, strongest, axis=1)
        values = np.take_along_axis(features, strongest, axis=1)
        return [
            tuple(
                Reason(self._names[column], push, value, *self._typical[column])
                for column, push, value in zip(*row, strict=True)
                if push != 0
            )
            for row in zip(strongest.tolist(), pushes.tolist(), values.tolist(), strict=True)
        ]
