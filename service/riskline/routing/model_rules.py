"""How a model's own thresholds give a score its route."""

import numpy as np

from riskline.domain.arrays import Bools, Float32s, Float64s
from riskline.domain.batches import CAUSE_CODE, ROUTE_CODE, ROUTE_SHIFT, ROUTES, Codes
from riskline.domain.decisions import Cause, Route, Thresholds
from riskline.engines.uncertainty import Estimate

_THIN = ROUTE_CODE[Route.REVIEW] + CAUSE_CODE[Cause.THIN_HISTORY]
_REVIEW_CAUSES = 7
# By the three causes of review as bits, and a fourth for a high probability.
_CODES = np.array(
    [
        ROUTE_CODE[Route.REVIEW] + (bits & _REVIEW_CAUSES)
        if bits & _REVIEW_CAUSES
        else bits and ROUTE_CODE[Route.FLAG] + CAUSE_CODE[Cause.HIGH_PROBABILITY]
        for bits in range(16)
    ],
    np.uint16,
)


def out_of_range(features: Float32s, lowest: Float64s, highest: Float64s) -> Bools:
    """A ReLU network is sure of itself far from its data, so MI cannot catch these rows."""
    return np.asarray(((features < lowest) | (features > highest)).any(axis=1))


def decide(estimate: Estimate, far: Bools, thresholds: Thresholds) -> Codes:
    probability = estimate.probability
    # Written as a negation, so that a score that is not a number goes to review.
    uncertain = ~(estimate.mutual_information < thresholds.review_mutual_information)
    borderline = (probability > thresholds.review_probability_low) & (
        probability < thresholds.review_probability_high
    )
    bits = np.array([uncertain, far, borderline, probability >= thresholds.flag_probability])
    return _CODES.take(np.packbits(bits, axis=0, bitorder="little").ravel())


def with_thin_history(code: int) -> int:
    return code & _REVIEW_CAUSES | _THIN


def reviewed(codes: Codes) -> Bools:
    return np.asarray(codes >> ROUTE_SHIFT == ROUTES.index(Route.REVIEW))
