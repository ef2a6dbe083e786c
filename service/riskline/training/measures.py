"""How good predictions are, and how well an uncertainty finds their errors."""

from typing import NamedTuple

import numpy as np

from riskline.domain.arrays import Bools, Float64s, Indices
from riskline.domain.batches import Codes
from riskline.domain.decisions import Thresholds
from riskline.engines.uncertainty import Estimate
from riskline.routing import model_rules

CALIBRATION_BINS = 10

Figures = dict[str, float | None]

# Each figure's title, and how it is written.
FIGURES = {
    "precision": ("Precision", ".3f"),
    "recall": ("Recall", ".3f"),
    "f1": ("F1", ".3f"),
    "pr_auc": ("PR-AUC", ".3f"),
    "calibration_error": ("Calibration error", ".3f"),
    "error_auroc": ("Error AUROC", ".3f"),
    "error_pr_auc": ("Error PR-AUC", ".3f"),
    "review_share": ("Sent to review", ".1%"),
    "missed_errors": ("Missed errors per 1,000", ".1f"),
    "missed_illicit": ("Missed illicit per 1,000", ".1f"),
}

# Those of a model whose thresholds are set by the share that it may hold.
HOLD_FIGURES = {
    "licit_held": ("Licit held", ".1%"),
    "illicit_held": ("Illicit held", ".1%"),
    "licit_flagged": ("Licit flagged", ".1%"),
    "illicit_flagged": ("Illicit flagged", ".1%"),
}
_ALL_FIGURES = HOLD_FIGURES | FIGURES

# Those that are given for each source.
BY_SOURCE = ("precision", "recall", "f1", "review_share", "missed_errors")

# Each method's title.
METHODS = {
    "served": "As served",
    "served_confidence": "Same model, plain confidence",
    "mc_aa": "MC-AA",
    "mc_dropout": "MC-dropout",
    "duq": "DUQ",
    "due": "DUE",
    "confidence": "Plain confidence",
    "lightgbm": "LightGBM",
}


class Judged(NamedTuple):
    """One method's output on labelled rows."""

    labels: Bools
    probability: Float64s
    predicted: Bools
    uncertainty: Float64s
    # The rows that a routing policy sent to review, where the method has one.
    reviewed: Bools | None = None

    @property
    def wrong(self) -> Bools:
        return self.labels != self.predicted  # type: ignore[no-any-return]

    def take(self, rows: Indices) -> "Judged":
        return Judged._make(None if column is None else column[rows] for column in self)

    def review_order(self) -> Indices:
        """Most uncertain first. Ties are shuffled, since files are often sorted by label."""
        shuffled = np.random.default_rng(0).permutation(len(self.labels))
        return shuffled[np.argsort(-self.uncertainty[shuffled], kind="stable")]

    def most_uncertain(self, share: float) -> Bools:
        chosen = np.zeros(len(self.labels), bool)
        chosen[self.review_order()[: round(share * len(chosen))]] = True
        return chosen


def by_confidence(labels: Bools, probability: Float64s, flag_probability: float = 0.5) -> Judged:
    """min(p, 1 - p), after the odds are shifted to put the decision threshold at a half."""
    illicit, licit = probability * (1 - flag_probability), (1 - probability) * flag_probability
    doubt = np.minimum(illicit, licit) / np.maximum(illicit + licit, 1e-300)
    return Judged(labels, probability, probability >= flag_probability, doubt)


def by_information(labels: Bools, sampled: Estimate) -> Judged:
    return Judged(
        labels, sampled.probability, sampled.probability >= 0.5, sampled.mutual_information
    )


def as_served(labels: Bools, swept: Estimate, outcomes: Codes, thresholds: Thresholds) -> Judged:
    predicted = swept.probability >= thresholds.flag_probability
    return Judged(
        labels,
        swept.probability,
        predicted,
        swept.mutual_information,
        model_rules.reviewed(outcomes),
    )


class Ranking:
    """Rows sorted by a score once, so that each resample of them is measured in linear time."""

    def __init__(self, positive: Bools, scores: Float64s) -> None:
        self._positive = positive
        self._level = np.unique(-scores, return_inverse=True)[1]

    def areas(self, weights: Float64s) -> tuple[float | None, float | None]:
        """The area under the ROC curve, and the average precision."""
        rows = np.bincount(self._level, weights)
        hits = np.bincount(self._level, weights * self._positive)
        found, positives, misses = hits.cumsum(), hits.sum(), rows - hits
        precision = found / np.maximum(rows.cumsum(), 1)
        return (
            ratio(misses @ (found - hits / 2), positives * misses.sum()),
            ratio(hits @ precision, positives),
        )


class Recount:
    """A method's figures, where each row may count any number of times."""

    def __init__(self, judged: Judged, review_share: float) -> None:
        """Without a policy of its own, a method reviews its most uncertain `review_share`."""
        labels, predicted, reviewed = judged.labels, judged.predicted, judged.reviewed
        reviewed = judged.most_uncertain(review_share) if reviewed is None else reviewed
        missed = judged.wrong & ~reviewed
        kinds = [labels, predicted, labels & predicted, reviewed, missed, missed & labels]
        self._kinds = np.array(kinds, np.float64)
        self._bins = _probability_bins(judged.probability)
        self._excess = judged.probability - labels
        self._by_probability = Ranking(labels, judged.probability)
        self._by_uncertainty = Ranking(judged.wrong, judged.uncertainty)

    def figures(self, weights: Float64s) -> Figures:
        rows = weights.sum()
        illicit, flagged, found, reviewed, missed, missed_illicit = self._kinds @ weights
        error_auroc, error_pr_auc = self._by_uncertainty.areas(weights)
        excess = np.bincount(self._bins, self._excess * weights)
        return {
            "precision": ratio(found, flagged),
            "recall": ratio(found, illicit),
            "f1": ratio(2 * found, illicit + flagged),
            "pr_auc": self._by_probability.areas(weights)[1],
            "calibration_error": ratio(np.abs(excess).sum(), rows),
            "error_auroc": error_auroc,
            "error_pr_auc": error_pr_auc,
            "review_share": ratio(reviewed, rows),
            "missed_errors": ratio(1000 * missed, rows),
            "missed_illicit": ratio(1000 * missed_illicit, rows),
        }


def figures(judged: Judged, review_share: float) -> Figures:
    """Without a policy of its own, a method reviews its most uncertain `review_share`."""
    return Recount(judged, review_share).figures(np.ones(len(judged.labels)))


def written(name: str, value: float | None) -> str:
    return "n/a" if value is None else format(value, _ALL_FIGURES[name][1])


def side_by_side(parts: dict[str, Figures]) -> list[list[str]]:
    """For each figure that the parts have: its title, then its value in each."""
    return [
        [title, *(written(name, part[name]) for part in parts.values())]
        for name, (title, _) in _ALL_FIGURES.items()
        if all(name in part for part in parts.values())
    ]


def auroc(positive: Bools, scores: Float64s) -> float | None:
    return Ranking(positive, scores).areas(np.ones(len(positive)))[0]


def reliability(labels: Bools, probability: Float64s) -> tuple[Indices, Float64s, Float64s]:
    """For each occupied tenth of probability: its rows, mean probability and illicit share."""
    bins = _probability_bins(probability)
    counts = np.bincount(bins)
    used = counts > 0
    predicted, observed = (np.bincount(bins, v)[used] / counts[used] for v in (probability, labels))
    return counts[used], predicted, observed


def _probability_bins(probability: Float64s) -> Indices:
    return np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.intp)


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
