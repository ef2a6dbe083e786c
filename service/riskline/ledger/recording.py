"""Changes to the ledger's transfers, with all that must be worked out again after them.

The caller holds the ledger.
"""

from collections.abc import Sequence

from riskline.domain.policy import ListKind
from riskline.domain.transfers import END_OF_TIME
from riskline.ledger.exposure import following
from riskline.ledger.totals import Totals
from riskline.store.backends.database import Connection
from riskline.store.ledger import (
    accounts,
    backlog,
    policies,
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
            summaries.drop_sightings(connection, account, Totals(address).marks(transfer), row.time)


def _follow_exposure(connection: Connection, change: Change, since: dict[str, int]) -> None:
    """Most accounts have nothing to pass on."""
    reached = set(taints.traced(connection, since))
    others = {row.sender for row in change.entered} - reached
    listed = policies.listings(connection, list(map(accounts.key_of, others)))
    denied = {key for key, own in listed.items() if own[0].kind is ListKind.DENY}
    reached.update(account for account in others if accounts.key_of(account) in denied)
    if not reached:
        return
    taints.replace(connection, dict.fromkeys(row.identity for row in change.left))
    backlog.add(connection, {account: since[account] for account in reached})
    # Without a clean receipt, the rest is more exposed.
    poorer = {terms.scored(row.transfer.payee) for row in change.left if row.payee in reached}
    rechecks.add(connection, poorer)
    following.follow(connection, reached, _EXPOSURE_IN_A_CALL + len(change.entered))
