"""The audit trail. Its ids rise in commit order, so a cursor over it misses nothing."""

import hashlib
import json
from typing import Any, NamedTuple

import sqlalchemy as sa

from riskline.domain.cases import Event, EventKind, Verdict
from riskline.domain.errors import RequestReusedError, quoted
from riskline.store.backends import postgresql
from riskline.store.backends.bulk import Rows, insert_rows
from riskline.store.backends.database import Database
from riskline.store.tables import events

_BY_REQUEST = sa.select(events).where(events.c.request_id == sa.bindparam("request_id"))


class Request(NamedTuple):
    """What makes a change safe to retry: its id, and JSON values that say what was asked."""

    id: str = ""
    payload: object = None

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(json.dumps(self.payload).encode()).digest()


def append_rows(connection: sa.Connection, columns: tuple[str, ...], rows: Rows) -> None:
    """Must be the transaction's last write."""
    if rows and connection.dialect.name == "postgresql":
        # Sequences hand out ids before commit. The lock lasts until then, so the orders agree.
        postgresql.lock(connection, postgresql.EVENT_ORDER)
    insert_rows(connection, events, columns, rows)


def append(connection: sa.Connection, event: Event, request: Request | None = None) -> None:
    """Must be the transaction's last write."""
    values = {name: value for name, value in event._asdict().items() if value}
    if request and request.id:
        values |= {"request_id": request.id, "request_digest": request.digest}
    append_rows(connection, tuple(values), [tuple(values.values())])


def made_by(connection: sa.Connection, request: Request) -> Event | None:
    """The event of an earlier call with this request id."""
    row = (
        connection.execute(_BY_REQUEST, {"request_id": request.id}).first() if request.id else None
    )
    if row is None:
        return None
    if row.request_digest != request.digest:
        raise reused(request.id)
    return _event(row)


def reused(request_id: str) -> RequestReusedError:
    return RequestReusedError(
        f"request_id {quoted(request_id)} was used with another payload; "
        "give each distinct call its own"
    )


def after(database: Database, event_id: int, limit: int) -> list[Event]:
    query = sa.select(events).where(events.c.id > event_id).order_by(events.c.id).limit(limit)
    with database.read() as connection:
        return [_event(row) for row in connection.execute(query)]


def time_of(database: Database, event_id: int) -> int | None:
    query = sa.select(events.c.create_time).where(events.c.id == event_id)
    with database.read() as connection:
        moment: int | None = connection.scalar(query)
    return moment


def of_case(connection: sa.Connection, case_id: str, limit: int | None) -> list[Event]:
    """The latest events of a case, oldest first."""
    query = sa.select(events).where(events.c.case_id == case_id).order_by(events.c.id.desc())
    return [_event(row) for row in connection.execute(query.limit(limit))][::-1]


def _event(row: sa.Row[Any]) -> Event:
    values = {name: value for name in Event._fields if (value := getattr(row, name))}
    return Event(**values)._replace(
        kind=EventKind(row.kind), verdict=Verdict(row.verdict) if row.verdict else None
    )
