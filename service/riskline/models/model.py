"""A bundle made ready to score."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from riskline.bundle.folder import Bundle
from riskline.domain.arrays import Bools, Float32s, Indices
from riskline.domain.decisions import Provenance, Reason, Route, Score, Thresholds
from riskline.domain.errors import InvalidInputError, quoted
from riskline.engines.base import CPU_TILE_ROWS, Device, Engine, Runtime
from riskline.engines.choice import open_engines
from riskline.engines.uncertainty import Estimate, probabilities, summarise
from riskline.models.reasons import Explainer
from riskline.routing import model_rules


class Router:
    """Turns a sweep's margins into scores, under one set of thresholds."""

    def __init__(self, bundle: Bundle, thresholds: Thresholds, validation_mi: list[float]) -> None:
        self.provenance = Provenance(bundle.manifest.name, bundle.version, thresholds)
        self._lowest = np.array(bundle.reference.lowest_in_range)
        self._highest = np.array(bundle.reference.highest_in_range)
        self._validation_mi = np.array(validation_mi)

    def assess(self, features: Float32s, margins: Float32s) -> tuple[Estimate, Indices]:
        estimate = summarise(margins)
        out_of_range = model_rules.out_of_range(features, self._lowest, self._highest)
        return estimate, model_rules.decide(estimate, out_of_range, self.provenance.thresholds)

    def scores(
        self,
        features: Float32s,
        margins: Float32s,
        reasons_for: Callable[[Indices], list[tuple[Reason, ...]]],
        explain: Bools | bool,
        explain_routes: frozenset[Route],
    ) -> list[Score]:
        estimate, outcomes = self.assess(features, margins)
        below = np.searchsorted(self._validation_mi, estimate.mutual_information)
        percentiles = 100 * below / len(self._validation_mi)
        codes = outcomes.tolist()
        reasons: list[tuple[Reason, ...]] = [()] * len(codes)
        sweeps: list[tuple[float, ...]] = [()] * len(codes)
        on_route = np.array([route in explain_routes for route in model_rules.ROUTES])[outcomes]
        if len(rows := np.flatnonzero(on_route | explain)):
            swept = probabilities(margins[rows]).tolist()
            for row, found, sweep in zip(rows.tolist(), reasons_for(rows), swept, strict=True):
                reasons[row], sweeps[row] = found, tuple(sweep)
        return list(
            map(
                Score,
                estimate.probability.tolist(),
                estimate.unperturbed.tolist(),
                estimate.mutual_information.tolist(),
                percentiles.tolist(),
                [model_rules.ROUTES[code] for code in codes],
                [model_rules.CAUSES[code] for code in codes],
                reasons,
                sweeps,
            )
        )


class OpenBundle(ABC):
    """What table and graph models have in common."""

    def __init__(
        self, bundle: Bundle, runtime: Runtime, reasons: Engine, thresholds: Thresholds | None
    ) -> None:
        self.bundle = bundle
        self.name = bundle.manifest.name
        self.schema = bundle.manifest.inputs
        self.thresholds = thresholds or bundle.manifest.thresholds
        self.runtime = runtime
        self.device = reasons.device
        self._explainer = Explainer(bundle, reasons)
        self._router = Router(
            bundle, self.thresholds, bundle.reference.mutual_information_quantiles
        )
        self.provenance = self._router.provenance

    @abstractmethod
    def warm_up(self) -> None:
        """Pays for allocation and kernel selection before a caller has to."""


class Model(OpenBundle):
    """Scores rows that are independent of each other."""

    def __init__(
        self,
        bundle: Bundle,
        runtime: Runtime = Runtime.ONNX,
        device: Device = Device.AUTO,
        *,
        threads: int | None = None,
        thresholds: Thresholds | None = None,
    ) -> None:
        if bundle.manifest.graph is not None:
            raise InvalidInputError(
                f"model {quoted(bundle.manifest.name)} scores graphs, and this needs a table model"
            )
        self._sweep, reasons = open_engines(bundle.files, runtime, device, threads)
        super().__init__(bundle, runtime, reasons, thresholds)

    def warm_up(self) -> None:
        for rows in (CPU_TILE_ROWS, 1):
            self.score(np.zeros((rows, len(self.schema.names)), np.float32), explain=True)

    def assess(self, features: Float32s) -> tuple[Estimate, Indices]:
        """Returns each row's estimate and its policy outcome."""
        return self._router.assess(features, self._sweep.run(features))

    def score(
        self,
        features: Float32s,
        *,
        explain: Bools | bool = False,
        explain_routes: frozenset[Route] = frozenset(),
    ) -> list[Score]:
        """Scores rows, with reasons for those asked for and those on the given routes."""
        return self._router.scores(
            features,
            self._sweep.run(features),
            lambda rows: self._explainer.explain(features[rows]),
            explain,
            explain_routes,
        )
