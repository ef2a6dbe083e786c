"""Teaches a network what a committee of trees and a plain network believes.

Trees beat networks on small tables but have no gradient. So they label many generated rows near
the real ones, and the network, which can be swept, learns from those.
"""

import math
from typing import Any

import numpy as np
import torch
from lightgbm import LGBMClassifier
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from riskline.networks.network import Network
from riskline.training.progress import Advance, silent
from riskline.training.recipe import Distilled, Supervised
from riskline.training.supervised import annealing, fit_supervised

_TREES = (
    {"n_estimators": 200, "colsample_bytree": 0.3},
    {"n_estimators": 400, "colsample_bytree": 0.2, "min_child_samples": 10},
)
_FEWEST_COLUMNS_PER_TREE = 6
_TEACHER_STEPS = 1500
_NEIGHBOURS = 30
_NEIGHBOUR_POOL = 8192
_DISTANT_DONORS = 0.3
_MOST_SWAPPED = 0.7
_ILLICIT_WEIGHT = 3.0
# Generated rows are held in memory, so a wide table gets fewer.
_MOST_GENERATED_CELLS = 40_000_000


def fit_distilled(
    network: Network, inputs: Tensor, labels: Tensor, recipe: Distilled, advance: Advance
) -> None:
    advance("Generating rows", 0)
    count = min(recipe.generated_rows, _MOST_GENERATED_CELLS // inputs.shape[1])
    generated = _generate(inputs, labels, count)
    margins = _committee(inputs, labels, generated, advance)
    _imitate(network, generated, torch.sigmoid(margins / recipe.temperature), recipe, advance)


def _generate(inputs: Tensor, labels: Tensor, count: int) -> Tensor:
    """Real rows, each with some features taken from another: usually a near neighbour."""
    weights = torch.where(labels > 0, _ILLICIT_WEIGHT, 1.0).double().cumsum(0)
    bases = torch.searchsorted(weights, torch.rand(count, dtype=torch.float64) * weights[-1])
    # Searching a sample keeps the cost linear in the number of rows.
    pool = inputs[torch.randperm(len(inputs))[:_NEIGHBOUR_POOL]]
    distinct, place = bases.unique(return_inverse=True)
    wanted = min(_NEIGHBOURS + 1, len(pool))
    nearest = torch.empty(len(distinct), wanted - 1, dtype=torch.long)
    for rows, found in zip(distinct.split(1024), nearest.split(1024), strict=True):
        found[:] = torch.cdist(inputs[rows], pool).topk(wanted, largest=False).indices[:, 1:]
    donors = torch.where(
        torch.rand(count) < _DISTANT_DONORS,
        torch.randint(len(pool), (count,)),
        nearest[place, torch.randint(wanted - 1, (count,))],
    )
    swapped = torch.rand(count, inputs.shape[1]) < torch.rand(count, 1) * _MOST_SWAPPED
    return torch.where(swapped, pool[donors], inputs[bases])


def _committee(inputs: Tensor, labels: Tensor, generated: Tensor, advance: Advance) -> Tensor:
    """The teachers' mean margin on the generated rows."""
    margins = []
    for done, settings in enumerate(_TREES):
        advance("Training the teachers", done / (len(_TREES) + 1))
        columns = max(settings["colsample_bytree"], _FEWEST_COLUMNS_PER_TREE / inputs.shape[1])
        trees = boosted_trees(
            int(torch.randint(2**31 - 1, ())), **settings | {"colsample_bytree": min(columns, 1)}
        ).fit(inputs.numpy(), labels.numpy())
        raw = trees.booster_.predict(generated.numpy(), raw_score=True)
        margins.append(torch.from_numpy(np.asarray(raw, np.float32)))

    advance("Training the teachers", len(_TREES) / (len(_TREES) + 1))
    plain = Network(inputs.shape[1], [128, 64])
    epochs = min(math.ceil(_TEACHER_STEPS * 256 / len(inputs)), 60)
    schedule = Supervised(
        method="supervised", epochs=epochs, batch_size=256, learning_rate=3e-3, anneal=True
    )
    fit_supervised(plain, inputs, labels, schedule, silent)
    with torch.no_grad():
        margins.append(torch.cat([plain.margin(rows) for rows in generated.split(4096)]))
    return torch.stack(margins).mean(dim=0)


def _imitate(
    network: Network, inputs: Tensor, targets: Tensor, recipe: Distilled, advance: Advance
) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), recipe.learning_rate, fused=True)
    schedule = annealing(optimiser, recipe.steps)
    average = AveragedModel(network)
    for step in range(recipe.steps):
        rows = torch.randint(len(inputs), (recipe.batch_size,))
        batch = inputs[rows] + recipe.noise * torch.randn(recipe.batch_size, inputs.shape[1])
        loss = nn.functional.binary_cross_entropy_with_logits(network.margin(batch), targets[rows])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        if step % 20 == 0:
            advance("Training", step / recipe.steps)
            if step >= recipe.steps // 2:
                average.update_parameters(network)
    average.update_parameters(network)
    network.load_state_dict(average.module.state_dict())
    network.eval()


def boosted_trees(seed: int, **settings: Any) -> LGBMClassifier:
    """LightGBM, as a teacher and as a baseline."""
    return LGBMClassifier(
        random_state=seed,
        n_jobs=torch.get_num_threads(),
        deterministic=True,
        force_col_wise=True,
        verbose=-1,
        **settings,
    )
