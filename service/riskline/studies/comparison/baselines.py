"""MC-dropout and LightGBM."""

from collections.abc import Callable

import numpy as np
import torch

from riskline.domain.arrays import Float32s
from riskline.networks.network import Network
from riskline.training.dataset import Dataset
from riskline.training.distillation import boosted_trees
from riskline.training.measures import Judged, by_confidence
from riskline.training.tuning import in_batches

DROPOUT = 0.3
PASSES = 50
TREES = 400


def dropout_margins(network: Network, features: Float32s) -> Float32s:
    """(rows, features) to the margins of stochastic passes, (rows, passes)."""

    def passes(raw: torch.Tensor) -> torch.Tensor:
        return network.margin(network.scaler(raw).repeat(PASSES, 1)).reshape(PASSES, -1).T

    network.train()
    try:
        return in_batches(passes, features)
    finally:
        network.eval()


def lightgbm(train: Dataset, seed: int) -> Callable[[Dataset], Judged]:
    trees = boosted_trees(seed, n_estimators=TREES).fit(train.features, train.labels)
    return lambda test: by_confidence(
        test.labels, np.asarray(trees.booster_.predict(test.features))
    )
