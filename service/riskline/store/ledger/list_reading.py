"""Lists, their versions and proposed entries, a page at a time."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from riskline.domain import addresses
from riskline.domain.cases import Event, EventKind
from riskline.domain.policy import Entry
from riskline.store.ledger.list_tables import CHANGES, listed, once_listed
from riskline.store.log import events, tables
from riskline.store.proposals import proposed_entries

PAGE_ROWS = 50


class Wanted(NamedTuple):
    # An address in any spelling, or a part of any field.
    search: str = ""
    # The page follows the first key, or else precedes the second.
    after: str = ""
    before: str = ""


class Line(NamedTuple):
    key: str
    entry: Entry
    # What a change does to it.
    action: str = ""


class Page(NamedTuple):
    lines: list[Line]
    has_previous: bool
    has_next: bool


def of_list(connection: sa.Connection, name: str, version: int, wanted: Wanted) -> Page:
    now, once = listed.c, once_listed.c
    parts = {
        listed: (now.list == name) & (now.version <= version),
        once_listed: (once.list == name) & (once.version <= version) & (once.until > version),
    }
    return _page(connection, parts, wanted)


def of_proposal(connection: sa.Connection, digest: str, wanted: Wanted) -> Page:
    return _page(connection, {proposed_entries: proposed_entries.c.digest == digest}, wanted)


def proposed_counts(connection: sa.Connection, digest: str) -> dict[str, int]:
    """By action."""
    own = proposed_entries.c
    query = sa.select(own.action, sa.func.count()).where(own.digest == digest)
    return {
        row[0]: row[1] for row in connection.execute(query.group_by("action").order_by("action"))
    }


def versions(
    connection: sa.Connection, name: str | None, up_to: int, limit: int
) -> Sequence[Event]:
    """The events that made a list's versions, or without a name the policy's. Newest first."""
    own = tables.events.c
    kind = EventKind.POLICY_APPLIED if name is None else EventKind.LIST_CHANGED
    query = sa.select(tables.events).where(sa.text(CHANGES), own.kind == str(kind))
    if name is not None:
        query = query.where(own.details.contains(f'"list": "{name}"', autoescape=True))
        # An earlier release's events do not say what a list held.
        query = query.where(own.details.contains('"sha256"'))
    query = query.order_by(own.id.desc()).limit(PAGE_ROWS)
    found: list[Event] = []
    rows = connection.execute(query).all()
    while rows and len(found) < limit:
        made = map(events.from_row, rows)
        found += [event for event in made if event.details and event.details["version"] <= up_to]
        rows = connection.execute(query.where(own.id < rows[-1].id)).all()
    return found[:limit]


def _page(
    connection: sa.Connection, parts: Mapping[sa.Table, sa.ColumnElement[bool]], wanted: Wanted
) -> Page:
    backwards = bool(wanted.before) and not wanted.after
    rows: list[sa.Row[Any]] = []
    for table, belongs in parts.items():
        key = table.c.key
        query = sa.select(table).where(
            belongs, key < wanted.before if backwards else key > wanted.after
        )
        if wanted.search:
            query = query.where(_matches(table, wanted.search))
        query = query.order_by(key.desc() if backwards else key).limit(PAGE_ROWS + 1)
        rows += connection.execute(query)
    rows.sort(key=lambda row: row.key, reverse=backwards)
    lines, more = sorted(map(_line, rows[:PAGE_ROWS])), len(rows) > PAGE_ROWS
    if backwards:
        return Page(lines, has_previous=more, has_next=True)
    return Page(lines, has_previous=bool(wanted.after), has_next=more)


def _matches(table: sa.Table, text: str) -> sa.ColumnElement[bool]:
    fields = table.c["key", "written", "reason", "category", "name"]
    holding = (field.icontains(text, autoescape=True) for field in fields)
    return sa.or_(table.c.key == addresses.key(text), *holding)


def _line(row: sa.Row[Any]) -> Line:
    entry = Entry(row.written or row.key, row.reason, row.category, row.name)
    return Line(row.key, entry, getattr(row, "action", ""))
