"""Cells as numbers, with either decimal mark, and never by a silent guess."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskline.domain.arrays import Bools, Float32s, Float64s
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
_TRUTH = {"true": 1.0, "false": 0.0}


def possible_marks(text: str) -> list[DecimalMark]:
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text)]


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
        column = _parse(to_text(column), mark)
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values, column.is_null().to_numpy(zero_copy_only=False)


def to_text(column: pa.Array) -> pa.Array:
    """Trimmed text, with null for the blanks."""
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        text = pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)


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
        elif _PATTERNS[mark].fullmatch(cell):
            values.append(float(cell.translate(_PLAIN[mark])))
        elif cell.lower() in _TRUTH:
            values.append(_TRUTH[cell.lower()])
        else:
            raise NotANumberError(row, cell)
    return pa.array(values, pa.float64())


def as_float32(values: Float64s) -> Float32s:
    """An overflow becomes infinity, for the caller to report."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
