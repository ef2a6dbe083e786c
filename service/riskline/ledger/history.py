"""Reads an address's transfers in order, from the latest snapshot that will do."""

from collections.abc import Iterator

from riskline.domain.transfers import Transfer
from riskline.ledger.totals import Totals
from riskline.store.backends.database import Connection
from riskline.store.ledger import transfers
from riskline.store.ledger.transfers import FIRST

_PAGE = 1024
# Reading fewer transfers again costs less than saving a snapshot does.
_WORTH_A_SNAPSHOT = 16


class History:
    def __init__(self, connection: Connection, address: str, since: bytes, *, saves: bool) -> None:
        """It starts somewhere before `since`. Only a holder of the ledger's lock `saves`."""
        self._connection, self._address, self._saves = connection, address, saves
        self._start, saved = transfers.snapshot_before(connection, address, since)
        self.totals = Totals.restored(address, saved[0]) if saved else Totals(address)
        # All that it has received, by asset.
        self.inflow: dict[str, int] = saved[1] if saved else {}

    def through(self, last: bytes) -> Iterator[tuple[bytes, Transfer]]:
        """Yields each transfer with its place, once `totals` and `inflow` include it."""
        connection, address, totals, inflow = (
            self._connection,
            self._address,
            self.totals,
            self.inflow,
        )
        place, more = self._start, True
        while more:
            page = transfers.of_address(connection, address, place, last, _PAGE)
            if self._start != FIRST:
                marks = {mark for _, transfer in page for mark in totals.marks(transfer)}
                totals.seen.update(transfers.seen(connection, address, marks, self._start))
            new_marks = []
            for place, transfer in page:
                new_marks += [(mark, place) for mark in totals.add(transfer)]
                if transfer.payee == address and transfer.moves_funds:
                    inflow[transfer.asset] = inflow.get(transfer.asset, 0) + transfer.amount
                yield place, transfer
            if self._saves and len(page) >= _WORTH_A_SNAPSHOT:
                saved = [totals.saved(), inflow]
                transfers.save_snapshot(connection, address, place, saved, new_marks)
            more = len(page) == _PAGE
