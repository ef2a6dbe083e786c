"""The console's sign-ins. They live in the store, so any replica can serve the next page."""

import sqlalchemy as sa

from riskline.domain import ids
from riskline.store.backends.database import Database
from riskline.store.tables import sessions


def start(database: Database, digest: bytes, key_id: str, expire_time: int) -> None:
    def insert(connection: sa.Connection) -> None:
        connection.execute(sa.delete(sessions).where(sessions.c.expire_time <= ids.now()))
        connection.execute(sa.insert(sessions).values((digest, key_id, expire_time)))

    database.write(insert)


def key_of(database: Database, digest: bytes) -> str | None:
    current = sessions.c.digest == digest, sessions.c.expire_time > ids.now()
    with database.read() as connection:
        key_id: str | None = connection.scalar(sa.select(sessions.c.key_id).where(*current))
    return key_id


def end(database: Database, digest: bytes) -> None:
    ended = sa.delete(sessions).where(sessions.c.digest == digest)
    database.write(lambda connection: connection.execute(ended))
