"""API keys. Only their hashes are stored."""

from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import SECOND, Event, EventKind
from riskline.domain.errors import NotFoundError, quoted
from riskline.domain.roles import CASE_WORKERS, Role
from riskline.store import leases, sessions
from riskline.store.backends.database import Database
from riskline.store.log import events
from riskline.store.tables import api_keys


class Key(NamedTuple):
    id: str
    digest: bytes
    name: str
    role: Role
    create_time: int
    revoke_time: int | None = None
    expire_time: int | None = None

    @property
    def has_expired(self) -> bool:
        return self.expire_time is not None and self.expire_time <= ids.now()

    @property
    def expiry(self) -> str:
        moment = datetime.fromtimestamp((self.expire_time or 0) // SECOND, UTC)
        return f"{moment:%Y-%m-%d %H:%M:%S} UTC"


def is_new_database(database: Database) -> bool:
    with database.read() as connection:
        return not sa.inspect(connection).has_table(api_keys.name)


def every(database: Database) -> list[Key]:
    with database.read() as connection:
        rows = connection.execute(sa.select(api_keys).order_by(api_keys.c.create_time))
        return [Key(*row)._replace(role=Role(row.role)) for row in rows]


def add(database: Database, key: Key, actor: str) -> None:
    def insert(connection: sa.Connection) -> None:
        connection.execute(sa.insert(api_keys), key._asdict() | {"role": str(key.role)})
        events.append(connection, _event(EventKind.KEY_CREATED, key, actor))

    database.write(insert, alone=True)


def revoke(database: Database, key_id: str, actor: str) -> Key:
    """Someone who is left with no way to work on cases loses their leases."""

    def update(connection: sa.Connection) -> Key:
        row = connection.execute(sa.select(api_keys).where(api_keys.c.id == key_id)).first()
        if row is None:
            raise NotFoundError(f"no key has the id {quoted(key_id, 12)}; see riskline keys list")
        key = Key(*row)
        if key.revoke_time is None:
            change = sa.update(api_keys).where(api_keys.c.id == key_id)
            connection.execute(change, {"revoke_time": ids.now()})
            if not _may_work(connection, key.name):
                why = f"The last key with which {key.name} could work on cases was revoked."
                leases.free_all(connection, key.name, actor=actor, why=why)
            events.append(connection, _event(EventKind.KEY_REVOKED, key, actor))
        return key

    return database.write(update, alone=True)


def _may_work(connection: sa.Connection, name: str) -> bool:
    own = sa.select(api_keys).where(api_keys.c.name == name, api_keys.c.revoke_time.is_(None))
    roles = [row.role for row in connection.execute(own) if not Key(*row).has_expired]
    return any(role in CASE_WORKERS for role in [*roles, sessions.role_of(connection, name)])


def _event(kind: EventKind, key: Key, actor: str) -> Event:
    until = f", until {key.expiry}" if key.expire_time else ""
    return Event(kind, ids.now(), actor, f"{key.role} key {key.id} of {key.name}{until}")
