"""Percentile bootstrap intervals."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from riskline.domain.arrays import Float64s
from riskline.training.dataset import Dataset, Texts
from riskline.training.measures import FIGURES, Judged, Recount, written

CONFIDENCE = 0.95
RESAMPLES = 1000


class Interval(TypedDict):
    value: float | None
    low: float | None
    high: float | None


def resamples(rows: int, groups: Texts | None = None) -> Iterator[Float64s]:
    """How often each row counts: once in the first, then as drawn. Groups are drawn whole."""
    unit = np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    units = int(unit.max()) + 1
    random = np.random.default_rng(0)
    yield np.ones(rows)
    for _ in range(RESAMPLES):
        drawn = np.bincount(random.integers(units, size=units), minlength=units)
        yield drawn[unit].astype(np.float64)


def interval(values: Float64s) -> Interval:
    """`values` holds a figure for each of `resamples`, with NaN where it is undefined."""
    drawn = values[1:][~np.isnan(values[1:])]
    if np.isnan(values[0]) or not len(drawn):
        return Interval(value=None, low=None, high=None)
    low, high = np.quantile(drawn, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    return Interval(value=float(values[0]), low=low, high=high)


def resampled(judged: Judged, review_share: float, rows: Dataset) -> Float64s:
    """(resamples, figures). Every method sees the same resamples, so differences are paired."""
    recount = Recount(judged, review_share)
    drawn = map(recount.figures, resamples(len(rows), rows.groups))
    return np.array([[figures[name] for name in FIGURES] for figures in drawn], np.float64)


def named(drawn: Float64s) -> dict[str, Interval]:
    return dict(zip(FIGURES, map(interval, drawn.T), strict=True))


def spanned(name: str, figure: Interval) -> str:
    value, low, high = (written(name, v) for v in (figure["value"], figure["low"], figure["high"]))
    return value if figure["value"] is None else f"{value} ({low} to {high})"
