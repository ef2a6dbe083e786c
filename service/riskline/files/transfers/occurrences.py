"""Numbers the like transfers of a transaction, the same whatever their order or source.

Like transfers share a chain, hash, kind, asset and parties. They are numbered by falling amount,
which every source gives; one that lists empty calls too then numbers the others no differently.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riskline.domain.arrays import Bools
from riskline.domain.transfers import Direction, Transfer
from riskline.files.transfers.cells import Origin
from riskline.files.transfers.families.plain import STAND_IN
from riskline.files.transfers.rows import ReadRow

_PARTS = 32


class Report(NamedTuple):
    """What numbering needs of a row."""

    likeness: int
    row: int
    # A file, or one listing of it.
    file: int
    # Sources differ in their units, so amounts are compared only within one origin.
    origin: int
    # The amount's size, and its last bits to settle ties.
    size: float
    low_bits: int
    failed: bool
    countable: bool
    log: int
    withdrawal: bool
    # A transaction that is reported in two blocks has moved to the later. -1 if unknown.
    block: int


_RECORD = np.dtype(list(zip(Report._fields, "qqqbdI??q?q", strict=True)))


def report(entry: ReadRow, row: int, file: int = 0) -> Report:
    transfer = entry.transfer
    parties = transfer.sender, transfer.recipient
    # Equal rows with no hash are separate transfers, in whatever blocks.
    block = -1 if transfer.block is None or transfer.hash.startswith(STAND_IN) else transfer.block
    return Report(
        hash((transfer.chain, transfer.hash, transfer.kind, transfer.asset, parties)),
        row,
        hash((file, entry.listing)),
        -entry.origin if transfer.decimals_assumed else entry.origin,
        float(transfer.amount),
        transfer.amount & 0xFFFF_FFFF,
        transfer.failed,
        entry.countable,
        entry.log,
        entry.direction is Direction.WITHDRAWAL,
        block,
    )


def number(like: Sequence[Report]) -> dict[int, int]:
    """Each row's occurrence, lowest first. Where files overlap, the one with more rows counts."""
    found: dict[tuple[int, int], dict[tuple[object, ...], int]] = {}
    repeats: Counter[tuple[object, ...]] = Counter()
    occurrences = {}
    latest = max(each.block for each in like)
    for each in sorted(like, key=lambda r: (-r.size, r.low_bits, r.failed, r.log, r.row)):
        # A spreadsheet or a float may have rounded one file's amounts.
        amount = f"{each.size:.9e}"
        block = latest if each.block < 0 else each.block
        repeats[each.file, block, amount] += 1
        which = amount, each.log, repeats[each.file, block, amount] if each.log < 0 else 0
        distinct = found.setdefault((each.origin, block), {})
        occurrences[each.row] = distinct.setdefault(which, len(distinct)) if each.countable else 0
    return occurrences


def numbered(entries: Sequence[ReadRow]) -> list[Transfer]:
    """For rows that are few enough to hold, and that have all of their transactions' like rows."""
    alike: dict[int, list[Report]] = defaultdict(list)
    for row, entry in enumerate(entries):
        own = report(entry, row)
        alike[own.likeness].append(own)
    transfers = [entry.transfer for entry in entries]
    for like in alike.values():
        for row, occurrence in number(like).items() if len(like) > 1 else ():
            transfers[row] = transfers[row]._replace(occurrence=occurrence)
    return transfers


def of_transaction(transfers: list[Transfer]) -> list[Transfer]:
    """For one transaction's transfers, each of which is listed once."""
    if len({(own.kind, own.asset, own.sender, own.recipient) for own in transfers}) == len(
        transfers
    ):
        return transfers
    return numbered([ReadRow(own, Origin.ETL, True, -1, "", "", None, None) for own in transfers])


class Numbering:
    """Takes every row's report. They wait on disk in parts, so that memory stays flat."""

    def __init__(self, resources: ExitStack) -> None:
        self._parts = [resources.enter_context(tempfile.TemporaryFile()) for _ in range(_PARTS)]  # noqa: SIM115
        self._rows = 0

    def add(self, reports: list[Report]) -> None:
        records = np.array(reports, _RECORD)
        homes = records["likeness"] % _PARTS
        for home, part in enumerate(self._parts):
            part.write(records[homes == home].tobytes())
        self._rows += len(reports)

    def finish(self) -> tuple[NDArray[np.int32], Bools]:
        """Each row's occurrence, and whether another row stands for its transfer and direction."""
        occurrences, repeated = np.zeros(self._rows, np.int32), np.zeros(self._rows, bool)
        for part in self._parts:
            part.seek(0)
            records = np.frombuffer(part.read(), _RECORD)
            values, counts = np.unique(records["likeness"], return_counts=True)
            records = records[np.isin(records["likeness"], values[counts > 1])]
            ordered = records[np.argsort(records["likeness"], kind="stable")]
            reports = (Report._make(record.item()) for record in ordered)
            for _, group in groupby(reports, key=lambda each: each.likeness):
                like, seen = list(group), set()
                numbers = number(like)
                latest = max(each.block for each in like)
                for each in sorted(like, key=lambda each: 0 <= each.block < latest):
                    occurrences[each.row] = occurrence = numbers[each.row]
                    repeated[each.row] = (occurrence, each.withdrawal) in seen
                    seen.add((occurrence, each.withdrawal))
        return occurrences, repeated
