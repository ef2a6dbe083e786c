"""What is fitted on validation rows: calibration, eps_max, thresholds and shortest history."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from riskline.bundle.manifest import USUAL_SHORTEST_HISTORY
from riskline.domain.arrays import Bools, Float32s, Float64s
from riskline.domain.decisions import Thresholds
from riskline.engines.uncertainty import Estimate, summarise
from riskline.networks.network import Network
from riskline.networks.sweep import Sweep
from riskline.training import measures
from riskline.training.dataset import Dataset
from riskline.training.histories import at_least, cut_short
from riskline.training.recipe import LONGEST_BEGINNING

EPS_GRID = (1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0)
# Taken where validation has no error to rank.
_DEFAULT_EPS = 1e-3
_EPS_TUNING_ROWS = 20_000
# Per 1,000: what judging a history early may add, before it counts as too short.
EXTRA_MISSED_ERRORS = 30
_FEWEST_ADDRESSES = 50


def in_batches(function: Callable[[torch.Tensor], torch.Tensor], rows: Float32s) -> Float32s:
    with torch.no_grad():
        return torch.cat([function(part) for part in torch.from_numpy(rows).split(512)]).numpy()


def estimate(network: Network, features: Float32s, eps_max: float, steps: int) -> Estimate:
    return summarise(in_batches(Sweep(network, eps_max, steps), features))


def calibrate(network: Network, validation: Dataset) -> None:
    """Folds Platt scaling into the last layer."""
    margins = in_batches(lambda raw: network.margin(network.scaler(raw)), validation.features)
    labels, illicit = validation.labels, validation.labels.sum()
    # Platt's softened targets keep the scale finite where the classes separate.
    targets = np.where(labels, (illicit + 1) / (illicit + 2), 1 / (len(labels) - illicit + 2))
    fitted = LogisticRegression(C=1e4).fit(
        np.tile(margins.astype(np.float64), 2)[:, None],
        np.repeat([1, 0], len(labels)),
        sample_weight=np.concatenate([targets, 1 - targets]),
    )
    with torch.no_grad():
        network.output.weight.mul_(float(fitted.coef_[0, 0]))
        network.output.bias.mul_(float(fitted.coef_[0, 0]))
        network.output.bias[1] += float(fitted.intercept_[0])


def eps_curve(network: Network, data: Dataset, steps: int) -> list[float | None]:
    """For each of EPS_GRID, how well MI ranks the unperturbed network's errors."""
    data = data.take(np.random.default_rng(0).permutation(len(data))[:_EPS_TUNING_ROWS])
    return error_aurocs(lambda eps: estimate(network, data.features, eps, steps), data.labels)


def error_aurocs(sweep: Callable[[float], Estimate], labels: Bools) -> list[float | None]:
    return [
        measures.auroc((swept.unperturbed >= 0.5) != labels, swept.mutual_information)
        for swept in map(sweep, EPS_GRID)
    ]


def best_eps(curve: list[float | None]) -> float:
    return _DEFAULT_EPS if None in curve else EPS_GRID[int(np.argmax(np.array(curve)))]


def best_flag_probability(probability: Float64s, labels: Bools) -> float:
    """For calibrated probabilities, F1 peaks at half its own best value.

    That varies far less between samples than the place of the peak does.
    """
    found = labels[np.argsort(-probability)].cumsum()
    return float((found / (np.arange(1, len(labels) + 1) + labels.sum())).max())


def thresholds_for_budget(
    swept: Estimate, out_of_range: Bools, flag_probability: float, budget: float, mi_share: float
) -> Thresholds:
    """Sends `budget` of these rows to review, all causes counted."""
    rows = len(out_of_range)
    information = cut(swept.mutual_information, out_of_range, round(budget * mi_share * rows))
    if mi_share == 1:
        return Thresholds(flag_probability, information)
    taken = out_of_range | (swept.mutual_information >= information)
    centre = logit(flag_probability)
    distance = np.abs(logit(swept.probability.clip(1e-15, 1 - 1e-15)) - centre)
    reach = max(-cut(-distance, taken, round(budget * rows)), 0.0)
    low, high = expit([centre - reach, centre + reach]).tolist()
    return Thresholds(flag_probability, information, low, high)


def shortest_history(validation: Dataset, measure: Callable[[Dataset], measures.Figures]) -> int:
    """The least length from which on a history's beginning is about as safe to judge as all of it.

    Each length is measured on the addresses that reach it, cut there and whole.
    """
    lengths = [
        length
        for length in range(1, LONGEST_BEGINNING + 1)
        if len(at_least(validation, length)) >= _FEWEST_ADDRESSES
    ]
    if not lengths:
        return USUAL_SHORTEST_HISTORY
    for length in reversed(lengths):
        early, whole = (
            measure(rows(validation, length))["missed_errors"] or 0
            for rows in (cut_short, at_least)
        )
        if early > whole + EXTRA_MISSED_ERRORS:
            return length + 1
    return 1


def cut(scores: Float64s, taken: Bools, total: int) -> float:
    """A threshold that the highest scores reach, bringing the rows taken to at most `total`."""
    values, counts = np.unique(scores[~taken], return_counts=True)
    values, counts = values[::-1], counts[::-1]
    fitting = int(np.searchsorted(counts.cumsum(), total - taken.sum(), side="right"))
    if fitting == 0:
        highest = float(scores.max())
        return highest + 0.01 * abs(highest) + 1e-12
    # Midway between two rows, so that rounding cannot move either across.
    return float(values[fitting - 1 : fitting + 1].mean())
