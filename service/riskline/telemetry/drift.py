"""How far recent traffic lies from the rows that a model was fitted on."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riskline.bundle.manifest import Reference
from riskline.domain.arrays import Float32s, Float64s, Indices

# With fewer rows, chance alone gives distances near the alert's.
FEWEST_ROWS = 500
_MOST_ROWS = 2000
_MOST_CELLS = 1_000_000
_ROWS_PER_BATCH = 256
# A worker that callers have left must not hold an alert up with the last rows it saw.
IDLE_SECONDS = 3600


class Drift(NamedTuple):
    features: Float64s
    probability: float
    mutual_information: float
    # How many rows were measured; with 0, the distances mean nothing.
    rows: int = 0


class Window:
    """The latest rows, sampled from each batch. Its memory and its cost do not grow with load."""

    def __init__(
        self, reference: Reference, *, online: bool, clock: Callable[[], float] = time.monotonic
    ) -> None:
        scored = reference.online if online and reference.online else reference
        self._quantiles = [
            np.array(values, np.float32)
            for values in (
                *reference.feature_quantiles,
                scored.probability_quantiles,
                scored.mutual_information_quantiles,
            )
        ]
        width = len(self._quantiles)
        size = int(np.clip(_MOST_CELLS // width, FEWEST_ROWS, _MOST_ROWS))
        self._rows = np.empty((size, width), np.float32)
        self._seen = self._measured = 0
        self._drift: Drift | None = None
        self._clock, self._added = clock, clock()
        self._random = np.random.default_rng(0)
        self._lock = threading.Lock()

    def add(self, features: Float32s, estimate: tuple[Float64s, Float64s, Float64s]) -> None:
        probability, _, information = estimate
        with self._lock:
            chosen: Indices | slice = slice(None)
            if len(features) > _ROWS_PER_BATCH:
                # Not every nth row, which would see one side of a batch that alternates.
                chosen = self._random.choice(len(features), _ROWS_PER_BATCH, replace=False)
            count, start = min(len(features), _ROWS_PER_BATCH), self._seen % len(self._rows)
            places: Indices | slice = slice(start, start + count)
            if start + count > len(self._rows):
                places = np.arange(start, start + count) % len(self._rows)
            self._rows[places, :-2] = features[chosen]
            self._rows[places, -2] = probability[chosen]
            self._rows[places, -1] = information[chosen]
            self._seen, self._added = self._seen + count, self._clock()

    def drift(self) -> Drift | None:
        """None until there are enough rows, and while no more arrive."""
        with self._lock:
            if self._seen < FEWEST_ROWS or self._clock() - self._added > IDLE_SECONDS:
                return None
            if self._seen == self._measured:
                return self._drift
            self._measured, columns = self._seen, self._rows[: self._seen].T.copy()
        *features, probability, information = map(distance, columns, self._quantiles)
        self._drift = Drift(np.array(features), probability, information, columns.shape[1])
        return self._drift


def distance(sample: Float32s, quantiles: Float32s) -> float:
    """The Kolmogorov-Smirnov distance that evenly spaced quantiles can prove, from 0 to 1.

    A quantile's level lies between the shares below it and at or below it. Measuring from that
    range keeps a common value, such as 0, from counting as drift.
    """
    ordered, levels = np.sort(sample), np.linspace(0, 1, len(quantiles))
    below = ordered.searchsorted(quantiles, "left") / len(ordered)
    reached = ordered.searchsorted(quantiles, "right") / len(ordered)
    return float(max((below - levels).max(), (levels - reached).max(), 0))
