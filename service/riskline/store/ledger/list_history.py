"""The lists and the policy as they were. Their events say when each version came into force."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from riskline.domain.cases import SECOND, EventKind
from riskline.domain.errors import NotFoundError
from riskline.domain.policy import AddressList, Entry, ListKind
from riskline.store.backends import bulk
from riskline.store.ledger import policies
from riskline.store.ledger.list_tables import CHANGES
from riskline.store.log.tables import events

_EVENTS_AT_ONCE = 500
_ENTRIES = bulk.Query(
    "SELECT key, written, reason, category, name FROM listed "
    "WHERE list = ? AND key > ? AND version <= ? UNION ALL "
    "SELECT key, written, reason, category, name FROM once_listed "
    "WHERE list = ? AND key > ? AND version <= ? AND until > ? ORDER BY key LIMIT ?"
)


class Change(NamedTuple):
    time: int
    details: dict[str, Any]

    @property
    def is_sealed(self) -> bool:
        """An earlier release's events do not say what a list held."""
        return "sha256" in self.details


def changes(
    connection: sa.Connection, kind: EventKind, until: int | None = None
) -> Iterator[Change]:
    """Of the lists or of the policy, newest first."""
    own = events.c
    query = sa.select(own.id, own.create_time, own.details).order_by(own.id.desc())
    query = query.where(sa.text(CHANGES), own.kind == str(kind)).limit(_EVENTS_AT_ONCE)
    if until is not None:
        query = query.where(own.create_time <= until)
    page = connection.execute(query).all()
    while page:
        for _, time, details in page:
            yield Change(time, json.loads(details or "{}"))
        page = connection.execute(query.where(own.id < page[-1].id)).all()


def policy_version_at(connection: sa.Connection, time: int) -> int:
    latest = next(changes(connection, EventKind.POLICY_APPLIED, time), None)
    return int(latest.details["version"]) if latest else 0


def policy_apply_time(connection: sa.Connection, version: int) -> int | None:
    applied = changes(connection, EventKind.POLICY_APPLIED)
    return next((own.time for own in applied if own.details["version"] == version), None)


def lists_version_at(connection: sa.Connection, time: int) -> int:
    latest = next(changes(connection, EventKind.LIST_CHANGED, time), None)
    if latest and latest.is_sealed:
        return int(latest.details["version"])
    every = changes(connection, EventKind.LIST_CHANGED)
    if upgrade := next((own for own in every if own.details.get("baseline")), None):
        first = datetime.fromtimestamp(upgrade.time // SECOND + 1, UTC)
        raise NotFoundError(
            f"the lists' past is kept from the upgrade on; ask for {first:%Y-%m-%d %H:%M:%S} UTC "
            "or later, or read a backup"
        )
    return 0


def lists_at(connection: sa.Connection, time: int) -> dict[str, AddressList]:
    """Each one's `update_time` is that of its version."""
    if not lists_version_at(connection, time):
        return {}
    return sealed_lists(changes(connection, EventKind.LIST_CHANGED, time))


def sealed_lists(newest_first: Iterator[Change]) -> dict[str, AddressList]:
    found: dict[str, AddressList] = {}
    for change in newest_first:
        own = change.details
        if change.is_sealed and own["list"] not in found:
            found[own["list"]] = AddressList(
                name=own["list"],
                kind=ListKind(own["kind"]),
                version=own["version"],
                size=own["size"],
                update_time=change.time,
                imported=own["imported"],
            )
    return dict(sorted(found.items()))


def entries_at(
    connection: sa.Connection, name: str, version: int, after: str, limit: int
) -> dict[str, Entry]:
    """By rising key."""
    wanted = name, after, version
    return policies.as_entries(_ENTRIES.rows(connection, *wanted, *wanted, version, limit))
