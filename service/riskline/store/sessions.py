"""The console's sign-ins. They live in the store, so any replica can serve the next page."""

from typing import NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import Event, EventKind
from riskline.domain.roles import Caller, Role
from riskline.store.backends.database import Database
from riskline.store.log import events
from riskline.store.tables import people, sessions

_WITH_PEOPLE = sessions.join(people, sessions.c.person == people.c.name)


class New(NamedTuple):
    digest: bytes
    expire_time: int


def add(
    connection: sa.Connection, new: New, *, key_id: str | None = None, person: str | None = None
) -> None:
    connection.execute(sa.delete(sessions).where(sessions.c.expire_time <= ids.now()))
    connection.execute(sa.insert(sessions), {**new._asdict(), "key_id": key_id, "person": person})


def start_with_key(database: Database, new: New, caller: Caller) -> None:
    def insert(connection: sa.Connection) -> None:
        add(connection, new, key_id=caller.key_id)
        note = f"{caller.role}, with key {caller.key_id}"
        events.append(connection, Event(EventKind.SIGNED_IN, ids.now(), caller.name, note))

    database.write(insert)


def key_of(database: Database, digest: bytes) -> str | None:
    query = sa.select(sessions.c.key_id).where(sessions.c.digest == digest, _current())
    with database.read() as connection:
        key_id: str | None = connection.scalar(query)
    return key_id


def person_of(database: Database, digest: bytes, issuer: str) -> Caller | None:
    query = sa.select(people.c.name, people.c.role).select_from(_WITH_PEOPLE)
    own = sessions.c.digest == digest, people.c.issuer == issuer, _current()
    with database.read() as connection:
        row = connection.execute(query.where(*own)).first()
    return Caller(row.name, Role(row.role), by_provider=True) if row else None


def role_of(connection: sa.Connection, person: str) -> Role | None:
    """While they are signed in through the identity provider."""
    query = sa.select(people.c.role).select_from(_WITH_PEOPLE)
    role = connection.scalar(query.where(people.c.name == person, _current()))
    return Role(role) if role else None


def end(database: Database, digest: bytes) -> None:
    ended = sa.delete(sessions).where(sessions.c.digest == digest)
    database.write(lambda connection: connection.execute(ended))


def end_all_of(connection: sa.Connection, person: str) -> None:
    connection.execute(sa.delete(sessions).where(sessions.c.person == person))


def _current() -> sa.ColumnElement[bool]:
    return sessions.c.expire_time > ids.now()
