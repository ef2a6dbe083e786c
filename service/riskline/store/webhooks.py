"""How far each webhook endpoint has come through the events, and whose turn it is to deliver."""

from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import SECOND
from riskline.store.backends.database import Connection, Database
from riskline.store.log.tables import events
from riskline.store.tables import Text, metadata

endpoints = sa.Table(
    "webhook_endpoints",
    metadata,
    # A digest of the URL, which may hold a secret.
    sa.Column("id", Text, primary_key=True),
    # The last event that needs no delivery any more.
    sa.Column("position", sa.BigInteger, nullable=False),
    # Empty between turns.
    sa.Column("holder", Text, nullable=False),
    # No turn starts sooner. It is the end of the holder's lease, or of a pause after a failure.
    sa.Column("free_time", sa.BigInteger, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("last_failure", Text, nullable=False),
)


class Progress(NamedTuple):
    id: str
    position: int
    holder: str = ""
    free_time: int = 0
    failures: int = 0
    last_failure: str = ""


class Undelivered(NamedTuple):
    events: int
    # Of the oldest.
    age_seconds: float


def enrol(database: Database, endpoint_id: str) -> None:
    """An endpoint that is new starts at the end of the log."""

    def add(connection: Connection) -> None:
        if not connection.scalar(sa.select(endpoints.c.id).where(endpoints.c.id == endpoint_id)):
            end = connection.scalar(sa.select(sa.func.max(events.c.id))) or 0
            connection.execute(sa.insert(endpoints), Progress(endpoint_id, end)._asdict())

    database.write(add)


def every(database: Database) -> dict[str, Progress]:
    with database.read() as connection:
        rows = connection.execute(sa.select(endpoints).order_by(endpoints.c.id))
        return {row.id: Progress(*row) for row in rows}


def replace(database: Database, seen: Progress, wanted: Progress) -> bool:
    """Does nothing if another replica, or a resend, has changed the row since it was `seen`."""
    unchanged = [endpoints.c[name] == value for name, value in seen._asdict().items()]
    return _update(database, unchanged, wanted._asdict())


def rewind(database: Database, endpoint_id: str, position: int) -> None:
    """Ends a pause, but not a lease: its holder may have a delivery on the way."""
    free_time = sa.case((endpoints.c.holder == "", ids.now()), else_=endpoints.c.free_time)
    values = {"position": position, "free_time": free_time, "holder": "", "failures": 0}
    _update(database, [endpoints.c.id == endpoint_id], values)


def undelivered(
    database: Database, position: int, kinds: Collection[str], most: int
) -> Undelivered:
    waiting = (
        sa.select(events.c.create_time)
        .where(events.c.id > position, events.c.kind.in_(map(str, kinds)))
        .order_by(events.c.id)
        .limit(most)
        .subquery()
    )
    with database.read() as connection:
        summary = sa.select(sa.func.count(), sa.func.min(waiting.c.create_time))
        count, oldest = connection.execute(summary).one()
    return Undelivered(count, (ids.now() - oldest) / SECOND if count else 0)


def _update(database: Database, where: list[Any], values: dict[str, Any]) -> bool:
    change = sa.update(endpoints).where(*where).values(values)
    return database.write(lambda connection: connection.execute(change).rowcount == 1)
