"""The two sets of features that the ledger can give a model."""

from collections.abc import Iterable
from enum import Enum

from riskline.domain import habits, totals


class FeatureSet(Enum):
    TOTALS = totals.NAMES
    HABITS = habits.NAMES

    @classmethod
    def holding(cls, names: Iterable[str]) -> "FeatureSet | None":
        wanted = set(names)
        return next((own for own in cls if wanted.issubset(own.value)), None)


def first_unknown(names: Iterable[str]) -> str:
    """Of features that no one set holds, the one to name in a refusal."""
    not_totals = [name for name in names if name not in totals.LABELS]
    return next((name for name in not_totals if name not in habits.LABELS), not_totals[0])


def label(feature: str) -> str:
    """Other models' features keep their own names."""
    return totals.LABELS.get(feature) or habits.LABELS.get(feature, feature)
