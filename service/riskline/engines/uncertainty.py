"""From a sweep's margins to a probability and its mutual information."""

import math
from typing import NamedTuple

import numpy as np

from riskline.domain.arrays import Float32s, Float64s

# exp() stays finite and above zero in float64 up to here.
_LARGEST_MARGIN = 700.0
_LN_2 = math.log(2)


class Estimate(NamedTuple):
    probability: Float64s
    unperturbed: Float64s
    mutual_information: Float64s


def summarise(margins: Float32s | Float64s) -> Estimate:
    """Reduces log-odds of shape (rows, steps), whose middle column is the unperturbed input."""
    # One row costs what its numpy calls do, so they are few, and none has a Python wrapper.
    steps = margins.shape[1]
    # Work with the rarer class, in float64: near 1 a probability has no digits left for MI.
    illicit = margins[:, steps // 2] > 0
    flip = 1.0 - 2.0 * illicit
    rare_margins = margins * flip[:, None]
    np.minimum(rare_margins, _LARGEST_MARGIN, out=rare_margins)
    np.maximum(rare_margins, -_LARGEST_MARGIN, out=rare_margins)

    odds = np.exp(rare_margins)
    rare = odds / (1.0 + odds)
    mean = np.minimum(np.add.reduce(rare, 1) / steps, 1 - 2**-53)
    mean_entropy = np.add.reduce(np.log1p(odds) - rare * rare_margins, 1) / steps
    entropy_of_mean = (mean - 1.0) * np.log1p(-mean) - mean * np.log(mean)
    return Estimate(
        probability=illicit + flip * mean,
        unperturbed=illicit + flip * rare[:, steps // 2],
        mutual_information=np.minimum(np.maximum(entropy_of_mean - mean_entropy, 0.0), _LN_2),
    )


def probabilities(margins: Float32s | Float64s) -> Float64s:
    odds_against: Float64s = np.exp(-margins.astype(np.float64).clip(min=-_LARGEST_MARGIN))
    return 1 / (1 + odds_against)
