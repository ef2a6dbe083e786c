"""Labelled addresses as rows of totals, from their transfers."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from riskline.bundle.schema import Feature, Schema
from riskline.domain.addresses import folded
from riskline.domain.arrays import Float32s
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.totals import NAMES
from riskline.domain.transfers import Transfer
from riskline.files import headers
from riskline.ledger.totals import Totals
from riskline.training.dataset import Dataset, Texts
from riskline.training.labelled_addresses import HistoryFiles, read_labelled
from riskline.training.recipe import LONGEST_BEGINNING, DataRecipe


def totals_schema(recipe: DataRecipe) -> Schema:
    names = NAMES if recipe.features is None else map(headers.canonical, recipe.features)
    features = tuple(Feature(name=name, fill=recipe.fill_of(name)) for name in names)
    return Schema(features=features, id_column="address")


def read_histories(
    files: HistoryFiles,
    recipe: DataRecipe,
    schema: Schema,
    notes: list[str],
    taken: Iterable[str] = (),
) -> tuple[Dataset, Texts | None]:
    """A row for each address but those `taken`, and its part if the list gives one."""
    if others := [name for name in schema.names if name not in NAMES]:
        raise InvalidInputError(
            f"feature {quoted(others[0])} is not among the totals that transfers give; "
            "keep to those in the recipe's data.features, or leave out --transfers"
        )
    listed = read_labelled(files, recipe, notes)
    whole, beginnings = zip(*map(_totals, listed.addresses, listed.histories), strict=True)

    reasons = [
        (np.array([not len(one) for one in beginnings]), "have no transfer in these files"),
        (np.isin(listed.addresses, list(map(folded, taken))), "are also rows of --data"),
    ]
    kept = listed.usable(reasons, notes)
    features = _columns(np.array(whole), schema)
    rows = Dataset(
        schema,
        features,
        listed.labels,
        blank=np.zeros(features.shape, bool),
        ids=np.array(listed.addresses, object),
        beginnings=np.fromiter(beginnings, object),
    )
    return rows.take(kept), None if listed.parts is None else listed.parts[kept]


def history_lengths(rows: Dataset) -> np.ndarray:
    """0 for a table's row, and at most LONGEST_BEGINNING."""
    if rows.beginnings is None:
        return np.zeros(len(rows), int)
    return np.array([0 if one is None else len(one) for one in rows.beginnings], int)


def at_least(rows: Dataset, length: int) -> Dataset:
    return rows.take(np.flatnonzero(history_lengths(rows) >= length))


def cut_short(rows: Dataset, length: int) -> Dataset:
    """The addresses that have that many transfers, as they stood after them."""
    rows = at_least(rows, length)
    if rows.beginnings is None or not len(rows):
        return rows
    totals = np.array([beginning[length - 1] for beginning in rows.beginnings])
    return replace(rows, features=_columns(totals, rows.schema))


def _totals(address: str, ordered: list[Transfer]) -> tuple[list[float], Float32s]:
    """At the end, and after each of the first transfers."""
    totals = Totals(address, ordered[0].chain) if ordered else Totals(address)
    beginning: list[list[float]] = []
    for transfer in ordered:
        totals.add(transfer)
        if len(beginning) < totals.length <= LONGEST_BEGINNING:
            beginning.append(totals.values())
    return totals.values(), np.array(beginning, np.float32)


def _columns(totals: np.ndarray, schema: Schema) -> Float32s:
    return np.ascontiguousarray(totals[:, [NAMES.index(name) for name in schema.names]], np.float32)
