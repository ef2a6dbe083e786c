"""Cells as numbers, with either decimal mark, and never by a silent guess."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskline.bundle.schema import FLOAT32_MAX
from riskline.domain.arrays import Bools, Float32s, Float64s
from riskline.domain.errors import InvalidInputError, quoted
from riskline.files.decimal_mark import DecimalMark


class NotANumberError(ValueError):
    def __init__(self, row: int, text: str) -> None:
        self.row, self.text = row, text


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '\u00a0\u202f]\d{{3}})+)"
    number = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?"
    return re.compile(rf"[+\-\u2212]?(?:{number}|nan|inf|infinity)", re.ASCII | re.IGNORECASE)


_PATTERNS = {DecimalMark.POINT: _pattern(".", ","), DecimalMark.COMMA: _pattern(",", ".")}
_PLAIN = {
    DecimalMark.POINT: str.maketrans("\u2212", "-", ", '\u00a0\u202f"),
    DecimalMark.COMMA: str.maketrans("\u2212,", "-.", ". '\u00a0\u202f"),
}
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d\d")
_TRUTH = {"true": 1.0, "false": 0.0}


def possible_marks(text: str) -> list[DecimalMark]:
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text)]


def doubt_about(text: str) -> str:
    return (
        f"{quoted(text)} could hold a decimal mark or a thousands separator; "
        "add --decimal point or --decimal comma"
    )


def plain(text: str, mark: DecimalMark) -> str | None:
    """The number as Python reads one, or None if it is not a number with this mark."""
    return text.translate(_PLAIN[mark]) if _PATTERNS[mark].fullmatch(text) else None


def check_unrounded(field: str, text: str) -> str:
    """For ids and wei, where every digit matters."""
    if _ROUNDED.fullmatch(text):
        raise InvalidInputError(
            f"{field} is {quoted(text)}: a spreadsheet or a float has rounded it, and its last "
            "digits are lost; export it again, with this column as text"
        )
    return text


def cells_with_a_mark(columns: Iterable[pa.Array]) -> Iterable[tuple[int, str]]:
    for column in columns:
        if pa.types.is_string(column.type):
            for row, text in enumerate(column.to_pylist()):
                if text and ("." in text or "," in text):
                    yield row, text.strip()


def to_numbers(column: pa.Array, mark: DecimalMark) -> tuple[Float64s, Bools]:
    """Returns a column's values, with NaN for the blanks, and which cells are blank."""
    kind = column.type
    if not (pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        column = _parse(to_text(column), mark_of(column, mark))
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values, column.is_null().to_numpy(zero_copy_only=False)


def mark_of(column: pa.Array, mark: DecimalMark) -> DecimalMark:
    """The file's mark is for its text. `to_text` writes any other column with a point."""
    return mark if pa.types.is_string(column.type) else DecimalMark.POINT


def to_text(column: pa.Array) -> pa.Array:
    """Trimmed text, with null for the blanks."""
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        text = pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())
    if pa.types.is_float64(column.type):
        # pandas stores whole numbers as floats where any is blank.
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
        text = pc.if_else(whole, column.cast(pa.int64(), safe=False).cast(pa.string()), text)
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)


def to_cells(column: pa.Array) -> list[str]:
    cells: list[str] = to_text(column).fill_null("").to_pylist()
    return cells


def _parse(text: pa.Array, mark: DecimalMark) -> pa.Array:
    if mark is DecimalMark.POINT:
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    values: list[float | None] = []
    for row, cell in enumerate(text.to_pylist()):
        if cell is None:
            values.append(None)
        elif number := plain(cell, mark):
            values.append(float(number))
        elif cell.lower() in _TRUTH:
            values.append(_TRUTH[cell.lower()])
        else:
            raise NotANumberError(row, cell)
    return pa.array(values, pa.float64())


def as_float32(values: Float64s) -> Float32s:
    """Spam tokens' amounts overflow. They become the largest float32, which is out of range."""
    capped = np.where(np.isinf(values), values, values.clip(-FLOAT32_MAX, FLOAT32_MAX))
    return capped.astype(np.float32)
