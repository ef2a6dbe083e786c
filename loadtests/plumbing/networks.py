"""The two networks that are measured, and generated rows for them. It needs only numpy."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from riskline.domain.arrays import Float32s

ROOT = Path(__file__).resolve().parents[2]
PAPER = ROOT / "loadtests" / "paper-network"
SHIPPED = ROOT / "models" / "ethereum"

REVIEW_SHARE = 0.10
# About the illicit share of Elliptic's labelled transactions.
FLAG_SHARE = 0.10


def generated_rows(quantiles: Sequence[Sequence[float]], count: int, seed: int = 0) -> Float32s:
    """Draws each feature on its own from a bundle's reference quantiles."""
    random = np.random.default_rng(seed)
    rows = np.empty((count, len(quantiles)), np.float32)
    for column, values in enumerate(quantiles):
        rows[:, column] = np.interp(random.random(count), np.linspace(0, 1, len(values)), values)
    return rows
