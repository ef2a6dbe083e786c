"""Takes a customer out of decisions: call records, their terms, and earlier rows."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.decisions import Decision, Stored, Transaction
from riskline.store.backends import bulk
from riskline.store.erasure.customer import Customer
from riskline.store.erasure.search import Leads
from riskline.store.log import amendments, earlier, lookups, records, terms
from riskline.store.log.amendments import Amendments
from riskline.store.log.seal import row_digest
from riskline.store.log.tables import calls, decisions, requests


def found(connection: sa.Connection, leads: Leads) -> Iterator[Stored]:
    for _, record in _records(connection, leads):
        yield from record.read()
    for part in bulk.in_parts(sorted(leads.earlier)):
        yield from earlier.where(connection, decisions.c.id.in_(part))


def erase(
    connection: sa.Connection, customer: Customer, leads: Leads, before: Amendments
) -> dict[int, bytes]:
    """Returns the new digests, by position."""
    digests, prefixes = dict[int, bytes](), set[str]()
    hashes = terms.hashes(customer.spellings)
    moves = []
    for position, record in _records(connection, leads):
        new, live = record, set()
        for stored in record.read():
            _, row = ids.locate(stored.decision.id) or (0, 0)
            live.add(index := row % records.ROWS)
            if (erased := _erased(customer, stored)) is not None:
                new = new.rewritten(index, *erased)
                prefixes.add(ids.prefix_of(stored.decision.id))
        for index in set(terms.rows_with(record.terms, hashes)) - live:
            new = new._replace(terms=terms.replaced(new.terms, index, []))
        if new != record:
            amendments.require_intact(connection, before, {position: record.digest()})
            change = sa.update(calls).values(terms=new.terms, body=new.body)
            connection.execute(change.where(calls.c.position == position))
            digests[position] = new.digest()
            moves.append(lookups.Move(position, record.place, record.terms, new.terms))
    lookups.amend(connection, moves, hashes)

    for key, position in amendments.positions_of_earlier(connection, leads.earlier).items():
        own = decisions.c.id == key
        for stored in earlier.where(connection, own):
            if (erased := _erased(customer, stored)) is not None:
                old = connection.execute(sa.select(decisions).where(own)).one()
                amendments.require_intact(connection, before, {position: row_digest(old)})
                values = old._asdict() | _columns(*erased)
                connection.execute(sa.update(decisions).values(_columns(*erased)).where(own))
                digests[position] = row_digest(values.values())
                prefixes.add(ids.prefix_of(key))
    _forget_payloads(connection, customer, prefixes)
    return digests


def _records(connection: sa.Connection, leads: Leads) -> Iterator[tuple[int, records.Record]]:
    query = sa.select(calls.c.position, *calls.c[records.Record._fields])
    for part in bulk.in_parts(sorted(leads.calls), 64):
        for position, *fields in connection.execute(query.where(calls.c.position.in_(part))).all():
            yield position, records.Record(*fields)


def _erased(customer: Customer, stored: Stored) -> tuple[Transaction, Decision] | None:
    """None if nothing in it changes."""
    decision, given, _ = stored
    new = given._replace(parent_ids=tuple(map(customer.name, given.parent_ids)))
    if customer.owns(decision):
        new = new._replace(id=customer.own_name(given.id), subject_id="", attributes=None)
    elif customer.is_telling:
        attributes = given.attributes and {
            customer.out_of(name): customer.out_of(text) for name, text in given.attributes.items()
        }
        new = new._replace(id=customer.name(given.id), attributes=attributes)
    elif decision.lineage:
        # Its children name it as they name every parent.
        new = new._replace(id=customer.name(given.id))
    made = decision
    if (lineage := decision.lineage) and lineage.unknown_parent_ids:
        unknown = list(map(customer.name, lineage.unknown_parent_ids))
        if unknown != list(lineage.unknown_parent_ids):
            made = decision._replace(lineage=lineage._replace(unknown_parent_ids=unknown))
    return None if new == given and made is decision else (new, made)


def _columns(given: Transaction, decision: Decision) -> dict[str, Any]:
    return {
        "transaction_id": given.id,
        "transaction_hash": zlib.crc32(given.id.encode()) >> 1,
        "subject_id": given.subject_id or None,
        "attributes": json.dumps(given.attributes) if given.attributes else None,
        "parent_ids": json.dumps(given.parent_ids) if given.parent_ids else None,
        "lineage": json.dumps(decision.lineage) if decision.lineage else None,
    }


def _forget_payloads(connection: sa.Connection, customer: Customer, prefixes: set[str]) -> None:
    """A digest would confirm a guess. With an empty one a retry is refused, and stores nothing."""
    for part in bulk.in_parts(sorted(prefixes)):
        change = sa.update(requests).values(digest=b"").where(requests.c.decision_prefix.in_(part))
        for request_id in connection.scalars(change.returning(requests.c.request_id)).all():
            if customer.is_part_of(request_id):
                connection.execute(sa.delete(requests).where(requests.c.request_id == request_id))
