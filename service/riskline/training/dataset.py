"""Labelled rows, read from a user's file."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from riskline.bundle.schema import Feature, Schema
from riskline.domain.arrays import Bools, Float32s, Float64s, Indices
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import Transfer
from riskline.files import headers, numbers, times
from riskline.files.decimal_mark import DecimalMark
from riskline.files.table import Table
from riskline.ledger.habits import Habits
from riskline.training.columns import choose_features
from riskline.training.recipe import DataRecipe

Texts = NDArray[np.object_]

_BINARY = {"0": False, "false": False, "1": True, "true": True}
# As a spreadsheet or pandas writes a whole number.
_WHOLE = re.compile(r"(-?\d+)[.,]0+")


class Moment(NamedTuple):
    """A payment, with its sender's habits just before it."""

    habits: Habits
    payment: Transfer


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    features: Float32s
    labels: Bools
    blank: Bools
    ids: Texts | None = None
    # As written in the file, and as numbers that sort.
    time_texts: Texts | None = None
    times: Float64s | None = None
    groups: Texts | None = None
    # An address's totals after each of its first transfers; None for a row from a table.
    beginnings: NDArray[np.object_] | None = None
    # The Moment behind a row of habits; None for any other row.
    moments: NDArray[np.object_] | None = None
    # Where each moment's address came from, if its list says.
    sources: Texts | None = None

    @property
    def thin(self) -> Bools:
        """The moments that the service reviews as THIN_HISTORY, whatever their score."""
        if self.moments is None:
            return np.zeros(len(self), bool)
        thin = [bool(one and not one.habits.is_funded(one.payment)) for one in self.moments]
        return np.array(thin, bool)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Indices) -> Self:
        columns: dict[str, Any] = {
            k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        return replace(self, **columns)

    def keep_features(self, names: tuple[str, ...]) -> Self:
        if names == self.schema.names:
            return self
        columns = [self.schema.names.index(name) for name in names]
        schema = Schema(
            features=tuple(self.schema.features[column] for column in columns),
            id_column=self.schema.id_column,
            unused_columns=(
                *self.schema.unused_columns,
                *(name for name in self.schema.names if name not in names),
            ),
        )
        features = np.ascontiguousarray(self.features[:, columns])
        return replace(self, schema=schema, features=features, blank=self.blank[:, columns])

    def digest(self) -> str:
        """The same for the same numbers, however the file was saved."""
        return hashlib.sha256(self.features.tobytes() + self.labels.tobytes()).hexdigest()[:16]

    def row_digests(self) -> list[str]:
        """Equal for rows with equal features, in any data set."""
        # Adding zero turns -0 into 0.
        rows = self.features + np.float32(0)
        return [hashlib.blake2b(row.tobytes(), digest_size=8).hexdigest() for row in rows]

    def without(self, row_digests: Collection[str]) -> Self:
        if not (unwanted := set(row_digests)):
            return self
        return self.take(np.flatnonzero([item not in unwanted for item in self.row_digests()]))

    def followed_by(self, other: "Dataset") -> "Dataset":
        """Both sets of rows, without times. Where only one has groups, the other's ids serve."""

        def both(*columns: Texts | None) -> Texts | None:
            known = [column for column in columns if column is not None]
            return np.concatenate(known) if len(known) == len(columns) else None

        def padded(*columns: NDArray[np.object_] | None) -> NDArray[np.object_] | None:
            if all(column is None for column in columns):
                return None
            sized = zip(columns, map(len, pair), strict=True)
            return both(*(np.full(size, None) if own is None else own for own, size in sized))

        pair = self, other
        groups = None
        if any(rows.groups is not None for rows in pair):
            groups = both(*(rows.ids if rows.groups is None else rows.groups for rows in pair))
        return Dataset(
            self.schema,
            features=np.concatenate([self.features, other.features]),
            labels=np.concatenate([self.labels, other.labels]),
            blank=np.concatenate([self.blank, other.blank]),
            ids=both(self.ids, other.ids),
            groups=groups,
            beginnings=padded(self.beginnings, other.beginnings),
            moments=padded(self.moments, other.moments),
        )

    def row_keys(self) -> Indices:
        """Equal for rows with equal features."""
        rows = np.ascontiguousarray(self.features + np.float32(0))
        whole = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize)))
        return np.unique(whole.ravel(), return_inverse=True)[1]


def read_dataset(
    path: Path,
    recipe: DataRecipe,
    notes: list[str],
    decimal: DecimalMark | None = None,
    schema: Schema | None = None,
    *,
    optional: Collection[str] = (),
) -> Dataset:
    """Reads the given schema's features, or else the recipe's, and adds its choices to `notes`.

    `optional` holds the roles, such as "time", whose columns may be absent.
    """
    known = [*schema.names, *schema.unused_columns] if schema else recipe.features
    table = Table(path, known, decimal)
    if not table.has(recipe.label_column):
        start = ", ".join(quoted(header, 30) for header in table.source.headers[:3])
        raise InvalidInputError(
            f"{path} has no column {quoted(recipe.label_column)}; name the labels with "
            f"--label-column. Its first row must be the header, and starts with {start}"
        )
    roles = {
        "id": recipe.id_column or table.id_column(None),
        "label": recipe.label_column,
        "time": recipe.time_column,
        "group": recipe.group_column,
    }
    texts = {
        k: name for k, name in roles.items() if name and (table.has(name) or k not in optional)
    }
    schema = schema or _schema(table, recipe, texts, notes)

    chunks = list(table.rows(schema.features, list(texts.values()), cite_first="id" in texts))
    notes += sorted(table.source.notes)
    positions = [position for chunk in chunks for position in chunk.positions]
    cells = {
        role: np.array([cell for chunk in chunks for cell in chunk.texts[column]], object)
        for column, role in enumerate(texts)
    }
    return Dataset(
        schema,
        features=np.concatenate([chunk.features for chunk in chunks]),
        labels=parsed_labels(cells["label"], recipe.illicit, table, positions),
        blank=np.concatenate([chunk.blank for chunk in chunks]),
        ids=cells.get("id"),
        time_texts=cells.get("time"),
        times=_times(cells["time"], table, positions) if "time" in cells else None,
        groups=cells.get("group"),
    )


def _schema(table: Table, recipe: DataRecipe, texts: dict[str, str], notes: list[str]) -> Schema:
    reserved = {headers.key(name): role for role, name in texts.items()}
    if recipe.features is None:
        names, unused = choose_features(table, set(reserved), notes)
    else:
        names, unused = [headers.canonical(name) for name in recipe.features], []
        if not names or len(set(map(headers.key, names))) < len(names) or not all(names):
            raise InvalidInputError("the recipe's data.features must be distinct column names")
    for name in names:
        if role := reserved.get(headers.key(name)):
            raise InvalidInputError(f"column {quoted(name)} is both a feature and the {role}")
    return Schema(
        features=tuple(Feature(name=name, fill=recipe.fill_of(name)) for name in names),
        id_column=headers.canonical(texts.get("id", "")),
        unused_columns=tuple(unused),
    )


def parsed_labels(cells: Texts, illicit: str | None, table: Table, positions: list[int]) -> Bools:
    spellings = {cell: _label_name(cell) for cell in set(cells)}
    folded = [spellings[cell] for cell in cells]
    chosen = None if illicit is None else _label_name(illicit)
    names = [name for name, _ in Counter(folded).most_common()]
    if all(name in _BINARY for name in (*names, chosen or "1")):
        return np.array([_BINARY[name] == _BINARY[chosen or "1"] for name in folded])
    if len(names) > 2:
        # Unlabelled rows may be the most common kind, and are still the stray one.
        names.sort(key=lambda name: (name != chosen, name not in _BINARY))
    listed = " and ".join(map(quoted, names[:2]))
    if len(names) > 2:
        row = folded.index(names[2])
        problem = f"label {quoted(cells[row])} is a third class beside {listed}; keep two"
        raise table.error(positions[row], problem)
    if chosen is None or (len(names) == 2 and chosen not in names):
        raise InvalidInputError(
            f"the labels in {table.path} are {listed}; name the illicit one with --illicit"
        )
    return np.array([name == chosen for name in folded])


def _label_name(cell: str) -> str:
    name = cell.strip().casefold()
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name


def _times(cells: Texts, table: Table, positions: list[int]) -> Float64s:
    numeric = numbers.possible_marks(cells[0])
    moments = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            moments[row] = float(cell) if numeric else times.date(cell) / 1e6
        except ValueError:
            moments[row] = np.nan
        if not np.isfinite(moments[row]):
            problem = f"time {quoted(cell)} cannot be read; use only numbers or only ISO 8601"
            raise table.error(positions[row], problem)
    return moments
