"""What every file format provides."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol, TextIO

import pyarrow as pa

from riskline.domain.errors import InvalidInputError
from riskline.files.decimal_mark import DecimalMark

LINE_CHARACTERS = 4 * 1024 * 1024

_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")
# Chunks are sized in cells, so that a wide file takes no more memory than a narrow one.
_CHUNK_CELLS = 100_000
_CHUNK_ROWS = 2_000

# Each row's position in its file, and its cells.
Records = Iterator[tuple[int, list[str]]]


class Chunk(NamedTuple):
    # Where each row is in the file, counted in the source's `unit`.
    positions: Sequence[int]
    columns: list[pa.Array]


class Source(Protocol):
    path: Path
    headers: list[str]
    # "line", "row" or "item".
    unit: str
    # Whether a number such as 1.234 could have been written with a thousands separator.
    may_use_decimal_comma: bool
    # What has been left out so far, for the user to know.
    notes: set[str]

    def chunks(self, columns: Sequence[int], mark: DecimalMark) -> Iterator[Chunk]:
        """Reads the given columns from the start. A number that becomes text takes `mark`."""


class Fraction(str):
    """A number that its format stores as one, so that its point is no thousands separator."""

    def written_with(self, mark: DecimalMark) -> str:
        return self.replace(".", ",") if mark is DecimalMark.COMMA else self


def chunk_rows(width: int) -> int:
    return max(1, min(_CHUNK_ROWS, _CHUNK_CELLS // max(width, 1)))


def text_chunks(rows: Records, mark: DecimalMark) -> Iterator[Chunk]:
    for first in rows:
        more = islice(rows, chunk_rows(len(first[1])) - 1)
        positions, cells = zip(*chain([first], more), strict=True)
        columns: Iterable[Sequence[str]] = zip(*cells, strict=True)
        if mark is DecimalMark.COMMA:
            columns = (
                [cell.written_with(mark) if isinstance(cell, Fraction) else cell for cell in column]
                for column in columns
            )
        yield Chunk(positions, [pa.array(column, pa.string()) for column in columns])


def format_suffix(path: Path) -> str:
    """.csv for both a.CSV and a.csv.gz"""
    return (Path(path.stem) if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    suffix = path.suffix.lower()
    codec = pa.Codec.detect("name" + suffix).name if suffix in _COMPRESSED else None
    stream = pa.input_stream(path, codec) if codec else path.open("rb")
    try:
        with stream:
            yield stream
    except OSError as error:
        if not codec:
            raise
        raise InvalidInputError(f"{path} cannot be unpacked ({error}); fetch it again") from error


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with open_bytes(path) as stream:
        try:
            with io.TextIOWrapper(stream, encoding="utf-8-sig", newline="") as file:
                yield file
        except UnicodeDecodeError as error:
            raise InvalidInputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def lines(file: TextIO, name: object, limit: int = LINE_CHARACTERS) -> Iterator[str]:
    while line := file.readline(limit):
        if len(line) == limit:
            raise InvalidInputError(f"{name} has a line past the limit of {limit >> 20} MiB")
        yield line
