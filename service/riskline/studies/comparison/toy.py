"""The MC-AA paper's 2-D illustration, on generated points."""

from typing import NamedTuple

import numpy as np

from riskline.bundle.schema import Feature, Schema
from riskline.domain.arrays import Bools, Float32s, Float64s
from riskline.training import pipeline, tuning
from riskline.training.dataset import Dataset
from riskline.training.progress import silent
from riskline.training.recipe import NetworkRecipe, Recipe, Supervised

_POINTS = 12_000
_DEVIATION = 0.25
_EPS_MAX = 5e-3
# The paper gives no batch size for this experiment, so each epoch is one step.
_RECIPE = Recipe(
    name="toy",
    network=NetworkRecipe(hidden=[20, 20]),
    fit=Supervised(method="supervised", epochs=100, batch_size=_POINTS, learning_rate=0.01),
)


class Toy(NamedTuple):
    points: Float32s
    labels: Bools
    mutual_information: Float64s


def toy(seed: int = 0) -> Toy:
    """Two normal clouds, around (0, 0) and (1, 1)."""
    labels = np.arange(_POINTS) % 2 == 1
    random = np.random.default_rng(seed)
    points = random.normal(labels[:, None], _DEVIATION, (_POINTS, 2)).astype(np.float32)
    schema = Schema(features=(Feature(name="x"), Feature(name="y")))
    data = Dataset(schema, points, labels, np.zeros(points.shape, bool))
    with pipeline.repeatable(seed, data):
        network = pipeline.fit(_RECIPE, data, silent)
    swept = tuning.estimate(network, points, _EPS_MAX, _RECIPE.routing.sweep_steps)
    return Toy(points, labels, swept.mutual_information)
