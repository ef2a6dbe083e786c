"""Moves a model's thresholds together until they hold a given share of rows."""

import math
from collections.abc import Callable

import numpy as np

from riskline.domain.arrays import Bools
from riskline.domain.batches import ROUTE_CODE, ROUTE_SHIFT, Codes
from riskline.domain.decisions import Route, Thresholds
from riskline.engines.uncertainty import Estimate
from riskline.routing import model_rules

# In log-odds. Further out, a probability has no digits left.
FURTHEST_SHIFT = 25.0
# A limit of 0 or 1 would stay where it is under any factor.
_SMALLEST = 1e-9
_HALVINGS = 40


def held(codes: Codes) -> Bools:
    return np.asarray(codes >> ROUTE_SHIFT != ROUTE_CODE[Route.CLEAR] >> ROUTE_SHIFT)


def shifted(thresholds: Thresholds, shift: float) -> Thresholds:
    """Multiplies each probability's odds, and the limit on mutual information, by exp(shift).

    An unlikely row's mutual information grows with its odds, so the sweep keeps its part.
    """
    factor = math.exp(shift)

    def moved(probability: float) -> float:
        inside = min(max(probability, _SMALLEST), 1 - _SMALLEST)
        return 1 / (1 + (1 - inside) / (inside * factor))

    low, high = thresholds.review_probability_low, thresholds.review_probability_high
    return Thresholds(
        flag_probability=moved(thresholds.flag_probability),
        review_mutual_information=max(thresholds.review_mutual_information, _SMALLEST) * factor,
        review_probability_low=moved(low) if low < high else 0.0,
        review_probability_high=moved(high) if low < high else 0.0,
    )


def holding_at_most(most: int, start: Thresholds, estimate: Estimate, always: Bools) -> Thresholds:
    """The rows that are `always` held count among the `most`. Equal rows stay together."""

    def count(shift: float) -> int:
        return int(held(model_rules.decide(estimate, always, shifted(start, shift))).sum())

    loosest = _least_shift(lambda shift: count(shift) <= most)
    reached = count(loosest)
    strictest = _least_shift(lambda shift: count(shift) < reached)
    # Between two rows, so that rounding cannot move either across; and no further than needed.
    margin = min((strictest - loosest) / 2, 0.5)
    return shifted(start, min(max(0.0, loosest + margin), strictest - margin))


def _least_shift(suffices: Callable[[float], bool]) -> float:
    low, high = -FURTHEST_SHIFT, FURTHEST_SHIFT
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if suffices(middle):
            high = middle
        else:
            low = middle
    return high
