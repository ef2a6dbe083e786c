"""API keys. Only their hashes are stored."""

from typing import NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import NotFoundError, quoted
from riskline.domain.roles import Role
from riskline.store.backends.database import Database
from riskline.store.cases import queue
from riskline.store.log import events
from riskline.store.tables import api_keys


class Key(NamedTuple):
    id: str
    digest: bytes
    name: str
    role: Role
    create_time: int
    revoke_time: int | None = None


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
    """A person's last key takes their leases with it."""

    def update(connection: sa.Connection) -> Key:
        row = connection.execute(sa.select(api_keys).where(api_keys.c.id == key_id)).first()
        if row is None:
            raise NotFoundError(f"no key has the id {quoted(key_id, 12)}; see riskline keys list")
        key = Key(*row)
        if key.revoke_time is None:
            change = sa.update(api_keys).where(api_keys.c.id == key_id)
            connection.execute(change, {"revoke_time": ids.now()})
            left = api_keys.c.name == key.name, api_keys.c.revoke_time.is_(None)
            gone = connection.scalar(sa.select(api_keys.c.id).where(*left)) is None
            held = queue.lock_held_by(connection, key.name, ids.now()) if gone else []
            events.append(connection, _event(EventKind.KEY_REVOKED, key, actor))
            for case in held:
                queue.save(connection, case._replace(lease=None))
                note = f"The last key of {key.name} was revoked."
                events.append(
                    connection, case.event(EventKind.LEASE_RELEASED, ids.now(), actor, note)
                )
        return key

    return database.write(update, alone=True)


def _event(kind: EventKind, key: Key, actor: str) -> Event:
    return Event(kind, ids.now(), actor, f"{key.role} key {key.id} of {key.name}")
