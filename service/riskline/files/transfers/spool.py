"""Several files as one run of transfers, all checked before the first is given out."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from riskline.domain.transfers import Direction, Transfer, in_smallest_unit
from riskline.files.decimal_mark import DecimalMark
from riskline.files.transfers.entries import EntryReader
from riskline.files.transfers.occurrences import Numbering, report

CHUNK_ROWS = 5_000


class Spooled(NamedTuple):
    transfers: list[Transfer]
    customers: Sequence[str]
    directions: Sequence[Direction | None]
    # The caller's own, in dollars.
    values: Sequence[Decimal | None]
    # Which rows another stands for: an earlier one that says the same, or one in a later block.
    repeated: Sequence[bool]


class TransferFiles:
    """Entering reads every file once, into a temporary file that `batches` replays."""

    def __init__(
        self,
        paths: Sequence[Path],
        *,
        tell: Callable[[str], None],
        wei: bool = False,
        decimal: DecimalMark | None = None,
        chain: str = "",
        direction: Direction | None = None,
        counted: Callable[[int], None] = lambda rows: None,
    ) -> None:
        """`tell` takes notes for the user, and `counted` the number of rows read so far."""
        self._paths, self._counted = paths, counted
        self._reader = EntryReader(tell, wei, decimal, chain, direction)
        self.rows = 0
        # By chain and token, from the rows that give them; None where those disagree.
        self._decimals: dict[tuple[str, str], int | None] = {}

    def __enter__(self) -> Self:
        with ExitStack() as resources, ExitStack() as scratch:
            self._spool = resources.enter_context(tempfile.TemporaryFile())
            numbering = Numbering(scratch)
            self._reader.join(self._paths)
            for file, path in enumerate(self._paths):
                self._take(file, path, numbering)
            self._occurrences, self._repeated = numbering.finish()
            self.repeats = int(self._repeated.sum())
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def batches(self) -> Iterator[Spooled]:
        """Every row, in the order of the files."""
        self._spool.seek(0)
        start = 0
        while start < self.rows:
            columns, customers, directions, values = pickle.load(self._spool)
            transfers = list(map(Transfer._make, zip(*columns, strict=True)))
            if self._decimals:
                transfers = list(map(self._with_decimals, transfers))
            rows = slice(start, start := start + len(transfers))
            occurrences = self._occurrences[rows]
            for row in np.flatnonzero(occurrences):
                transfers[row] = transfers[row]._replace(occurrence=int(occurrences[row]))
            yield Spooled(transfers, customers, directions, values, self._repeated[rows].tolist())

    def _with_decimals(self, transfer: Transfer) -> Transfer:
        decimals = self._decimals.get((transfer.chain, transfer.asset))
        if decimals is None or transfer.decimals is not None:
            return transfer
        exact = in_smallest_unit(transfer, decimals) if transfer.decimals_assumed else transfer
        return exact._replace(decimals=decimals)

    def _learn_decimals(self, transfers: Sequence[Transfer]) -> None:
        given = {(t.chain, t.asset, t.decimals) for t in transfers if t.decimals is not None}
        for chain, asset, decimals in given:
            if self._decimals.setdefault((chain, asset), decimals) != decimals:
                self._decimals[chain, asset] = None

    def _take(self, file: int, path: Path, numbering: Numbering) -> None:
        entries = self._reader.file(path)
        while chunk := list(islice(entries, CHUNK_ROWS)):
            numbering.add([report(each, row, file) for row, each in enumerate(chunk, self.rows)])
            transfers, *_, customers, directions, values = zip(*chunk, strict=True)
            self._learn_decimals(transfers)
            columns = list(zip(*transfers, strict=True))
            pickle.dump((columns, customers, directions, values), self._spool)
            self.rows += len(chunk)
            self._counted(self.rows)


def read_transfers(
    paths: Sequence[Path],
    *,
    tell: Callable[[str], None],
    wei: bool = False,
    decimal: DecimalMark | None = None,
    chain: str = "",
) -> Iterator[list[Transfer]]:
    """A transfer for each row. Rows that report the same transfer have the same identity."""
    with TransferFiles(paths, tell=tell, wei=wei, decimal=decimal, chain=chain) as files:
        yield from (batch.transfers for batch in files.batches())
