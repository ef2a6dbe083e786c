"""What is fitted to the features before any label is used."""

import numpy as np
import torch

from riskline.domain.arrays import Float32s, Float64s
from riskline.domain.errors import InvalidInputError
from riskline.networks.network import Network
from riskline.training.dataset import Dataset
from riskline.training.recipe import FeatureFilter, NetworkRecipe

# Input is out of range once it lies this many times further from the mean than training did.
_RANGE_FACTOR = 10


def filtered_names(train: Dataset, rule: FeatureFilter) -> tuple[str, ...]:
    """The paper's filter: zero variance, then high correlation, then few distinct values."""
    varying = np.flatnonzero(np.ptp(train.features, axis=0) > 0)
    correlation = np.atleast_2d(np.corrcoef(train.features[:, varying], rowvar=False))
    redundant = (np.abs(np.triu(correlation, k=1)) > rule.max_correlation).any(axis=0)
    names = tuple(
        train.schema.names[column]
        for column in varying[~redundant]
        if len(np.unique(train.features[:, column])) >= rule.min_distinct
    )
    if not names:
        raise InvalidInputError("the recipe's filter leaves no feature; relax it")
    return names


def new_network(recipe: NetworkRecipe, train: Float32s, dropout: float = 0.0) -> Network:
    """An untrained network whose scaler is fitted to `train`."""
    network = Network(
        train.shape[1],
        recipe.hidden,
        compressed=recipe.compression != "none",
        frequencies=recipe.frequencies,
        channels=recipe.channels,
        frequency_scale=recipe.frequency_scale,
        dropout=dropout,
    )
    scaler = network.scaler
    if recipe.compression == "auto":
        scaler.compression[:] = torch.tensor([1 / _small_value(column) for column in train.T])
    elif recipe.compression != "none":
        scaler.compression[:] = recipe.compression
    compressed = scaler.compress(torch.from_numpy(train)).numpy()
    deviation = compressed.std(axis=0, dtype=np.float64)
    scaler.mean[:] = torch.from_numpy(compressed.mean(axis=0, dtype=np.float64))
    scaler.deviation[:] = torch.from_numpy(np.where(deviation > 1e-30, deviation, 1))
    scaler.median[:] = torch.from_numpy(np.quantile(train, 0.5, axis=0, method="lower"))
    return network


def trusted_range(train: Float32s) -> tuple[Float64s, Float64s]:
    mean = train.mean(axis=0, dtype=np.float64)
    lowest, highest = train.min(axis=0), train.max(axis=0)
    return (
        np.minimum(lowest, mean - _RANGE_FACTOR * (mean - lowest)),
        np.maximum(highest, mean + _RANGE_FACTOR * (highest - mean)),
    )


def _small_value(column: Float32s) -> float:
    """Below this, compression leaves a feature about linear."""
    sizes = np.abs(column[column != 0])
    return max(float(np.quantile(sizes, 0.1)), 1e-30) if len(sizes) else 1.0
