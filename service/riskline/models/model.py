"""A bundle made ready to sweep: what table and graph models have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from riskline.bundle.folder import Bundle
from riskline.domain.arrays import Bools, Float32s, Float64s, Indices
from riskline.domain.decisions import Provenance, Reason, Thresholds
from riskline.domain.features import FeatureSet
from riskline.engines.base import Engine, Runtime
from riskline.engines.uncertainty import Estimate, probabilities, summarise
from riskline.graphs.cones import Cone
from riskline.routing import model_rules

REASONS_PER_DECISION = 5

# The features that pushed a score most, and the probability at each eps.
Explanation = tuple[tuple[Reason, ...], tuple[float, ...]]


class Rows(NamedTuple):
    """What one sweep takes. A graph model needs edges or cones."""

    features: Float32s
    # For a whole graph: (paying, spending) row numbers.
    edges: Indices | None = None
    # For online scores: each row's own.
    cones: Sequence[Cone] | None = None

    def first(self, count: int) -> "Rows":
        """A whole graph cannot be cut."""
        if self.edges is not None:
            return self
        return Rows(self.features[:count], cones=self.cones and self.cones[:count])


class Scores(NamedTuple):
    """What a model says about rows, as columns."""

    provenance: Provenance
    estimate: Estimate
    percentile: Float64s
    out_of_range: Bools
    explain: Callable[[Indices], list[Explanation]]

    @property
    def numbers(self) -> Float64s:
        """(rows, 4), in the order of a `Score`'s fields."""
        return np.array([*self.estimate, self.percentile]).T


class Scale(NamedTuple):
    """How one mode of a model is read: its thresholds, and its validation rows' MI."""

    provenance: Provenance
    validation_mi: Float64s


class Model(ABC):
    # How far back a row's ancestors affect it. None where rows are independent.
    hops: int | None = None
    online_thresholds: Thresholds | None = None

    def __init__(
        self, bundle: Bundle, runtime: Runtime, reasons: Engine, thresholds: Thresholds | None
    ) -> None:
        self.bundle, reference = bundle, bundle.reference
        self.name = bundle.manifest.name
        self.schema = bundle.manifest.inputs
        # None for a model that the ledger cannot feed.
        self.feature_set = None if bundle.manifest.graph else FeatureSet.holding(self.schema.names)
        self.thresholds = thresholds or bundle.manifest.thresholds
        self.runtime, self.device, self._reasons = runtime, reasons.device, reasons
        self._scale = self._scale_of(self.thresholds, reference.mutual_information_quantiles)
        self._lowest = np.array(reference.lowest_in_range)
        self._highest = np.array(reference.highest_in_range)
        quantiles = np.array(reference.feature_quantiles)
        tenth = (quantiles.shape[1] - 1) // 10
        self._typical = quantiles[:, [tenth, -1 - tenth]].tolist()

    @abstractmethod
    def sweep(self, rows: Rows) -> Scores: ...

    @abstractmethod
    def warm_up(self) -> None:
        """Pays for allocation and kernel selection before a caller has to."""

    def _scale_of(self, thresholds: Thresholds, validation_mi: list[float]) -> Scale:
        return Scale(
            Provenance(self.name, self.bundle.version, thresholds), np.array(validation_mi)
        )

    def _scores(
        self, scale: Scale, features: Float32s, margins: Float32s, context: Float32s | None = None
    ) -> Scores:
        """A graph's nodes come with the `context` that their sweep gave."""

        def explain(rows: Indices) -> list[Explanation]:
            chosen = features[rows]
            inputs = chosen if context is None else np.hstack([chosen, context[rows]])
            sweeps = map(tuple, probabilities(margins[rows]).tolist())
            return list(
                zip(self._strongest(chosen, self._reasons.run(inputs)), sweeps, strict=True)
            )

        estimate = summarise(margins)
        below = scale.validation_mi.searchsorted(estimate.mutual_information)
        far = model_rules.out_of_range(features, self._lowest, self._highest)
        percentile = 100 * below / len(scale.validation_mi)
        return Scores(scale.provenance, estimate, percentile, far, explain)

    def _strongest(self, features: Float32s, contributions: Float32s) -> list[tuple[Reason, ...]]:
        columns = np.argsort(-np.abs(contributions), kind="stable")[:, :REASONS_PER_DECISION]
        cells = np.arange(len(columns))[:, None], columns
        names, typical = self.schema.names, self._typical
        return [
            tuple(
                [
                    Reason(names[column], push, value, *typical[column])
                    for column, push, value in zip(*row, strict=True)
                    if push != 0
                ]
            )
            for row in zip(
                columns.tolist(),
                contributions[cells].tolist(),
                features[cells].tolist(),
                strict=True,
            )
        ]
