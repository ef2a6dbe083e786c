"""Erases a customer in one transaction, whose event vouches for every record that it rewrote."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from riskline.domain import ids, limits
from riskline.domain.cases import CaseState, Event, EventKind
from riskline.domain.errors import ConflictError
from riskline.store.backends import bulk, rewriting
from riskline.store.backends.database import Database
from riskline.store.cases.tables import cases, deferred_findings
from riskline.store.erasure import from_decisions, from_events, from_ledger, search
from riskline.store.erasure.customer import Customer
from riskline.store.ledger import state
from riskline.store.ledger.list_tables import listed
from riskline.store.ledger.tables import rechecks
from riskline.store.log import amendments, decisions, earlier, events
from riskline.store.sources import followers
from riskline.store.sources.tables import followed_deposits

_ALWAYS_OUT_OF_REACH = (
    "backups, exported evidence, logs, trained models, and what callers and webhooks were sent",
    "on-chain facts, such as addresses and transfers, and each decision's features and scores",
    "the chain's old hashes, which can confirm a right guess at all that a record has lost",
    "notes on other customers' cases that describe this one without its id",
)


class Erased(NamedTuple):
    decisions: int
    cases: int
    # False if nothing named the customer.
    changed: bool
    out_of_reach: list[str]


def erase(database: Database, customer_id: str, actor: str) -> Erased:
    limits.check_text("the customer", customer_id.strip(), required=True)
    # Only what is sealed can be vouched for.
    while database.write(earlier.seal_step):
        pass
    customer, leads = Customer(customer_id), search.Leads()
    # The long read holds nobody up. The transaction then reads only what came since.
    with database.read() as connection:
        search.extend(connection, customer, leads)
    erased = database.write(partial(_erase, customer, leads, actor))
    old_bytes = database.write(rewriting.wipe_free_space)
    erased.out_of_reach.extend(filter(None, (old_bytes, *_ALWAYS_OUT_OF_REACH)))
    return erased


def _erase(
    customer: Customer, leads: search.Leads, actor: str, connection: sa.Connection
) -> Erased:
    state.hold(connection)
    rewriting.stop_writers(connection)
    search.extend(connection, customer, leads)
    found = [s for s in from_decisions.found(connection, leads) if customer.owns(s.decision)]
    own = [
        stored.decision
        for part in bulk.in_parts(found)
        for stored in decisions.with_late_cases(connection, list(part))
    ]
    case_ids = {decision.case_id for decision in own if decision.case_id}
    _refuse_unfinished(connection, customer, case_ids)
    _refuse_coming_cases(connection, customer, [decision.id for decision in own])
    for decision in own:
        customer.rename(decision)

    before = amendments.of_erasures(connection)
    with rewriting.unguarded(connection):
        list_digests = from_ledger.erase_entries(connection, customer)
        scope = from_events.Scope(
            decision_ids={decision.id for decision in own},
            case_ids=case_ids,
            event_ids={*leads.events, *list_digests},
            list_digests=list_digests,
        )
        digests = from_decisions.erase(connection, customer, leads, before)
        digests |= from_events.erase(connection, customer, scope, before)
    changed = bool(from_ledger.erase_rest(connection, customer) or digests)
    if changed:
        rewritten = {str(position): digests[position].hex() for position in sorted(digests)}
        note = f"decisions: {len(own)}, cases: {len(case_ids)}, records rewritten: {len(digests)}"
        details = {"rewritten": rewritten}
        event = Event(EventKind.CUSTOMER_ERASED, ids.now(), actor, note, details=details)
        events.append(connection, event)

    kept = list(from_ledger.kept(connection, customer))
    if not customer.is_telling:
        why = "is an address" if customer.is_address else "is a number or a short word"
        kept.append(f"the id in other customers' notes and attributes, since it {why}")
    return Erased(len(own), len(case_ids), changed, kept)


def _refuse_unfinished(
    connection: sa.Connection, customer: Customer, case_ids: Collection[str]
) -> None:
    unsettled = (cases.c.state != str(CaseState.RESOLVED)) | cases.c.reopener.is_not(None)
    for part in bulk.in_parts(sorted(case_ids)):
        for case_id in connection.scalars(
            sa.select(cases.c.id).where(unsettled, cases.c.id.in_(part))
        ):
            raise ConflictError(f"the customer's case {case_id} is open; resolve it, then erase")
    waiting = sa.select(followed_deposits.c.content).where(followed_deposits.c.content != "")
    for content in connection.scalars(waiting).all():
        deposit = msgspec.json.decode(content, type=followers.Deposit)
        if customer.is_(deposit.customer):
            raise ConflictError(
                f"the customer's deposit {deposit.transfer.id} awaits its decision; "
                "let riskline serve make it, then erase"
            )


def _refuse_coming_cases(
    connection: sa.Connection, customer: Customer, decision_ids: Sequence[str]
) -> None:
    """Without the id, a recheck would find nothing."""
    deferred = deferred_findings.c.decision_id
    queries = [sa.select(deferred).where(deferred.in_(p)) for p in bulk.in_parts(decision_ids)]
    if decision_ids:
        own = rechecks.c.term == customer.key, listed.c.key == rechecks.c.term
        queries.append(sa.select(rechecks.c.term).where(*own))
    if any(connection.scalar(query.limit(1)) for query in queries):
        raise ConflictError(
            "a recheck may yet open a case on the customer; let riskline serve end it, then erase"
        )
