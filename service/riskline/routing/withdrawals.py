"""What a customer's earlier withdrawals say of the next one."""

from msgspec.structs import replace

from riskline.domain import addresses
from riskline.domain.transfers import Direction
from riskline.routing.look_alikes import resembled
from riskline.routing.router import Named
from riskline.store.backends.database import Connection
from riskline.store.cases import payees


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
    for row, screening in withdrawals.items():
        recipient, payers = addresses.key(screening.address), (customers[row], payees.ANYONE)
        marked = screening._replace(
            looks_like=resembled(screening.address, paid.get(customers[row], ())),
            ruled_illicit=any((payer, recipient) in refused for payer in payers),
        )
        rows.details[row] = replace(rows.details[row], screening=marked)
