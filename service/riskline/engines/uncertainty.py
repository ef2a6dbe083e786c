"""From a sweep's margins to a probability and its mutual information."""

import math
from typing import NamedTuple

import numpy as np

from riskline.domain.arrays import Float32s, Float64s

# exp() stays finite and above zero in float64 up to here.
_LARGEST_MARGIN = 700.0


class Estimate(NamedTuple):
    probability: Float64s
    unperturbed: Float64s
    mutual_information: Float64s


def summarise(margins: Float32s | Float64s) -> Estimate:
    """Reduces log-odds of shape (rows, steps), whose middle column is the unperturbed input."""
    middle = margins.shape[1] // 2
    # Work with the rarer class, in float64: near 1 a probability has no digits left for MI.
    illicit = margins[:, middle] > 0
    rare_margins = margins * np.where(illicit, -1.0, 1.0)[:, None]
    np.clip(rare_margins, -_LARGEST_MARGIN, _LARGEST_MARGIN, out=rare_margins)

    odds = np.exp(rare_margins)
    rare = odds / (1 + odds)
    mean_entropy = (np.log1p(odds) - rare * rare_margins).mean(axis=1)
    mean = np.minimum(rare.mean(axis=1), 1 - 2**-53)
    entropy_of_mean = -mean * np.log(mean) - (1 - mean) * np.log1p(-mean)

    return Estimate(
        probability=np.where(illicit, 1 - mean, mean),
        unperturbed=np.where(illicit, 1 - rare[:, middle], rare[:, middle]),
        mutual_information=np.clip(entropy_of_mean - mean_entropy, 0, math.log(2)),
    )


def probabilities(margins: Float32s | Float64s) -> Float64s:
    odds_against: Float64s = np.exp(-margins.astype(np.float64).clip(min=-_LARGEST_MARGIN))
    return 1 / (1 + odds_against)
