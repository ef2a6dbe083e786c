"""How far each webhook endpoint has come through the events, and whose turn it is to deliver."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import SECOND
from riskline.domain.errors import ConflictError, InvalidInputError, NotFoundError
from riskline.store.backends.database import Connection, Database
from riskline.store.log.tables import events
from riskline.store.tables import Text, metadata

# A service marks its endpoints several times within this.
SERVED_SECONDS = 30

endpoints = sa.Table(
    "webhook_endpoints",
    metadata,
    # Its name.
    sa.Column("id", Text, primary_key=True),
    # The last event that needs no delivery any more.
    sa.Column("position", sa.BigInteger, nullable=False),
    # Empty between turns.
    sa.Column("holder", Text, nullable=False),
    # No turn starts sooner. It is the end of the holder's lease, or of a pause after a failure.
    sa.Column("free_time", sa.BigInteger, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("last_failure", Text, nullable=False),
    # Of the URL that answered 410. A replica that still has an old URL must not pause the new one.
    sa.Column("gone_digest", Text, nullable=False, server_default=""),
    # Of its latest URL, which may hold a secret.
    sa.Column("url_digest", Text, nullable=False, server_default=""),
    sa.Column("served_time", sa.BigInteger, nullable=False, server_default="0"),
)
# Not a lease, though: its holder may have a delivery on the way.
_END_PAUSE = {
    "free_time": sa.case((endpoints.c.holder == "", 0), else_=endpoints.c.free_time),
    "failures": 0,
    "gone_digest": "",
}


class Progress(NamedTuple):
    id: str
    position: int
    holder: str = ""
    free_time: int = 0
    failures: int = 0
    last_failure: str = ""
    gone_digest: str = ""


class Known(NamedTuple):
    progress: Progress
    url_digest: str
    served_time: int

    @property
    def name(self) -> str:
        return self.progress.id

    @property
    def is_paused(self) -> bool:
        return self.progress.gone_digest == self.url_digest

    @property
    def is_served(self) -> bool:
        return ids.now() - self.served_time < SERVED_SECONDS * SECOND


class Undelivered(NamedTuple):
    events: int
    # Of the oldest.
    age_seconds: float


def enrol(database: Database, url_digests: Mapping[str, str]) -> None:
    """By name. An endpoint keeps its place if it keeps its name or its URL.

    Only one that is new in both starts at the end of the log.
    """

    def write(connection: Connection) -> None:
        known = _every(connection)
        by_url = {endpoint.url_digest: endpoint for endpoint in known.values()}
        for name, digest in url_digests.items():
            values: dict[str, Any] = {"url_digest": digest, "served_time": ids.now()}
            if name in known:
                moved = known[name].url_digest != digest
                _update(connection, name, values | _END_PAUSE if moved else values)
            elif (earlier := by_url.get(digest)) and earlier.name not in url_digests:
                _update(connection, earlier.name, values | {"id": name})
            else:
                end = connection.scalar(sa.select(sa.func.max(events.c.id))) or 0
                start = Progress(name, earlier.progress.position if earlier else end)
                connection.execute(sa.insert(endpoints), start._asdict() | values)

    database.write(write, alone=True)


def every(database: Database) -> dict[str, Known]:
    with database.read() as connection:
        return _every(connection)


def find(database: Database, name: str, url_digest: str) -> Known | None:
    """By its URL too, since a newer replica may have given it another name."""
    known = every(database)
    return known.get(name) or next((e for e in known.values() if e.url_digest == url_digest), None)


def mark_served(database: Database, name: str) -> None:
    now = {"served_time": ids.now()}
    database.write(lambda connection: _update(connection, name, now), synced=False)


def replace(database: Database, seen: Progress, wanted: Progress) -> bool:
    """Does nothing if another replica, or a resend, has changed the row since it was `seen`."""
    unchanged = [endpoints.c[name] == value for name, value in seen._asdict().items()]
    change = sa.update(endpoints).where(*unchanged).values(wanted._asdict())
    return database.write(lambda connection: connection.execute(change).rowcount == 1)


def resume(database: Database, name: str) -> None:
    database.write(lambda connection: _update(connection, name, _END_PAUSE))


def rewind(database: Database, name: str, position: int) -> None:
    database.write(lambda connection: _rewind(connection, name, position))


def move(database: Database, name: str, heir: str) -> int:
    """The heir goes on from the earlier of their two places, which is returned."""
    if name == heir:
        raise InvalidInputError(f"{name} cannot be moved to itself; name another endpoint")

    def write(connection: Connection) -> int:
        position = min(_remove(connection, name), _locked(connection, heir).progress.position)
        _rewind(connection, heir, position)
        return position

    return database.write(write, alone=True)


def forget(database: Database, name: str) -> int:
    """Returns the place that it had reached."""
    return database.write(lambda connection: _remove(connection, name), alone=True)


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


def unknown() -> NotFoundError:
    return NotFoundError("no service has had that endpoint; see riskline webhooks list")


def _every(connection: Connection) -> dict[str, Known]:
    rows = connection.execute(sa.select(endpoints).order_by(endpoints.c.id))
    return {row.id: _known(row) for row in rows}


def _locked(connection: Connection, name: str) -> Known:
    query = sa.select(endpoints).where(endpoints.c.id == name).with_for_update()
    if (row := connection.execute(query).first()) is None:
        raise unknown()
    return _known(row)


def _known(row: sa.Row[Any]) -> Known:
    return Known(Progress._make(row[: len(Progress._fields)]), row.url_digest, row.served_time)


def _remove(connection: Connection, name: str) -> int:
    if (endpoint := _locked(connection, name)).is_served:
        raise ConflictError(
            f"a service has had endpoint {name} within the last {SERVED_SECONDS} seconds; "
            "take it out of every replica's --webhook, and try again after that long"
        )
    connection.execute(sa.delete(endpoints).where(endpoints.c.id == name))
    return endpoint.progress.position


def _rewind(connection: Connection, name: str, position: int) -> None:
    _update(connection, name, _END_PAUSE | {"position": position, "holder": ""})


def _update(connection: Connection, name: str, values: Mapping[str, Any]) -> None:
    connection.execute(sa.update(endpoints).where(endpoints.c.id == name).values(**values))
