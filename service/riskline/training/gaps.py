"""Rows as a model meets them in service: without optional features, or early in a history."""

from dataclasses import replace
from functools import reduce

import numpy as np

from riskline.domain.arrays import Bools
from riskline.training.dataset import Dataset
from riskline.training.histories import at_least, cut_short, history_lengths
from riskline.training.recipe import DataRecipe

_REPORTED_LENGTHS = (3, 5, 10, 20)


def with_gaps(rows: Dataset, recipe: DataRecipe) -> Dataset:
    """The rows, followed by the copies of them that the recipe asks for."""
    copies = [cut_short(rows, length) for length in recipe.early_lengths]
    if (optional := _optional(rows, recipe)).any():
        having = rows.take(np.flatnonzero(rows.features[:, optional].any(axis=1)))
        copies.append(_zeroed(having, optional))
    return reduce(Dataset.followed_by, filter(len, copies), rows)


def breakdown(rows: Dataset, recipe: DataRecipe, shortest_history: int) -> dict[str, Dataset]:
    """Each source apart, whole and with gaps, by title. A plain table has no breakdown."""
    table = rows.take(np.flatnonzero(history_lengths(rows) == 0))
    views = {"Table": table}
    if (optional := _optional(rows, recipe)).any():
        views[f"Table, with {' and '.join(recipe.optional_features)} at 0"] = _zeroed(
            table, optional
        )
    views["Histories"] = at_least(rows, 1)
    if shortest_history > 1:
        views[f"Histories of {shortest_history} or more"] = at_least(rows, shortest_history)
    views |= {f"After {length} transfers": cut_short(rows, length) for length in _REPORTED_LENGTHS}
    views = {title: view for title, view in views.items() if len(view)}
    return {} if list(views) == ["Table"] else views


def _optional(rows: Dataset, recipe: DataRecipe) -> Bools:
    return np.array([recipe.is_optional(name) for name in rows.schema.names])


def _zeroed(rows: Dataset, columns: Bools) -> Dataset:
    return replace(rows, features=np.where(columns, np.float32(0), rows.features))
