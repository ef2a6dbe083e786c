"""CSV and workbooks, with the titles and totals that people put around a table.

Both yield cells as text, so that an id such as 007 survives.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from riskline.domain.errors import InvalidInputError, quoted
from riskline.files.decimal_mark import DecimalMark
from riskline.files.source import (
    LINE_CHARACTERS,
    Chunk,
    Fraction,
    Records,
    lines,
    open_text,
    text_chunks,
)

# The header is looked for among this many rows.
TOP_ROWS = 30

_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum)(?: \(.*\))?:?", re.IGNORECASE)

csv.field_size_limit(LINE_CHARACTERS)


class Sheet:
    unit = "row"
    may_use_decimal_comma = False
    _advice = "give every column a name"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: set[str] = set()
        top = [cells for _, cells in islice(self.records(), TOP_ROWS)]
        self._titles = _count_titles(top)
        self.headers = without_numbering(top[self._titles]) if top else []

    def records(self) -> Records:
        """Every row that is not empty, from the very top."""
        raise NotImplementedError

    def chunks(self, columns: Sequence[int], mark: DecimalMark) -> Iterator[Chunk]:
        rows = self.without_total(islice(self.records(), self._titles + 1, None))
        rows = aligned(rows, self.headers, f"{self.path} {self.unit}", self._advice)
        return text_chunks(((at, [cells[c] for c in columns]) for at, cells in rows), mark)

    def without_total(self, rows: Records) -> Records:
        last = next(rows, None)
        for row in rows:
            assert last is not None
            yield last
            last = row
        if last is None:
            return
        if _TOTAL.fullmatch(name := next(filter(None, map(str.strip, last[1])))):
            self.notes.add(f"{self.path} {self.unit} {last[0]} is a {name} row, and was skipped.")
        else:
            yield last


class DelimitedSource(Sheet):
    unit = "line"

    def __init__(self, path: Path) -> None:
        self.path = path
        top = [line[:100_000] for line in islice(filter(str.strip, self._lines()), TOP_ROWS)]
        # Excel's hint, which exports put above the header.
        hint = re.match(rf"sep=([{_DELIMITERS}])", top[0]) if top else None
        self._hinted = bool(hint)
        self._delimiter = hint[1] if hint else delimiter_of(top)
        self.may_use_decimal_comma = self._delimiter != ","
        self._advice = quoting_advice(self._delimiter)
        super().__init__(path)

    def records(self) -> Records:
        return islice(delimited(self._lines(), self._delimiter, self.path), self._hinted, None)

    def _lines(self) -> Iterator[str]:
        with open_text(self.path) as file:
            yield from lines(file, self.path)


class WorkbookSource(Sheet):
    """The first sheet that is visible and not empty. A workbook is read whole."""

    def __init__(self, path: Path) -> None:
        try:
            with CalamineWorkbook.from_path(path) as book:
                visible = (s for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
                sheets = [book.get_sheet_by_name(sheet.name) for sheet in visible]
        except CalamineError as error:
            raise InvalidInputError(f"{path} cannot be read as a workbook: {error}") from error
        self._sheets = [sheet for sheet in sheets if sheet.height]
        super().__init__(path)
        if len(self._sheets) > 1:
            self.notes.add(f"Only sheet {quoted(self._sheets[0].name)} of {path} was read.")

    def records(self) -> Records:
        for sheet in self._sheets[:1]:
            for row, values in enumerate(sheet.iter_rows(), 1):
                cells = list(map(_cell_text, values))
                if any(map(str.strip, cells)):
                    yield row, cells


def delimited(text: Iterable[str], delimiter: str, name: object) -> Records:
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInputError(f"{name} line {line} is not valid CSV: {error}") from error


def delimiter_of(top: list[str]) -> str:
    """The one that finds the earliest header with rows of its own width below it."""

    def fit(delimiter: str) -> tuple[int, ...]:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows += filter(_width, csv.reader(top, delimiter=delimiter, skipinitialspace=True))
        titles = _count_titles(rows)
        header, *below = rows[titles:] or [[]]
        agree = sum(_width(cells) <= len(header) <= len(cells) for cells in below)
        return len(header) > 1, 2 * agree > len(below) or not below, -titles, len(header)

    return max(_DELIMITERS, key=fit)


def aligned(rows: Records, headers: list[str], place: str, advice: str) -> Records:
    """Refuses a row whose cells cannot be under their headers."""
    named = _width(headers)
    widths = {named, len(headers)}
    for count, (position, cells) in enumerate(rows):
        # Empty trailing cells are harmless on every row. On one, they mean shifted columns.
        if count == 0 and len(cells) > named:
            widths.add(len(cells))
        if len(cells) not in widths or "".join(cells[len(headers) :]).strip():
            raise InvalidInputError(
                f"{place} {position} has {len(cells)} cells, but the header has {named}; {advice}"
            )
        yield position, cells


def without_numbering(header: list[str]) -> list[str]:
    """Appending a pandas frame to a header with no line end gives a,b,c,d0,1,2,3."""
    width = (len(header) + 1) // 2
    if width < 4 or header[width:] != list(map(str, range(1, width))):
        return header
    last = header[width - 1]
    return [*header[: width - 1], last[:-1]] if last[1:].endswith("0") else header


def quoting_advice(delimiter: str) -> str:
    return f"remove what is not a row, and put a cell that holds {delimiter!r} in quotes"


def _count_titles(top: list[list[str]]) -> int:
    """A title is at most half as wide as the table."""
    widths = list(map(_width, top))
    return next((row for row, width in enumerate(widths) if 2 * width > max(widths)), 0)


def _width(cells: list[str]) -> int:
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _cell_text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    # A spreadsheet keeps 15 digits. The exponent shows that a longer number has lost some.
    if value.is_integer():
        return str(int(value)) if abs(value) < 1e15 else Fraction(f"{value:.14e}")
    return Fraction(value)
