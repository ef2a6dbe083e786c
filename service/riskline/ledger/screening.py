"""Records transfers, and says what the ledger knows of an address as of any of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from riskline.domain.assets import ETHER
from riskline.domain.batches import Screened
from riskline.domain.decisions import Exposure, Screening
from riskline.domain.transfers import Direction, Transfer
from riskline.ledger import exposure
from riskline.ledger.history import History
from riskline.store.backends import bulk
from riskline.store.backends.database import Connection
from riskline.store.ledger import policies, transfers
from riskline.store.ledger.transfers import LAST, Recorded

# In transfers read: the exposure that a call follows before it leaves the rest to the background.
_EXPOSURE_IN_A_CALL = 5_000


class Known(NamedTuple):
    screening: Screening
    # In the order of `domain.totals.NAMES`.
    totals: list[float]


def hold(connection: Connection) -> None:
    """Writers of the ledger and the lists take turns, so each sees all that came before."""
    bulk.hold(connection, bulk.Lock.LEDGER)


def record(connection: Connection, new: Iterable[Transfer]) -> Recorded:
    """The caller holds the ledger."""
    change = transfers.record(connection, new)
    if policies.versions(connection).lists:
        exposure.note_change(connection, change.since)
        exposure.catch_up(connection, _EXPOSURE_IN_A_CALL)
    return change


def look_up(
    connection: Connection, rows: Sequence[Screened], recorded: Recorded | None = None
) -> list[Known]:
    """A transfer's row needs the `recorded` change that holds it. Each history is read once."""
    wanted: dict[str, dict[bytes, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, (address, transfer, _) in enumerate(rows):
        place = recorded.known[transfer.identity].place if transfer and recorded else LAST
        wanted[address][place].append(row)
    has_lists = policies.versions(connection).lists
    tracer = exposure.Tracer(connection, list(wanted)) if has_lists else None
    found: dict[int, Known] = {}

    def note(row: int, history: History, place: bytes, transfer: Transfer | None) -> None:
        address, sent, direction = rows[row]
        share, asset = Exposure(), transfer.asset if transfer else ETHER
        inflow = history.inflow.get(asset, 0)
        if tracer and transfer and direction is Direction.DEPOSIT:
            share = tracer.passed_on(address, asset, place, inflow)
        elif tracer:
            # A withdrawal must not dilute the exposure that it is judged by.
            own = transfer.amount if transfer and transfer.moves_funds else 0
            share = tracer.held(address, asset, place, inflow - own)
        screening = Screening(address, sent, direction, history.totals.length, share)
        found[row] = Known(screening, history.totals.values())

    for address, places in wanted.items():
        history = History(connection, address, min(places), saves=recorded is not None)
        for place, transfer in history.through(max(places)):
            for row in places.get(place, ()):
                note(row, history, place, transfer)
        for row in places.get(LAST, ()):
            note(row, history, LAST, None)
    return [found[row] for row in range(len(rows))]
