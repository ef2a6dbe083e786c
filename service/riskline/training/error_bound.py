"""Thresholds with a finite-sample bound on the error rate of automatic decisions.

This is fixed-sequence testing (Learn then Test) with exact binomial bounds. The candidates and
their order come from validation rows, so the calibration rows are used for nothing else.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import beta

from riskline.domain.arrays import Bools
from riskline.domain.decisions import Thresholds
from riskline.domain.errors import InvalidInputError
from riskline.engines.uncertainty import Estimate
from riskline.routing import model_rules

CANDIDATE_BUDGETS = tuple(share / 100 for share in range(80, 0, -1))


class Sample(NamedTuple):
    estimate: Estimate
    out_of_range: Bools
    labels: Bools


class Bound(NamedTuple):
    thresholds: Thresholds
    automatic: int
    errors: int
    error_rate_bound: float


def check_size(rows: int, max_error_rate: float, confidence: float) -> None:
    needed = math.ceil(math.log(1 - confidence) / math.log(1 - max_error_rate))
    if rows < needed:
        raise InvalidInputError(
            f"the data is too small to bound the error rate at {max_error_rate:g} with "
            f"{confidence:.0%} confidence: even with no errors that takes {needed:,} calibration "
            f"rows, and there are {rows:,}; add rows, allow more errors or use --review-budget"
        )


def least_review(
    candidates: Sequence[Thresholds],
    validation: Sample,
    calibration: Sample,
    max_error_rate: float,
    confidence: float,
) -> Bound:
    """`candidates` run from the most review to the least."""
    # The first failure ends the sequence, so start where a pass is likeliest.
    promise = [_bound(item, validation, confidence).error_rate_bound for item in candidates]
    passed = None
    for thresholds in candidates[int(np.argmin(promise)) :]:
        bound = _bound(thresholds, calibration, confidence)
        if bound.error_rate_bound > max_error_rate:
            break
        passed = bound
    if passed is None:
        raise InvalidInputError(
            f"the data is too small, or the model too weak, to bound the error rate at "
            f"{max_error_rate:g}: {bound.errors:,} errors in {bound.automatic:,} automatic "
            f"calibration rows bound it at {bound.error_rate_bound:.3g}; "
            "add rows or allow more errors"
        )
    return passed


def _bound(thresholds: Thresholds, sample: Sample, confidence: float) -> Bound:
    automatic = ~model_rules.reviewed(
        model_rules.decide(sample.estimate, sample.out_of_range, thresholds)
    )
    wrong = (sample.estimate.probability >= thresholds.flag_probability) != sample.labels
    rows, errors = int(automatic.sum()), int((wrong & automatic).sum())
    upper = 1.0 if errors == rows else float(beta.ppf(confidence, errors + 1, rows - errors))
    return Bound(thresholds, rows, errors, upper)
