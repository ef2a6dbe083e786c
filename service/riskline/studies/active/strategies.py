"""The ways to choose which rows to label next."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from riskline.domain.arrays import Float32s, Float64s, Indices
from riskline.engines.uncertainty import probabilities, summarise


class Acquisition(StrEnum):
    BALD = "bald"
    ENTROPY = "entropy"
    VARIATION_RATIO = "variation-ratio"
    MEAN_STD = "mean-std"


class Sampler(StrEnum):
    MC_AA = "mc-aa"
    MC_DROPOUT = "mc-dropout"


TITLES = {
    Acquisition.BALD: "BALD",
    Acquisition.ENTROPY: "Entropy",
    Acquisition.VARIATION_RATIO: "Variation ratio",
    Acquisition.MEAN_STD: "Mean standard deviation",
    Sampler.MC_AA: "MC-AA",
    Sampler.MC_DROPOUT: "MC-dropout",
}

RANDOM = "random"


class Strategy(NamedTuple):
    acquisition: Acquisition
    sampler: Sampler

    @property
    def name(self) -> str:
        return f"{self.acquisition}.{self.sampler}"

    @property
    def title(self) -> str:
        return f"{TITLES[self.acquisition]}, {TITLES[self.sampler]}"


def strategies(acquisitions: Sequence[Acquisition], samplers: Sequence[Sampler]) -> list[Strategy]:
    """Every pair, in a fixed order. An empty choice means all."""
    return [
        Strategy(acquisition, sampler)
        for acquisition in Acquisition
        for sampler in Sampler
        if acquisition in (acquisitions or Acquisition) and sampler in (samplers or Sampler)
    ]


def informativeness(acquisition: Acquisition, margins: Float32s) -> Float64s:
    """Sampled log-odds, (rows, samples), to a score for each row."""
    if acquisition is Acquisition.BALD:
        return summarise(margins).mutual_information
    if acquisition is Acquisition.VARIATION_RATIO:
        votes = (margins > 0).sum(axis=1)
        return np.asarray(np.minimum(votes, margins.shape[1] - votes) / margins.shape[1])
    # Both scores are the same for either class, and the rarer one keeps its digits.
    rare = probabilities(np.where(margins.sum(axis=1, keepdims=True) > 0, -margins, margins))
    if acquisition is Acquisition.MEAN_STD:
        return np.asarray(rare.std(axis=1))
    mean = rare.mean(axis=1).clip(1e-300, 1 - 2**-53)
    return np.asarray(-mean * np.log(mean) - (1 - mean) * np.log1p(-mean))


def highest(scores: Float64s, count: int, random: np.random.Generator) -> Indices:
    """Ties are broken at random, since files are often sorted by label."""
    shuffled = random.permutation(len(scores))
    return shuffled[np.argsort(-scores[shuffled], kind="stable")[:count]]
