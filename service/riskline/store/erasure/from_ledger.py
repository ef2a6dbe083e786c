"""Takes a customer out of the lists, with their past, and out of the tables that rules read."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import sqlalchemy as sa

from riskline.domain.cases import EventKind
from riskline.domain.errors import TamperedError
from riskline.store.cases import payees
from riskline.store.cases.tables import deferred_findings, recheck_cases
from riskline.store.erasure.customer import Customer
from riskline.store.ledger import list_proof
from riskline.store.ledger.list_tables import CHANGES, listed, once_listed, policies
from riskline.store.ledger.tables import rechecks, window_hits
from riskline.store.log.tables import events
from riskline.store.proposals import proposals, proposed_entries


def erase_entries(connection: sa.Connection, customer: Customer) -> dict[int, str]:
    """Returns the new digest of each version that changed, by the id of its event."""
    edits = [
        edit for table in (listed, once_listed) for edit in _edits(connection, customer, table)
    ]
    if not (names := {name for name, _ in edits}):
        return {}
    before = list_proof.digests_of(connection, names)
    for _, statement in edits:
        connection.execute(statement)
    after = list_proof.digests_of(connection, names)

    changed = {}
    sealing = sa.select(events.c.id, events.c.details).where(
        sa.text(CHANGES), events.c.kind == str(EventKind.LIST_CHANGED)
    )
    for event_id, text in connection.execute(sealing).all():
        details = json.loads(text or "{}")
        version = details.get("list"), details.get("version")
        if version in before and before[version].hex() != after[version].hex():
            if before[version].hex() != details["sha256"]:
                raise TamperedError(f"list {version[0]} was changed; run riskline store verify")
            changed[event_id] = after[version].hex()
    return changed


def erase_rest(connection: sa.Connection, customer: Customer) -> int:
    """Returns how many rows went or changed."""
    key, hits = customer.key, window_hits.c
    statements: list[sa.Delete | sa.Update] = []
    # An address's windows count facts of its chain, and its recheck may find others' deposits.
    if not customer.is_address:
        owners = sa.select(hits.owner).where(hits.owner.endswith(f" {key}", autoescape=True))
        own = [o for o in connection.scalars(owners.distinct()) if o.partition(" ")[2] == key]
        statements.append(sa.delete(window_hits).where(hits.owner.in_(own)))
        statements.append(sa.delete(rechecks).where(rechecks.c.term == key))
        for table in (recheck_cases, deferred_findings):
            statements.append(sa.update(table).values(origin="").where(table.c.origin == key))
        naming = list(_proposals_naming(connection, customer))
        for table in (proposals, proposed_entries):
            statements.append(sa.delete(table).where(table.c.digest.in_(naming)))
    for old, new in customer.renamed.items():
        statements.append(sa.update(rechecks).values(term=new).where(rechecks.c.term == old))
    count = sum(connection.execute(statement).rowcount for statement in statements)
    count += payees.forget(connection, key)

    counted = sa.select(window_hits).where(hits.transaction_id.in_(list(customer.renamed)))
    for owner, time, name, content in connection.execute(counted).all():
        new, (_, _, usd) = customer.own_name(name), json.loads(content)
        renaming = sa.update(window_hits).values(
            transaction_id=new, content=json.dumps([time, new, usd])
        )
        same = hits.owner == owner, hits.time == time, hits.transaction_id == name
        connection.execute(renaming.where(*same))
    return count


def kept(connection: sa.Connection, customer: Customer) -> Iterator[str]:
    """What names the customer and stays, since decisions go by it."""
    for name in connection.scalars(sa.select(listed.c.list).where(listed.c.key == customer.key)):
        way_out = "" if customer.is_address else "; take it off, and erase again"
        yield f"its entry on the list {name}, which is in force{way_out}"
    for version, text in connection.execute(sa.select(policies)):
        if customer.is_in(text):
            yield f"the text of policy version {version}, which seems to name it"


def _proposals_naming(connection: sa.Connection, customer: Customer) -> Iterator[str]:
    """They are withdrawn, since a second admin must approve exactly what was asked."""
    for row in connection.execute(sa.select(proposals)).all():
        entries = sa.select(*proposed_entries.c["key", "name", "reason"])
        own = connection.execute(entries.where(proposed_entries.c.digest == row.digest))
        texts = chain([row.summary.partition("(")[2], row.content], chain.from_iterable(own))
        if any(customer.is_(text) or customer.is_in(text) for text in texts):
            yield row.digest


def _edits(
    connection: sa.Connection, customer: Customer, table: sa.Table
) -> Iterator[tuple[str, sa.Update]]:
    own = table.c
    near = [
        own[column].icontains(text, autoescape=True)
        for column in ("name", "reason")
        for text in customer.spellings
    ]
    for row in connection.execute(sa.select(table).where(sa.or_(own.key == customer.key, *near))):
        old: dict[str, Any] = row._asdict()
        new = old | {name: customer.out_of_others(old[name]) for name in ("name", "reason")}
        if customer.is_(row.name):
            new["name"] = ""
        if table is once_listed and row.key == customer.key and not customer.is_address:
            new |= {"key": customer.stand_in, "written": "", "reason": "", "name": ""}
        if new != old:
            same = (column == old[column.name] for column in table.primary_key)
            yield row.list, sa.update(table).values(new).where(*same)
