"""Parquet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from riskline.domain.errors import InvalidInputError
from riskline.files.source import Chunk, chunk_rows


class ParquetSource:
    unit = "row"
    may_use_decimal_comma = False

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            self.headers: list[str] = file.schema_arrow.names

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        row = 1
        with self._open() as file:
            # Whole rows, since columns are asked for by position and names may repeat.
            for batch in file.iter_batches(chunk_rows(len(self.headers)), use_threads=False):
                positions = range(row, row + batch.num_rows)
                yield Chunk(positions, [batch.column(column) for column in columns])
                row += batch.num_rows

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            # A small buffer keeps a large row group from being read at once.
            with pq.ParquetFile(self.path, buffer_size=1 << 16, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise InvalidInputError(f"{self.path} cannot be read as Parquet: {error}") from error
