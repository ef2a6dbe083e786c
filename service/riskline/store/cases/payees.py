"""Whom each customer has asked to pay, and whether that was released."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from riskline.domain import addresses
from riskline.domain.batches import Decisions
from riskline.domain.decisions import Decision
from riskline.domain.transfers import Direction
from riskline.store.backends import bulk
from riskline.store.cases.tables import cases, payees

# Stands for an erased customer, whose refused recipients stay refused. No key has a space in front.
ANYONE = " anyone"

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
    rows = set()
    for own in made:
        for row, details in own.details.items():
            if (screening := details.screening) and screening.direction is Direction.WITHDRAWAL:
                pair = addresses.key(own.subject_ids[row]), screening.address
                if not own.codes[row]:
                    rows.add((*pair, ""))
                # One that was cleared may have a case too, as in the audit sample.
                if row in own.case_ids:
                    rows.add((*pair, own.case_ids[row]))
    _insert(connection, rows)


def remember_late(connection: sa.Connection, opened: Iterable[tuple[Decision, str]]) -> None:
    """Takes decisions with the cases that they have been given since."""
    rows = {
        (addresses.key(made.subject_id), made.screening.address, case_id)
        for made, case_id in opened
        if made.screening and made.screening.direction is Direction.WITHDRAWAL
    }
    _insert(connection, rows)


def _insert(connection: sa.Connection, rows: set[tuple[str, str, str]]) -> None:
    bulk.insert_rows(connection, payees, payees.c.keys(), sorted(rows), on_conflict="DO NOTHING")


def paid_by(connection: sa.Connection, customers: Collection[str]) -> dict[str, list[str]]:
    """By each customer's key."""
    found: dict[str, list[str]] = {}
    for customer, address in _PAID.rows(connection, keys=list(customers)):
        found.setdefault(customer, []).append(address)
    return found


def refused(connection: sa.Connection, customers: Collection[str]) -> set[tuple[str, str]]:
    """The keys of customers and recipients, where such a payment stands ruled illicit."""
    rows = _REFUSED.rows(connection, keys=[*customers, ANYONE])
    return {(customer, addresses.key(address)) for customer, address in rows}


def forget(connection: sa.Connection, customer: str) -> int:
    """Returns how many rows went. A recipient that was ruled illicit is then refused to anyone."""
    own = payees.c.customer == customer
    illicit = sa.select(cases.c.id).where(cases.c.verdict == "ILLICIT")
    kept = sa.select(payees.c.address, payees.c.case_id).where(own, payees.c.case_id.in_(illicit))
    _insert(connection, {(ANYONE, address, case) for address, case in connection.execute(kept)})
    return connection.execute(sa.delete(payees).where(own)).rowcount
