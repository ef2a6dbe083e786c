"""Takes a customer out of events, and out of the cases and labels that copy them."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from riskline.domain.addresses import folded
from riskline.domain.cases import EventKind
from riskline.store.backends import bulk
from riskline.store.cases.tables import cases, late_labels
from riskline.store.erasure.customer import Customer
from riskline.store.log import amendments, events, tables
from riskline.store.log.amendments import Amendments
from riskline.store.log.seal import row_digest

_events = tables.events.c
# Their notes name entries, in brackets.
_OF_LISTS = (EventKind.LIST_CHANGED, EventKind.CHANGE_PROPOSED)


class Scope(NamedTuple):
    decision_ids: Collection[str]
    case_ids: Collection[str]
    # Of events that may name the customer, or that seal a list's version that did.
    event_ids: Collection[int]
    # By the id of its event: the new digest of a list's version.
    list_digests: Mapping[int, str]


def erase(
    connection: sa.Connection, customer: Customer, scope: Scope, before: Amendments
) -> dict[int, bytes]:
    """Returns the new digests, by position."""
    digests = {}
    for row in {row.id: row for row in _rows(connection, scope)}.values():
        old = row._asdict()
        new = old | _erased(customer, scope, row)
        if new == old or row.kind in amendments.KINDS:
            continue
        # A person's request has a digest of what they wrote.
        if row.actor:
            new |= {"request_id": None, "request_digest": None}
        position = row.position
        if position is None:
            [position] = amendments.positions_of_earlier(connection, [events.key(row.id)]).values()
        amendments.require_intact(connection, before, {position: row_digest(row)})
        connection.execute(sa.update(tables.events).values(new).where(_events.id == row.id))
        _follow(connection, row, new)
        digests[position] = row_digest(new.values())
    return digests


def _rows(connection: sa.Connection, scope: Scope) -> Iterator[sa.Row[Any]]:
    wanted = (
        (_events.decision_id, scope.decision_ids),
        (_events.case_id, scope.case_ids),
        (_events.id, scope.event_ids),
    )
    for column, keys in wanted:
        for part in bulk.in_parts(list(keys)):
            yield from connection.execute(
                sa.select(*_events[events.SEALED]).where(column.in_(part))
            )


def _erased(customer: Customer, scope: Scope, row: sa.Row[Any]) -> dict[str, Any]:
    stored, note = json.loads(row.details or "{}"), row.note or ""
    details = dict(stored)
    exported = customer.is_(details.get("subject"))
    own = exported or row.decision_id in scope.decision_ids or row.case_id in scope.case_ids
    if exported:
        details["subject"] = ""
    if own:
        note = "" if row.actor or exported else customer.out_of(note)
    elif row.kind in _OF_LISTS and not customer.is_address:
        lead, bracket, named = note.partition("(")
        note = customer.out_of_others(lead) + bracket + customer.out_of(named)
    else:
        note = customer.out_of_others(note)
    if row.id in scope.list_digests:
        details["sha256"] = scope.list_digests[row.id]
    if "proposal" in details and (note != (row.note or "") or details != stored):
        details["proposal"] = ""

    name = row.transaction_id or ""
    if row.decision_id in scope.decision_ids:
        name = customer.own_name(name)
    elif customer.is_telling:
        name = customer.name(name)
    changed = {"note": note or None, "transaction_id": name or None}
    if details != stored:
        changed["details"] = json.dumps(details)
    names_it = customer.is_telling and customer.is_in(row.request_id)
    if names_it or (own and row.actor and customer.is_part_of(row.request_id)):
        changed |= {"request_id": None, "request_digest": None}
    return changed


def _follow(connection: sa.Connection, old: sa.Row[Any], new: dict[str, Any]) -> None:
    case = sa.update(cases).where(cases.c.id == old.case_id)
    if old.kind == EventKind.CASE_OPENED and new["transaction_id"] != old.transaction_id:
        connection.execute(case.values(transaction_id=folded(new["transaction_id"])))
    if old.note and old.kind in (EventKind.VERDICT_PROPOSED, EventKind.CASE_RESOLVED):
        connection.execute(case.where(cases.c.note == old.note).values(note=new["note"] or ""))
    if old.kind == EventKind.LABEL_ADDED:
        label = sa.update(late_labels).where(late_labels.c.decision_id == old.decision_id)
        connection.execute(label.values(note=new["note"]))
