"""Withdraws blocks, and tells callers of the decided transfers that left the chain with them.

The caller holds the ledger.
"""

from riskline.domain import ids
from riskline.domain.cases import Event, EventKind
from riskline.ledger import recording
from riskline.ledger.ledger import withdrawn_among
from riskline.store.backends.database import Connection
from riskline.store.log import decisions, events
from riskline.store.sources import departures, followers


def mark_block(
    connection: Connection, chain: str, block: int, block_hash: str, *, withdrawn: bool
) -> Event:
    """The caller appends the event, after it has taken its other locks."""
    change = recording.mark_block(connection, chain, block, block_hash, withdrawn=withdrawn)
    departures.add(connection, chain, (row.transfer.id for row in change.left))
    count = len({row.identity for row in (*change.entered, *change.left)})
    kind = EventKind.BLOCK_WITHDRAWN if withdrawn else EventKind.BLOCK_RESTORED
    note = f"{chain} block {block} {block_hash}".strip() + f"; {count:,} transfers changed"
    return Event(kind, ids.now(), "", note, details={"transfers": count})


def announce(connection: Connection, chain: str) -> None:
    """Most of a withdrawn block's transfers are in the next ones, so read those first."""
    found = decisions.with_terms(connection, names := departures.take(connection, chain))
    stored = decisions.with_late_cases(connection, list(found)[::-1])
    latest = {one.decision.transaction_id: one.decision for one in stored}
    made = [latest[name] for name in names if name in latest]
    gone = withdrawn_among(connection, made)
    left = [decision for decision in made if decision.id in gone]
    followers.forget_deposits(connection, [decision.transaction_id for decision in left])
    for decision in left:
        event = Event(
            EventKind.TRANSFER_WITHDRAWN,
            ids.now(),
            model=decision.provenance.model,
            transaction_id=decision.transaction_id,
            decision_id=decision.id,
        )
        events.append(connection, event)
