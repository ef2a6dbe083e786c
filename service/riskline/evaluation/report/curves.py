"""The MC-AA paper's curves. A wrong prediction is the positive class; uncertainty is its score."""

from typing import NamedTuple

import numpy as np

from riskline.domain.arrays import Float64s
from riskline.training.measures import Judged

_MOST_POINTS = 400


class ByThreshold(NamedTuple):
    threshold: Float64s
    accuracy: Float64s
    npv: Float64s
    tpr: Float64s


class Detection(NamedTuple):
    false_positive_rate: Float64s
    recall: Float64s
    precision: Float64s


def scaled(uncertainty: Float64s) -> Float64s:
    """The paper's min-max scaling. It depends on the other rows, so it is for plots only."""
    return (uncertainty - uncertainty.min()) / (np.ptp(uncertainty) or 1)  # type: ignore[no-any-return]


def by_threshold(judged: Judged, points: int = 101) -> ByThreshold:
    """A row is certain at or below the threshold."""
    thresholds, wrong = np.linspace(0, 1, points), judged.wrong
    uncertainty = scaled(judged.uncertainty)
    right_certain, wrong_certain = (
        np.searchsorted(np.sort(uncertainty[rows]), thresholds, side="right")
        for rows in (~wrong, wrong)
    )
    caught = wrong.sum() - wrong_certain
    return ByThreshold(
        thresholds,
        accuracy=(right_certain + caught) / len(wrong),
        npv=right_certain / (right_certain + wrong_certain),
        tpr=_share(caught, wrong.sum()),
    )


def detection(judged: Judged) -> Detection:
    """ROC and precision-recall points, from the highest threshold to the lowest."""
    level = np.unique(-judged.uncertainty, return_inverse=True)[1]
    rows, caught = np.bincount(level).cumsum(), np.bincount(level, judged.wrong).cumsum()
    # The curves move fastest among the most uncertain rows.
    kept = np.unique(np.geomspace(1, len(rows), _MOST_POINTS).round().astype(int)) - 1
    alarms = rows - caught
    return Detection(
        _share(alarms[kept], alarms[-1]), _share(caught[kept], caught[-1]), (caught / rows)[kept]
    )


def _share(parts: np.ndarray, whole: float) -> Float64s:
    return parts / whole if whole else np.full(len(parts), np.nan)
