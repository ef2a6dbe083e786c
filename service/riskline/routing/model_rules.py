"""The rules that give a score its route."""

import numpy as np

from riskline.domain.arrays import Bools, Float32s, Float64s, Indices
from riskline.domain.decisions import Cause, Route, Thresholds
from riskline.engines.uncertainty import Estimate

_REVIEW_CAUSES = (Cause.HIGH_MUTUAL_INFORMATION, Cause.OUT_OF_RANGE, Cause.BORDERLINE_PROBABILITY)
_FLAG = 1 << len(_REVIEW_CAUSES)

# An outcome is a bit set of review causes, or else _FLAG, or else 0. These two decode it.
ROUTES = (Route.CLEAR, *[Route.REVIEW] * (_FLAG - 1), Route.FLAG)
CAUSES = (
    *(
        tuple(cause for bit, cause in enumerate(_REVIEW_CAUSES) if outcome >> bit & 1)
        for outcome in range(_FLAG)
    ),
    (Cause.HIGH_PROBABILITY,),
)


def out_of_range(features: Float32s, lowest: Float64s, highest: Float64s) -> Bools:
    """A ReLU network is sure of itself far from its data, so MI cannot catch these rows."""
    return np.asarray(((features < lowest) | (features > highest)).any(axis=1))


def decide(estimate: Estimate, far: Bools, thresholds: Thresholds) -> Indices:
    """Returns an outcome for each row: an index into ROUTES and CAUSES."""
    probability = estimate.probability
    # Written as a negation, so that a score that is not a number goes to review.
    uncertain = ~(estimate.mutual_information < thresholds.review_mutual_information)
    borderline = (probability > thresholds.review_probability_low) & (
        probability < thresholds.review_probability_high
    )
    review = uncertain * 1 + far * 2 + borderline * 4
    return np.where(review > 0, review, (probability >= thresholds.flag_probability) * _FLAG)


def reviewed(outcomes: Indices) -> Bools:
    return (outcomes > 0) & (outcomes < _FLAG)
