"""What a file's rows leave out or contradict, so that exposure cannot follow all their money."""

from collections.abc import Iterator

from riskline.domain.cases import SECOND
from riskline.domain.transfers import Transfer
from riskline.files.transfers.families.plain import STAND_IN


class BlindSpots:
    """It compares neighbours only, since exports are in order of time or of block."""

    def __init__(self, name: object) -> None:
        self._name, self._mistimed = name, 0
        self._last: Transfer | None = None
        self._hashless_assets: set[str] = set()

    def add(self, transfer: Transfer) -> None:
        if transfer.hash.startswith(STAND_IN):
            self._hashless_assets.add(transfer.asset)
        self._mistimed += self._last is not None and _times_contradict(self._last, transfer)
        self._last = transfer

    def notes(self) -> Iterator[str]:
        if len(self._hashless_assets) > 1:
            yield (
                f"Warning: {self._name} has several assets and rows with no hash, so their swaps "
                "cannot be seen, and swapped money looks clean. Give each transaction's hash."
            )
        if self._mistimed:
            yield (
                f"Warning: {self._name} has times that contradict their blocks or transactions, so "
                "money may seem to leave before it came, and look clean. Give each row its "
                f"block's time. Such rows: {self._mistimed:,}."
            )


def _times_contradict(one: Transfer, other: Transfer) -> bool:
    later_by = other.time // SECOND - one.time // SECOND
    if not later_by or one.chain != other.chain:
        return False
    if one.block is None or other.block is None:
        return one.hash == other.hash
    return later_by * (other.block - one.block) <= 0
