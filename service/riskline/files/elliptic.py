"""Files as the Elliptic data set is published: zipped or not, the features without a header."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

from riskline.domain.errors import InvalidInputError
from riskline.files import numbers
from riskline.files.decimal_mark import DecimalMark
from riskline.files.sheet_sources import DelimitedSource
from riskline.files.table import Table

FEATURES_FILE = "elliptic_txs_features.csv"
EDGES_FILE = "elliptic_txs_edgelist.csv"
CLASSES_FILE = "elliptic_txs_classes.csv"

ID, TIME_STEP = "txid", "time_step"
LOCAL = tuple(f"local_{number}" for number in range(1, 94))
AGGREGATED = tuple(f"aggregated_{number}" for number in range(1, 73))
_HEADERS = (ID, TIME_STEP, *LOCAL, *AGGREGATED)
# The header that pandas writes for a table that it read without one.
_NUMBERED = [str(column) for column in range(len(_HEADERS))]
# RuntimeError is what zipfile raises for a password, or a compression that it lacks.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def open_table(
    path: Path,
    usual_name: str,
    expected: Iterable[str] | None = (),
    decimal: DecimalMark | None = None,
) -> Table:
    """Like Table, but also takes a zipped CSV file, and the features file as it is published.

    Of several files in a zip, it takes the one called `usual_name`.
    """
    if path.suffix.lower() == ".zip" and path.is_file():
        try:
            return Table(_PublishedSource(_member(path, usual_name)), expected, decimal)
        except _ZIP_ERRORS as error:
            raise _unreadable(path, error) from error
    if path.suffix.lower() == ".csv" and path.is_file():
        return Table(_PublishedSource(path), expected, decimal)
    return Table(path, expected, decimal)


class _PublishedSource(DelimitedSource):
    def records(self) -> Iterator[tuple[int, list[str]]]:
        try:
            records = super().records()
            for line, cells in records:
                if _is_data(cells):
                    yield 0, [*_HEADERS, *cells[len(_HEADERS) :]]
                if cells != _NUMBERED:
                    yield line, cells
                yield from records
        except _ZIP_ERRORS as error:
            raise _unreadable(self.path, error) from error


def _is_data(cells: list[str]) -> bool:
    """Mostly numbers, so that one bad cell is reported as that, and not as a strange header."""
    if len(cells) < len(_HEADERS) or any(cells[len(_HEADERS) :]):
        return False
    return sum(bool(numbers.possible_marks(cell)) for cell in cells) > len(cells) / 2


def _member(path: Path, usual_name: str) -> Path:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not Path(name).name.startswith(".")]
    tables = [name for name in names if name.lower().endswith(".csv")]
    chosen = [name for name in tables if Path(name).name == usual_name] or tables
    if len(chosen) != 1:
        raise InvalidInputError(
            f"{path} holds {len(chosen)} CSV files; zip one alone, or unzip it and give that file"
        )
    # It opens and prints as a Path does, which is all that a source asks of one.
    return cast(Path, zipfile.Path(path, chosen[0]))


def _unreadable(path: Path, error: Exception) -> InvalidInputError:
    return InvalidInputError(f"{path} cannot be unzipped ({error}); download or zip it again")
