"""Whom each customer has asked to pay, and whether that was released."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from riskline.domain import addresses
from riskline.domain.batches import Decisions
from riskline.domain.transfers import Direction
from riskline.store.backends import bulk
from riskline.store.cases.tables import payees

_PAID = bulk.Query(
    "SELECT customer, address FROM payees WHERE (case_id = '' OR EXISTS (SELECT 1 FROM cases "
    "WHERE id = case_id AND state = 'RESOLVED' AND verdict IN ('LICIT', 'CLEARED'))) "
    "AND customer {keys}"
)
_REFUSED = bulk.Query(
    "SELECT customer, address FROM payees WHERE EXISTS (SELECT 1 FROM cases "
    "WHERE id = case_id AND state = 'RESOLVED' AND verdict = 'ILLICIT') AND customer {keys}"
)


def remember(connection: sa.Connection, made: Iterable[Decisions]) -> None:
    rows = {
        (addresses.key(own.subject_ids[row]), screening.address, case_id)
        for own in made
        for row, details in own.details.items()
        if (screening := details.screening) and screening.direction is Direction.WITHDRAWAL
        for case_id in [own.case_ids[row] if own.codes[row] else ""]
    }
    bulk.insert_rows(connection, payees, payees.c.keys(), sorted(rows), on_conflict="DO NOTHING")


def paid_by(connection: sa.Connection, customers: Collection[str]) -> dict[str, list[str]]:
    """By each customer's key."""
    found: dict[str, list[str]] = {}
    for customer, address in _PAID.rows(connection, keys=list(customers)):
        found.setdefault(customer, []).append(address)
    return found


def refused(connection: sa.Connection, customers: Collection[str]) -> set[tuple[str, str]]:
    """The keys of customers and recipients, where such a payment stands ruled illicit."""
    rows = _REFUSED.rows(connection, keys=list(customers))
    return {(customer, addresses.key(address)) for customer, address in rows}
