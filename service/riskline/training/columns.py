"""Chooses the features of a file that no recipe describes, and says what it leaves out."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from riskline.domain import limits
from riskline.domain.arrays import Float64s
from riskline.domain.errors import InvalidInputError, quoted
from riskline.files import headers, numbers
from riskline.files.decimal_mark import DecimalMark
from riskline.files.table import Table

_INDEX_NAME = re.compile(r"(index|idx|id|row|rowid|rownumber|unnamed\d*|indexlevel\d+)")


@dataclass
class _Profile:
    numeric: int = 0
    text: int = 0
    example: str = ""
    whole: bool = True
    increments: int = 0
    lowest: float = np.inf
    highest: float = -np.inf
    seen: set[float] = field(default_factory=set)

    def add(self, column: pa.Array, mark: DecimalMark) -> None:
        try:
            values, blank = numbers.to_numbers(column, mark)
        except numbers.NotANumberError as error:
            cells = numbers.to_text(column).drop_null().to_pylist()[:100]
            numeric = sum(bool(numbers.possible_marks(cell)) for cell in cells)
            self.numeric += numeric
            self.text += max(len(cells) - numeric, 1)
            self.example = self.example or error.text
        else:
            self._add_numbers(values[~blank])

    def _add_numbers(self, values: Float64s) -> None:
        self.numeric += len(values)
        # Values that are not finite are reported, by line, when the column is read.
        values = np.nan_to_num(values, posinf=1e300, neginf=-1e300, nan=1e300)
        self.whole = self.whole and bool((values == np.round(values)).all())
        self.increments += int((np.abs(np.diff(values)) == 1).sum())
        self.lowest = min(self.lowest, values.min(initial=np.inf))
        self.highest = max(self.highest, values.max(initial=-np.inf))
        if self.whole and len(self.seen) < 1000:
            self.seen.update(values.tolist())

    def objection(self, name: str) -> str | None:
        # A column of numbers with a stray word is kept, so that reading it reports the word.
        if self.text > self.numeric:
            return f"it holds text, such as {quoted(self.example, 30)}"
        if self.text:
            return None
        if not self.numeric:
            return "it is empty"
        if self.lowest == self.highest:
            return "it is constant"
        many = len(self.seen) >= min(self.numeric, 1000) / 2
        counts_rows = self.increments > 0.9 * self.numeric
        numbers_rows = self.highest - self.lowest + 1 == self.numeric
        if _INDEX_NAME.fullmatch(headers.key(name)) or (
            self.whole and many and (counts_rows or numbers_rows)
        ):
            return "it looks like a row index, a likely leak"
        return None


def choose_features(
    table: Table, reserved: set[str], notes: list[str]
) -> tuple[list[str], list[str]]:
    """Returns the usable columns, and the others. `reserved` holds the keys with another role."""
    names = [name for name in table.names if headers.key(name) not in reserved]
    if len(names) > limits.FEATURES:
        raise InvalidInputError(
            f"{table.path} has {len(names):,} columns; the limit is {limits.FEATURES:,} features"
        )
    for name in names:
        limits.check_text(f"header {quoted(name, 30)}", name)
    notes += [f"A repeated header is read as {quoted(name)}." for name in table.renamed]
    mark = table.decimal_mark(names)
    profiles = [_Profile() for _ in names]
    rows = 0
    for chunk in table.chunks(names):
        rows += len(chunk.positions)
        for profile, column in zip(profiles, chunk.columns, strict=True):
            profile.add(column, mark)
    if not rows:
        raise InvalidInputError(f"{table.path} has a header but no rows")

    objections = {n: profile.objection(n) for n, profile in zip(names, profiles, strict=True)}
    notes += [f"Dropped column {quoted(n)}: {why}." for n, why in objections.items() if why]
    kept = [name for name in names if not objections[name]]
    if not kept:
        raise InvalidInputError(f"{table.path} has no numeric column that varies between rows")
    return kept, [name for name in names if objections[name]]
