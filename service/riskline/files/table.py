"""A user's file as named columns: the one place where input files are read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from riskline.bundle.schema import Feature, unusable
from riskline.domain import limits
from riskline.domain.arrays import Bools, Float32s
from riskline.domain.errors import InvalidInputError, quoted
from riskline.files import headers, json_source, numbers
from riskline.files.decimal_mark import DecimalMark
from riskline.files.json_source import JsonSource
from riskline.files.parquet_source import ParquetSource
from riskline.files.sheet_sources import DelimitedSource, WorkbookSource
from riskline.files.source import Chunk, Source, format_suffix

_SOURCES: dict[str, Callable[[Path], Source]] = {
    **dict.fromkeys((".parquet", ".pq"), ParquetSource),
    **dict.fromkeys(json_source.SUFFIXES, JsonSource),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), WorkbookSource),
}
_ADVICE = dict.fromkeys((".zip", ".xz", ".7z", ".tar", ".tgz"), "unpack it first")
_ADVICE[".numbers"] = "export it as CSV"


def check_readable(path: Path) -> None:
    if str(path) == "-":
        raise InvalidInputError("this command reads no pipe; save it as a file, and give that")
    if path.is_dir() and format_suffix(path) != ".parquet" and not any(path.glob("part-*.parquet")):
        raise InvalidInputError(f"{path} is a folder; give the files in it")
    if not path.is_file() and not path.is_dir():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InvalidInputError(f"{path} {problem}; give a CSV, Excel, Parquet or JSON file")
    if (suffix := format_suffix(path)) in _ADVICE:
        raise InvalidInputError(f"{path} is a {suffix} file; {_ADVICE[suffix]}")


def open_source(path: Path, otherwise: type[DelimitedSource] = DelimitedSource) -> Source:
    check_readable(path)
    kind = ParquetSource if path.is_dir() else _SOURCES.get(format_suffix(path), otherwise)
    return kind(path)


class FeatureRows(NamedTuple):
    positions: Sequence[int]
    features: Float32s
    # Which features were blank, and took their fill.
    blank: Bools
    # A list for each text column that was asked for.
    texts: list[list[str]]


class Table:
    def __init__(
        self,
        file: Path | Source,
        expected: Iterable[str] | None = (),
        decimal: DecimalMark | None = None,
    ) -> None:
        """`expected` names the columns that a schema knows; None while a schema is being made."""
        self.source = open_source(file) if isinstance(file, Path) else file
        self.path = self.source.path
        self._positions = headers.locate(self.source, expected)
        self._decimal = decimal
        if not self._positions:
            raise InvalidInputError(f"{self.path} is empty; it needs named columns and rows")

    @property
    def names(self) -> list[str]:
        named = {k: headers.canonical(self.source.headers[i]) for k, i in self._positions.items()}
        return [name if headers.key(name) == k else f"{name}_1" for k, name in named.items()]

    @property
    def renamed(self) -> list[str]:
        """The names given to repeated headers."""
        written = set(map(headers.canonical, self.source.headers))
        return [name for name in self.names if name not in written]

    def has(self, name: str) -> bool:
        return headers.key(name) in self._positions

    def id_column(self, chosen: str | None, usual: str = "") -> str | None:
        if chosen is not None:
            return chosen
        return next(filter(self.has, ("transaction_id", "id", usual)), None)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        if missing := [name for name in names if not self.has(name)]:
            headers.check_present(self.source)
            others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            start = ", ".join(quoted(header, 30) for header in self.source.headers[:3])
            transfers = self.has("from") or self.has("from_address") or self.has("sender")
            raise InvalidInputError(
                f"{self.path} is missing column {quoted(missing[0])}{others}; "
                f"its first row must name the columns, and starts with {start}"
                + "; for raw transfers, use riskline screen"
                * transfers
            )
        columns = [self._positions[headers.key(name)] for name in names]
        return self.source.chunks(columns, self._decimal or DecimalMark.POINT)

    def rows(
        self, features: Sequence[Feature], texts: Sequence[str] = (), *, cite_first: bool = True
    ) -> Iterator[FeatureRows]:
        """Yields checked rows, a chunk at a time. Messages cite the first text column as the id."""
        names = [feature.name for feature in features]
        mark = self.decimal_mark(names) if names else DecimalMark.POINT
        fills = np.array([np.nan if item.fill is None else item.fill for item in features])
        empty = True
        for chunk in self.chunks([*names, *texts]):
            empty = False
            cells = list(map(numbers.to_cells, chunk.columns[len(names) :]))
            for column, name in enumerate(texts):
                self._check(chunk, cells[column], name, is_id=cite_first and column == 0)
            ids = cells[0] if texts and cite_first else None
            yield FeatureRows(
                chunk.positions, *self._features(chunk, names, fills, mark, ids), cells
            )
        if empty:
            raise InvalidInputError(f"{self.path} has a header but no rows")

    def decimal_mark(self, names: Sequence[str], usual: DecimalMark | None = None) -> DecimalMark:
        """The first cell that can be read only one way settles it for the whole file."""
        if self._decimal is not None:
            return self._decimal
        doubt = None
        for chunk in self.chunks(names):
            for row, text in numbers.cells_with_a_mark(chunk.columns):
                marks = numbers.possible_marks(text)
                if len(marks) == 1:
                    self._decimal = marks[0]
                    return marks[0]
                if marks and ("," in text or self.source.may_use_decimal_comma):
                    doubt = doubt or (chunk.positions[row], text)
        if doubt and usual is None:
            raise self.error(doubt[0], numbers.doubt_about(doubt[1]))
        self._decimal = usual or DecimalMark.POINT
        return self._decimal

    def error(self, position: int, problem: str, row_id: str = "") -> InvalidInputError:
        row = f" (id {quoted(row_id)})" if row_id else ""
        return InvalidInputError(f"{self.path} {self.source.unit} {position}{row}: {problem}")

    def _check(self, chunk: Chunk, cells: list[str], name: str, *, is_id: bool) -> None:
        field = f"column {quoted(name)}"
        for position, cell in zip(chunk.positions, cells, strict=True):
            try:
                limits.check_text(field, cell, required=True)
                if is_id:
                    numbers.check_unrounded(field, cell)
            except InvalidInputError as error:
                raise self.error(position, str(error)) from None

    def _features(
        self,
        chunk: Chunk,
        names: list[str],
        fills: np.ndarray,
        mark: DecimalMark,
        ids: list[str] | None,
    ) -> tuple[Float32s, Bools]:
        def refuse(row: int, column: int, problem: str) -> InvalidInputError:
            row_id = ids[row] if ids else ""
            return self.error(
                chunk.positions[row], f"feature {quoted(names[column])} {problem}", row_id
            )

        values = np.empty((len(chunk.positions), len(names)))
        blank = np.empty(values.shape, bool)
        for column in range(len(names)):
            try:
                values[:, column], blank[:, column] = numbers.to_numbers(
                    chunk.columns[column], mark
                )
            except numbers.NotANumberError as error:
                problem = f"is {quoted(error.text)}, not a number with a decimal {mark}"
                raise refuse(error.row, column, problem) from None
        features = numbers.as_float32(np.where(blank, fills, values))
        if not (finite := np.isfinite(features)).all():
            row, column = np.argwhere(~finite)[0].tolist()
            if blank[row, column]:
                raise refuse(row, column, "is blank and has no fill; give a number")
            raise refuse(row, column, unusable(values[row, column]))
        return features, blank
