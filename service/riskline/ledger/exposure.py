"""Follows funds forward from denied addresses, through any number of hops.

A transfer's taint depends only on earlier transfers, so working an address out again whenever its
inputs change always ends at the same result. Amounts are whole numbers, so it is exact.
"""

from collections import Counter
from collections.abc import Mapping

from riskline.domain.decisions import Exposure
from riskline.domain.policy import ListKind
from riskline.ledger.history import History
from riskline.store.backends.database import Connection
from riskline.store.ledger import policies, taints, transfers
from riskline.store.ledger.taints import Taint
from riskline.store.ledger.transfers import LAST
from riskline.store.log import terms

# An address passes nothing on while its exposure is below one part in this many.
_DUST = 100
_PATH_ENDS = 32
# In transfers read: what taking up an address costs.
_ADDRESS_COST = 20


def note_change(connection: Connection, since: Mapping[str, bytes]) -> None:
    """Takes the places from which histories changed. Most addresses have nothing to pass on."""
    addresses = list(since)
    listed = policies.listings(connection, addresses)
    denied = [address for address, own in listed.items() if own[0].kind is ListKind.DENY]
    tainted = [
        address for address in taints.tainted(connection, addresses) if address not in listed
    ]
    taints.add_work(connection, {address: since[address] for address in (*denied, *tainted)})


def catch_up(connection: Connection, budget: int) -> bool:
    """Works until about `budget` transfers are read, and returns whether more is left."""
    while budget > 0:
        if (work := taints.take_work(connection)) is None:
            return False
        budget -= _ADDRESS_COST + _pass_on(connection, *work)
    return taints.has_work(connection)


def _pass_on(connection: Connection, address: str, since: bytes) -> int:
    """Works out the taint of what the address sent from a place on. Returns the transfers read."""
    listed = policies.listings(connection, [address]).get(address)
    denied = bool(listed and listed[0].kind is ListKind.DENY)
    sends = transfers.sends_from(connection, address, since)
    received = taints.into(connection, [address])[address][::-1] if sends and not listed else []
    new, read = set[Taint](), 0
    if received or (denied and sends):
        start = max(since, received[-1].place) if received else since
        history, tainted = History(connection, address, start, saves=True), Counter[str]()
        for place, transfer in history.through(LAST):
            read += 1
            while received and received[-1].place < place:
                tainted[received[-1].asset] += received.pop().amount
            if place < since or transfer.sender != address or not transfer.moves_funds:
                continue
            bad, whole = tainted[transfer.asset], history.inflow.get(transfer.asset, 0)
            if denied:
                bad = whole = 1
            if whole and bad * _DUST >= whole and (part := transfer.amount * bad // whole):
                new.add(Taint(transfer.payee, place, address, transfer.asset, part))

    old = taints.out_of(connection, address, since)
    taints.replace(connection, old - new, new - old)
    latest_first = sorted(old ^ new, key=lambda taint: taint.place, reverse=True)
    taints.add_work(connection, {taint.payee: taint.place for taint in latest_first})
    taints.add_rechecks(connection, {terms.scored(taint.payee) for taint in new - old})
    return read


class Tracer:
    """Reads exposures and their paths. It remembers what it read, so it serves one transaction."""

    def __init__(self, connection: Connection, addresses: list[str]) -> None:
        self._connection = connection
        self._received = taints.into(connection, addresses)
        self._listed = policies.listings(connection, addresses)
        self._asked = set(addresses)
        self._catching_up = taints.has_work(connection)

    def held(self, address: str, asset: str, before: bytes, inflow: int) -> Exposure:
        """`inflow` is all that the address received of the asset before that place."""
        if not (sources := self._sources(address, asset, before)):
            return Exposure(catching_up=self._catching_up)
        path = [max(sources, key=_weight)]
        while self._kind(path[-1].sender) is not ListKind.DENY and (
            earlier := self._sources(path[-1].sender, asset, path[-1].place)
        ):
            path.append(max(earlier, key=_weight))
        shown = path if len(path) <= 2 * _PATH_ENDS else path[:_PATH_ENDS] + path[-_PATH_ENDS:]
        hops = [transfers.sent(self._connection, hop.sender, hop.place) for hop in reversed(shown)]
        # While work is left, a taint can outlast the transfer that it was part of.
        share = min(sum(taint.amount for taint in sources) / (inflow or 1), 1.0)
        return Exposure(share, tuple(filter(None, hops)), len(path), self._catching_up)

    def passed_on(self, sender: str, asset: str, before: bytes, inflow: int) -> Exposure:
        if kind := self._kind(sender):
            return Exposure(float(kind is ListKind.DENY), catching_up=self._catching_up)
        return self.held(sender, asset, before, inflow)

    def _sources(self, address: str, asset: str, before: bytes) -> list[Taint]:
        if address not in self._received:
            self._received |= taints.into(self._connection, [address])
        return [t for t in self._received[address] if t.asset == asset and t.place < before]

    def _kind(self, address: str) -> ListKind | None:
        if address not in self._asked:
            self._asked.add(address)
            self._listed |= policies.listings(self._connection, [address])
        return self._listed[address][0].kind if address in self._listed else None


def _weight(taint: Taint) -> tuple[int, bytes]:
    return taint.amount, taint.place
