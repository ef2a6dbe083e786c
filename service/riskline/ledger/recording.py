"""Changes to the ledger's transfers, with all that must be worked out again after them.

The caller holds the ledger.
"""

from collections.abc import Sequence
from itertools import chain

from riskline.domain.transfers import END_OF_TIME
from riskline.ledger.exposure import following, roles
from riskline.ledger.profile import Profile
from riskline.store.backends.database import Connection
from riskline.store.ledger import (
    accounts,
    backlog,
    rechecks,
    state,
    summaries,
    taints,
    transfers,
)
from riskline.store.ledger.transfers import Change, Row
from riskline.store.log import terms

# In transfers read: the exposure that a call follows, beside one for each of its own transfers.
_EXPOSURE_IN_A_CALL = 500


def record(connection: Connection, rows: Sequence[Row]) -> Change:
    return _follow_up(connection, transfers.record(connection, rows))


def mark_block(
    connection: Connection, chain: str, block: int, block_hash: str, *, withdrawn: bool
) -> Change:
    change = transfers.mark_block(connection, chain, block, block_hash, withdrawn=withdrawn)
    return _follow_up(connection, change)


def _follow_up(connection: Connection, change: Change) -> Change:
    since: dict[str, int] = {}
    for row in (*change.entered, *change.left):
        for account in (row.sender, row.payee):
            if row.time < since.get(account, END_OF_TIME):
                since[account] = row.time
    if not since:
        return change
    summaries.HISTORIES.forget(connection, since)
    _unsee(connection, change.left)
    if state.read(connection).lists_version:
        _follow_exposure(connection, change, since)
    return change


def _unsee(connection: Connection, left: Sequence[Row]) -> None:
    for row in left:
        transfer = row.transfer
        for account, address in (row.sender, transfer.sender), (row.payee, transfer.payee):
            marks = Profile.restored(address, row.chain).marks(transfer)
            summaries.drop_sightings(connection, account, [*chain(*marks)], row.time)


def _follow_exposure(connection: Connection, change: Change, since: dict[str, int]) -> None:
    """Most accounts have nothing to pass on."""
    reached = set(taints.traced(connection, since))
    others = since.keys() - reached
    reached.update(
        own for own, role in roles.of_accounts(connection, others).items() if role.categories
    )
    if not reached:
        return
    taints.replace(connection, dict.fromkeys((row.identity for row in change.left), taints.CLEAN))
    changed = {account: since[account] for account in reached}
    backlog.add(connection, changed)
    # Late history changes the shares behind decisions that were made without it.
    late = map(accounts.key_of, backlog.late_among(connection, changed))
    rechecks.add(connection, list(map(terms.scored, late)))
    following.follow(connection, reached, _EXPOSURE_IN_A_CALL + len(change.entered))
