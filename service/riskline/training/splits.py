"""Divides rows into train, validation and test."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import fisher_exact

from riskline.domain.arrays import Indices
from riskline.domain.errors import InvalidInputError, quoted
from riskline.files.table import Table
from riskline.training.dataset import Dataset

PARTS = ("train", "validation", "test")
_CUTS = (0.7, 0.8)
_FEWEST_OF_A_CLASS = {"train": 14, "validation": 2}
FEWEST_ROWS = 100
# One part's share of illicit rows, over another's.
_UNEVEN = 2


class SplitChoice(NamedTuple):
    file: Path
    column: str


class Split(NamedTuple):
    train: Dataset
    validation: Dataset
    test: Dataset
    description: str

    def keep_features(self, names: tuple[str, ...]) -> "Split":
        train, validation, test = (part.keep_features(names) for part in self[:3])
        return Split(train, validation, test, self.description)

    def followed_by(self, other: "Split") -> "Split":
        train, validation, test = map(Dataset.followed_by, self[:3], other[:3])
        return Split(train, validation, test, f"{self.description}, and {other.description}")


def split_choice(file: Path | None, column: str | None) -> SplitChoice | None:
    if file is not None and column is not None:
        return SplitChoice(file, column)
    if file is not None or column is not None:
        raise InvalidInputError("--splits FILE and --split NAME go together; give both")
    return None


def split_rows(
    data: Dataset, choice: SplitChoice | None, seed: int, notes: list[str], *, drop_repeats: bool
) -> Split:
    if choice is not None:
        parts, description = (
            _from_file(data, choice, notes),
            f"{choice.column} of {choice.file.name}",
        )
    else:
        data = _without_repeats(data, notes) if drop_repeats else data
        parts, description = divide(data, _CUTS, seed)
        if left_out := len(data) - sum(map(len, parts)):
            notes.append(f"Left out {left_out:,} later rows of groups that an earlier part holds.")
    train, validation, test = map(data.take, parts)
    return Split(train, validation, test, description)


def check_classes(data: Dataset) -> None:
    if data.labels.all() or not data.labels.any():
        only = "illicit" if data.labels.all() else "licit"
        raise InvalidInputError(f"all {len(data):,} rows are {only}; training needs both classes")
    if len(data) < FEWEST_ROWS:
        raise InvalidInputError(
            f"there are {len(data)} rows; training needs at least {FEWEST_ROWS}"
        )


def check_parts(split: Split) -> None:
    for name, fewest in _FEWEST_OF_A_CLASS.items():
        labels = getattr(split, name).labels
        for kind, count in (("illicit", labels.sum()), ("licit", (~labels).sum())):
            if count < fewest:
                raise InvalidInputError(
                    f"the {name} part ({split.description}) has {count} {kind} rows, and needs "
                    f"at least {fewest}; add labelled rows or split another way"
                )


def imbalance_warnings(split: Split) -> list[str]:
    """Names each part whose share of illicit rows is far from the train part's, beyond chance."""
    found, train = [], split.train.labels
    for name in PARTS[1:]:
        labels = getattr(split, name).labels
        if not len(labels) or not len(train):
            continue
        low, high = sorted((train.mean(), labels.mean()))
        counts = [[part.sum(), (~part).sum()] for part in (train, labels)]
        if high > _UNEVEN * low and fisher_exact(counts).pvalue < 1e-3:
            found.append(
                f"Uneven split ({split.description}): {labels.mean():.1%} of {name} rows are "
                f"illicit, against {train.mean():.1%} of training rows. Probabilities, thresholds "
                "and figures will not carry over; check the labels or split another way."
            )
    return found


def check_test_rows(split: Split) -> None:
    if not len(split.test):
        raise InvalidInputError(
            f"the test part ({split.description}) has no rows; split another way"
        )


def divide(data: Dataset, cuts: tuple[float, ...], seed: int) -> tuple[list[Indices], str]:
    """Cuts rows at the given shares: by time, else by group, else at random within each class."""
    random = np.random.default_rng(seed)
    groups = None if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
    if data.times is not None:
        place, description = _share_before(data.times), "by time"
    elif groups is not None:
        place, description = _share_before(random.permutation(groups.max() + 1)[groups]), "by group"
    else:
        place, description = np.empty(len(data)), "stratified at random"
        for rows in (data.labels, ~data.labels):
            place[rows] = (random.permutation(rows.sum()) + 0.5) / rows.sum()
    part = np.searchsorted(cuts, place, side="right")
    if groups is not None and data.times is not None:
        first = np.full(groups.max() + 1, len(cuts))
        np.minimum.at(first, groups, part)
        part, description = np.where(part == first[groups], part, -1), "by time and group"
    return [np.flatnonzero(part == index) for index in range(len(cuts) + 1)], description


def _share_before(keys: np.ndarray) -> np.ndarray:
    """The share of rows with a lower key, so that equal keys stay together."""
    return np.searchsorted(np.sort(keys), keys) / len(keys)


def _without_repeats(data: Dataset, notes: list[str]) -> Dataset:
    kept = np.unique(data.row_keys(), return_index=True)[1]
    kept.sort()
    if data.ids is not None:
        kept = np.sort(kept[np.unique(data.ids[kept], return_index=True)[1]])
    if len(kept) < len(data):
        notes.append(f"Left out {len(data) - len(kept):,} rows that repeat an earlier one.")
    return data.take(kept)


def _from_file(data: Dataset, choice: SplitChoice, notes: list[str]) -> list[Indices]:
    if data.ids is None:
        raise InvalidInputError("--splits matches rows by id; name that column with --id-column")
    table = Table(choice.file)
    id_column = data.schema.id_column if table.has(data.schema.id_column) else table.id_column(None)
    # A repeated id means its first row.
    unlisted = {row_id: row for row, row_id in reversed(list(enumerate(data.ids)))}
    parts: dict[str, list[int]] = {name: [] for name in PARTS}
    for rows in table.rows((), [id_column or data.schema.id_column, choice.column]):
        for position, row_id, part in zip(rows.positions, *rows.texts, strict=True):
            if part.casefold() not in parts:
                raise table.error(
                    position, f"{quoted(part)} is not train, validation or test", row_id
                )
            if row_id not in unlisted:
                raise table.error(
                    position, "this id is listed twice, or is not in the data", row_id
                )
            parts[part.casefold()].append(unlisted.pop(row_id))
    if left_out := len(data) - sum(map(len, parts.values())):
        notes.append(f"Left out {left_out:,} rows that {choice.file.name} does not list.")
    return [np.sort(np.array(rows, np.intp)) for rows in parts.values()]
