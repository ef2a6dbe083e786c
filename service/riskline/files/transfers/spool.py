"""Several files as one run of transfers, all checked before the first is given out."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from riskline.domain.assets import USUAL_DECIMALS
from riskline.domain.transfers import LARGEST_AMOUNT, Direction, Transfer
from riskline.files.decimal_mark import DecimalMark
from riskline.files.transfers.entries import EntryReader
from riskline.files.transfers.occurrences import Numbering, report

CHUNK_ROWS = 5_000


class Spooled(NamedTuple):
    transfers: list[Transfer]
    customers: Sequence[str]
    directions: Sequence[Direction | None]
    # Which rows say again what an earlier one did, as where two exports overlap.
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
        counted: Callable[[int], None] = lambda rows: None,
    ) -> None:
        """`tell` takes notes for the user, and `counted` the number of rows read so far."""
        self._paths, self._counted = paths, counted
        self._reader = EntryReader(tell, wei, decimal)
        self.rows = 0
        # By token, from the rows that give them.
        self._decimals: dict[str, int] = {}

    def __enter__(self) -> Self:
        with ExitStack() as resources, ExitStack() as scratch:
            self._spool = resources.enter_context(tempfile.TemporaryFile())
            numbering = Numbering(scratch)
            for file, path in enumerate(self._reader.learn_times(self._paths)):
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
            columns, customers, directions, assumed = pickle.load(self._spool)
            transfers = list(map(Transfer._make, zip(*columns, strict=True)))
            if self._decimals:
                transfers = list(map(self._rescaled, transfers, assumed))
            rows = slice(start, start := start + len(transfers))
            occurrences = self._occurrences[rows]
            for row in np.flatnonzero(occurrences):
                transfers[row] = transfers[row]._replace(occurrence=int(occurrences[row]))
            yield Spooled(transfers, customers, directions, self._repeated[rows].tolist())

    def _rescaled(self, transfer: Transfer, assumed: bool) -> Transfer:
        """Amounts of one token on two scales would make its exposure meaningless."""
        if transfer.decimals is not None or transfer.asset not in self._decimals:
            return transfer
        decimals, amount = self._decimals[transfer.asset], transfer.amount
        if assumed:
            amount = min(amount * 10**decimals // 10**USUAL_DECIMALS, LARGEST_AMOUNT)
        return transfer._replace(amount=amount, decimals=decimals)

    def _take(self, file: int, path: Path, numbering: Numbering) -> None:
        entries = self._reader.file(path)
        while chunk := list(islice(entries, CHUNK_ROWS)):
            numbered = enumerate(chunk, self.rows)
            numbering.add(
                [report(each, row, file, origin.value) for row, (origin, each) in numbered]
            )
            transfers, _, _, *beside = zip(*(each for _, each in chunk), strict=True)
            self._decimals |= {t.asset: t.decimals for t in transfers if t.decimals is not None}
            pickle.dump((list(zip(*transfers, strict=True)), *beside), self._spool)
            self.rows += len(chunk)
            self._counted(self.rows)


def read_transfers(
    paths: Sequence[Path],
    *,
    tell: Callable[[str], None],
    wei: bool = False,
    decimal: DecimalMark | None = None,
) -> Iterator[list[Transfer]]:
    """A transfer for each row. Rows that report the same transfer have the same identity."""
    with TransferFiles(paths, tell=tell, wei=wei, decimal=decimal) as files:
        yield from (batch.transfers for batch in files.batches())
