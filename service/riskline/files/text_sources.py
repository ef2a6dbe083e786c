"""CSV and JSON Lines. Both yield cells as text, so that an id such as 007 survives."""

import csv
import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa

from riskline.domain.errors import InvalidInputError, quoted
from riskline.files.source import Chunk, chunk_rows

_DELIMITERS = ",;\t|"
_LINE_CHARACTERS = 4 * 1024 * 1024

_Rows = Iterator[tuple[int, list[str]]]


class DelimitedSource:
    unit = "line"

    def __init__(self, path: Path) -> None:
        self.path = path
        start = "".join(islice(_lines(path), 20))
        header = next((line for line in start.splitlines() if line.strip()), "")
        self._delimiter = max(
            _DELIMITERS,
            key=lambda mark: len(next(csv.reader([header[:100_000]], delimiter=mark), [])),
        )
        # Excel's hint, which exports put above the header.
        self._hinted = start.startswith(f"sep={self._delimiter}")
        self.may_use_decimal_comma = self._delimiter != ","
        _, self.headers = next(self._records(), (0, []))

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        return _chunks(self._data_rows(), columns, len(self.headers))

    def _data_rows(self) -> _Rows:
        named = max(index for index, name in enumerate(self.headers) if name.strip()) + 1
        widths = {named, len(self.headers)}
        for count, (line, cells) in enumerate(islice(self._records(), 1, None)):
            # Empty trailing cells are harmless on every row. On one, they mean shifted columns.
            if count == 0 and len(cells) > named:
                widths.add(len(cells))
            if len(cells) not in widths or "".join(cells[len(self.headers) :]).strip():
                raise InvalidInputError(
                    f"{self.path} line {line} has {len(cells)} cells, but the header has {named}; "
                    f"the header must come first, and a cell that holds {self._delimiter!r} "
                    "needs quotes"
                )
            yield line, cells

    def _records(self) -> _Rows:
        reader = csv.reader(
            _lines(self.path), delimiter=self._delimiter, skipinitialspace=True, strict=True
        )
        line = 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)) and not (self._hinted and line == 1):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InvalidInputError(f"{self.path} line {line} is not valid CSV: {error}") from error


class JsonLinesSource:
    unit = "line"
    may_use_decimal_comma = False

    def __init__(self, path: Path) -> None:
        self.path = path
        _, first = next(self._objects(), (0, ()))
        self.headers = [key for key, _ in first]

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        keys = [self.headers[column] for column in columns]
        return _chunks(self._rows(keys), range(len(keys)), len(keys))

    def _rows(self, keys: list[str]) -> _Rows:
        for line, pairs in self._objects():
            values = dict(pairs)
            if len(values) < len(pairs):
                names = [key for key, _ in pairs]
                repeated = next(name for name in values if names.count(name) > 1)
                raise InvalidInputError(f"{self.path} line {line} has {quoted(repeated)} twice")
            try:
                yield line, [_text(values[key]) for key in keys]
            except KeyError as error:
                raise InvalidInputError(
                    f"{self.path} line {line}: {quoted(error.args[0])} is missing; "
                    "every line needs it, with null for a blank"
                ) from None

    def _objects(self) -> Iterator[tuple[int, tuple[tuple[str, object], ...]]]:
        decoder = json.JSONDecoder(
            parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=tuple
        )
        for line, text in enumerate(_lines(self.path), 1):
            if not text.strip():
                continue
            try:
                pairs = decoder.decode(text)
            except (ValueError, RecursionError):
                pairs = None
            if not isinstance(pairs, tuple):
                raise InvalidInputError(
                    f"{self.path} line {line} is not a JSON object; write one object on each line"
                )
            yield line, pairs


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            while line := file.readline(_LINE_CHARACTERS):
                if len(line) == _LINE_CHARACTERS:
                    raise InvalidInputError(f"{path} has a line past the limit of 4 MiB")
                yield line
    except UnicodeDecodeError as error:
        raise InvalidInputError(
            f'{path} is not UTF-8 text; save it as "CSV UTF-8", JSON Lines or Parquet'
        ) from error


def _chunks(rows: _Rows, columns: Sequence[int], width: int) -> Iterator[Chunk]:
    for first in rows:
        lines, cells = zip(*chain([first], islice(rows, chunk_rows(width) - 1)), strict=True)
        by_column = list(zip(*cells, strict=False))
        yield Chunk(lines, [pa.array(by_column[column], pa.string()) for column in columns])
