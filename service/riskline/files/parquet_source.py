"""Parquet: one file, or a folder of parts as Spark writes it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from riskline.domain.errors import InvalidInputError
from riskline.files.decimal_mark import DecimalMark
from riskline.files.source import Chunk, chunk_rows

_TEXTS = (pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


class ParquetSource:
    unit = "row"
    may_use_decimal_comma = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: set[str] = set()
        with self._explained():
            schema = self._folder().schema if path.is_dir() else pq.read_schema(path)
        self.headers: list[str] = schema.names

    def chunks(self, columns: Sequence[int], mark: DecimalMark) -> Iterator[Chunk]:
        row = 1
        with self._explained():
            # Whole rows, since columns are asked for by position and names may repeat.
            for batch in self._batches(chunk_rows(len(self.headers))):
                if positions := range(row, row + batch.num_rows):
                    yield Chunk(positions, [_plain(batch.column(column)) for column in columns])
                row += batch.num_rows

    def _batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        if self.path.is_dir():
            folder = self._folder()
            for part in folder.get_fragments():
                yield from part.to_batches(
                    folder.schema, batch_size=rows, batch_readahead=0, use_threads=False
                )
            return
        # A small buffer keeps a large row group from being read at once.
        with pq.ParquetFile(self.path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield from file.iter_batches(rows, use_threads=False)

    def _folder(self) -> "pa.dataset.Dataset":
        import pyarrow.dataset

        return pyarrow.dataset.dataset(self.path, format="parquet", partitioning="hive")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise InvalidInputError(f"{self.path} cannot be read as Parquet: {error}") from error


def _plain(column: pa.Array) -> pa.Array:
    """Every kind of text as Arrow's one plain kind."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type in _BYTES or pa.types.is_fixed_size_binary(column.type):
        return pa.array([_spelt(value) if value else None for value in column.to_pylist()], "utf8")
    return column.cast(pa.string()) if column.type in _TEXTS else column


def _spelt(value: bytes) -> str:
    # Hive and Impala store text as bytes.
    text = value.decode(errors="surrogateescape")
    return text if text.isprintable() else "0x" + value.hex()
