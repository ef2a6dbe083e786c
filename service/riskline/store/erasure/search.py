"""Finds the records that may name a customer. It reads them all, since no index covers text."""

import json
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from riskline.store.erasure.customer import Customer
from riskline.store.log import seal, terms
from riskline.store.log.tables import calls, decisions, events


@dataclass
class Leads:
    """The keys of rows that hold the id's letters anywhere, up to a position in the chain."""

    calls: set[int] = field(default_factory=set)
    earlier: set[str] = field(default_factory=set)
    events: set[int] = field(default_factory=set)
    position: int = 0


def extend(connection: sa.Connection, customer: Customer, leads: Leads) -> None:
    """Reads what was sealed since the last time."""
    forms = {
        form.encode().lower()
        for text in customer.spellings
        for form in (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])
    }
    hashes = terms.hashes(customer.spellings)

    def holds_it(content: bytes) -> bool:
        return any(map(content.lower().__contains__, forms))

    def keys(query: sa.Select[Any]) -> list[Any]:
        rows = connection.execute(query.execution_options(yield_per=1000))
        return [row[0] for row in rows if holds_it("\0".join(filter(None, row[1:])).encode())]

    later = sa.select(*calls.c["position", "terms", "body"]).where(
        calls.c.position > leads.position
    )
    for position, own_terms, body in connection.execute(later.execution_options(yield_per=64)):
        # A pruned row has left its terms.
        if holds_it(body) or terms.rows_with(own_terms, hashes):
            leads.calls.add(position)
    told = sa.select(*events.c["id", "transaction_id", "note", "details", "request_id"])
    if leads.position:
        told = told.where(events.c.position > leads.position)
    else:
        names = "transaction_id", "subject_id", "attributes", "parent_ids", "lineage"
        leads.earlier.update(keys(sa.select(decisions.c.id, *decisions.c[names])))
    leads.events.update(keys(told))
    leads.position = seal.head(connection).position
