"""The audit trail. Its ids rise in commit order, so a cursor over it misses nothing."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import sqlalchemy as sa

from riskline.domain import limits
from riskline.domain.cases import Event, EventKind, Verdict
from riskline.domain.errors import RequestReusedError, quoted
from riskline.domain.roles import Author
from riskline.store.backends.bulk import insert_rows
from riskline.store.log.seal import LinkKind, Seal, row_digest
from riskline.store.log.tables import events

if TYPE_CHECKING:
    # Opening a database may append events.
    from riskline.store.backends.database import Database

# What the chain seals of an event, in this order.
SEALED = (
    "id",
    "position",
    "create_time",
    "kind",
    "model",
    "transaction_id",
    "decision_id",
    "case_id",
    "actor",
    "verdict",
    "note",
    "details",
    "request_id",
    "request_digest",
)
_BY_REQUEST = sa.select(events).where(events.c.request_id == sa.bindparam("request_id"))


class Request(NamedTuple):
    """What makes a change safe to retry: its id, and JSON values that say what was asked."""

    id: str = ""
    payload: object = None

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(json.dumps(self.payload).encode()).digest()


def request_of(author: Author, *payload: object) -> Request:
    return Request(limits.check_text("request_id", author.request_id), [*payload, author.name])


def append(connection: sa.Connection, event: Event, request: Request | None = None) -> None:
    """It takes the end of the chain, so it must follow the transaction's other locks."""
    seal = Seal(connection)
    append_all(connection, seal, [event], request)
    seal.flush()


def append_all(
    connection: sa.Connection, seal: Seal, new: Sequence[Event], request: Request | None = None
) -> None:
    """A request goes with one event."""
    asked = (request.id, request.digest) if request and request.id else (None, None)
    rows = []
    for kind, time, actor, note, model, transaction, decision, case, verdict, _, details in new:
        seal.last_event_id += 1
        row = (
            seal.last_event_id,
            seal.position + 1,
            time,
            str(kind),
            model or None,
            transaction or None,
            decision or None,
            case or None,
            actor or None,
            verdict and str(verdict),
            note or None,
            json.dumps(details) if details else None,
            *asked,
        )
        seal.add(LinkKind.EVENT, key(seal.last_event_id), row_digest(row))
        rows.append(row)
    insert_rows(connection, events, SEALED, rows)


def key(event_id: int) -> str:
    """An event's key in the chain. It sorts as the ids do, and before every decision's."""
    return f"{event_id:019}"


def made_by(connection: sa.Connection, request: Request) -> Event | None:
    """The event of an earlier call with this request id."""
    row = (
        connection.execute(_BY_REQUEST, {"request_id": request.id}).first() if request.id else None
    )
    if row is None:
        return None
    if row.request_digest != request.digest:
        raise reused(request.id)
    return from_row(row)


def reused(request_id: str) -> RequestReusedError:
    return RequestReusedError(
        f"request_id {quoted(request_id)} was used with another payload; "
        "give each distinct call its own"
    )


def after(database: "Database", event_id: int, limit: int) -> list[Event]:
    query = sa.select(events).where(events.c.id > event_id).order_by(events.c.id).limit(limit)
    with database.read() as connection:
        return [from_row(row) for row in connection.execute(query)]


def time_of(database: "Database", event_id: int) -> int | None:
    query = sa.select(events.c.create_time).where(events.c.id == event_id)
    with database.read() as connection:
        moment: int | None = connection.scalar(query)
    return moment


def of_case(connection: sa.Connection, case_id: str, limit: int | None) -> list[Event]:
    """The latest events of a case, oldest first."""
    query = sa.select(events).where(events.c.case_id == case_id).order_by(events.c.id.desc())
    return [from_row(row) for row in connection.execute(query.limit(limit))][::-1]


def pages(connection: sa.Connection, case_id: str) -> Iterator[list[Event]]:
    """Every event of a case, oldest first."""
    query = sa.select(events).where(events.c.case_id == case_id).order_by(events.c.id).limit(1000)
    last = 0
    while page := list(map(from_row, connection.execute(query.where(events.c.id > last)))):
        yield page
        last = page[-1].id


def from_row(row: sa.Row[Any]) -> Event:
    values = {name: value for name in Event._fields if (value := getattr(row, name))}
    return Event(**values)._replace(
        kind=EventKind(row.kind),
        verdict=Verdict(row.verdict) if row.verdict else None,
        details=json.loads(row.details) if row.details else None,
    )
