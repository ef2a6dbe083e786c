"""What a customer's earlier withdrawals, and the operator's own wallets, say of the next one."""

from collections.abc import Mapping

from msgspec.structs import replace

from riskline.domain import addresses
from riskline.domain.decisions import Screening
from riskline.domain.policy import ListKind
from riskline.domain.transfers import Direction
from riskline.routing.look_alikes import resembled
from riskline.routing.router import Named
from riskline.store.backends.database import Connection
from riskline.store.cases import payees
from riskline.store.ledger import policies


def mark(connection: Connection, rows: Named) -> None:
    withdrawals = {
        row: own.screening
        for row, own in rows.details.items()
        if own.screening and own.screening.direction is Direction.WITHDRAWAL
    }
    if not withdrawals:
        return
    customers = {row: addresses.key(rows.subject_ids[row]) for row in withdrawals}
    paid = payees.paid_by(connection, set(customers.values()))
    refused = payees.refused(connection, set(customers.values()))
    inward = _paid_in(connection, withdrawals)
    for row, screening in withdrawals.items():
        recipient, payers = addresses.key(screening.address), (customers[row], payees.ANYONE)
        marked = screening._replace(
            looks_like=resembled(screening.address, paid.get(customers[row], ())),
            ruled_illicit=any((payer, recipient) in refused for payer in payers),
            paid_in=row in inward,
        )
        rows.details[row] = replace(rows.details[row], screening=marked)


def _paid_in(connection: Connection, withdrawals: Mapping[int, Screening]) -> set[int]:
    """Deposits with the wrong direction, which would be cleared without a look at their sender."""
    parties = {
        row: (addresses.key(own.transfer.sender), addresses.key(own.address))
        for row, own in withdrawals.items()
        if own.transfer and own.was_sent
    }
    listed = policies.listings(connection, {key for pair in parties.values() for key in pair})
    ours = {key for key, found in listed.items() if any(one.kind is ListKind.OWN for one in found)}
    return {row for row, (sender, payee) in parties.items() if payee in ours and sender not in ours}
