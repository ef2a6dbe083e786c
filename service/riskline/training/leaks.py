"""Signs that a data set gives its labels away."""

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from riskline.domain.errors import quoted
from riskline.training.dataset import Dataset
from riskline.training.splits import Split

_SAMPLE_ROWS = 20_000


def leak_warnings(split: Split) -> list[str]:
    found = [*_telling_blanks(split.train), *_telling_features(split.train), *_repeats(split)]
    return [f"Likely leak: {warning}." for warning in found]


def _telling_blanks(train: Dataset) -> list[str]:
    telling: dict[tuple[int, float], list[str]] = {}
    for name, blank in zip(train.schema.names, train.blank.T, strict=True):
        if blank.any() and not blank.all():
            count, illicit = int(blank.sum()), int(train.labels[blank].sum())
            elsewhere = train.labels[~blank].mean()
            gap = abs(illicit / count - elsewhere)
            if gap > 0.15 and binomtest(illicit, count, elsewhere).pvalue < 1e-6:
                telling.setdefault((count, illicit / count), []).append(name)
    return [
        f"blanks in {quoted(names[0])}"
        + (f" and {len(names) - 1} more columns" if len(names) > 1 else "")
        + f" predict the label ({share:.0%} of those {count:,} training rows are illicit, "
        f"against {train.labels.mean():.0%} of all)"
        for (count, share), names in telling.items()
    ]


def _telling_features(train: Dataset) -> list[str]:
    sample = train.take(np.random.default_rng(0).permutation(len(train))[:_SAMPLE_ROWS])
    if sample.labels.all() or not sample.labels.any():
        return []
    return [
        f"{quoted(name)} alone almost separates the classes"
        for name, column in zip(sample.schema.names, sample.features.T, strict=True)
        if abs(roc_auc_score(sample.labels, column) - 0.5) > 0.495
    ]


def _repeats(split: Split) -> list[str]:
    def rows(part: Dataset) -> list[bytes]:
        return [row.tobytes() for row in part.features]

    seen = set(rows(split.train))
    repeats = sum(row in seen for part in (split.validation, split.test) for row in rows(part))
    if not repeats:
        return []
    return [f"{repeats:,} validation and test rows are duplicates of a training row"]
