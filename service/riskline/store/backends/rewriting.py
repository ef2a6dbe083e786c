"""What erasing and pruning need from each database: past its triggers, and rid of old bytes."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from riskline.domain.errors import InvalidInputError
from riskline.store.backends import bulk

_GUARDED = ("cases", "late_cases", "calls", "decisions", "events")
_IS_OWNER = sa.text(
    "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'events'::regclass"
)


def stop_writers(connection: sa.Connection) -> None:
    """No decision, case or event is written until this commits. Writers lock in this order."""
    bulk.hold(connection, bulk.Lock.PRUNING)
    if not bulk.is_sqlite(connection):
        if not connection.scalar(_IS_OWNER):
            raise InvalidInputError("only the tables' owner can do this; name it in --database")
        connection.exec_driver_sql("LOCK TABLE cases IN EXCLUSIVE MODE")
    bulk.hold(connection, bulk.Lock.SEAL)


@contextmanager
def unguarded(connection: sa.Connection) -> Iterator[None]:
    """Only this transaction sees the triggers lifted, and a rollback restores them."""
    if bulk.is_sqlite(connection):
        every = "SELECT name, tbl_name, sql FROM sqlite_master WHERE type = 'trigger'"
        own = [row for row in connection.exec_driver_sql(every) if row.tbl_name in _GUARDED]
        lifting = [f'DROP TRIGGER "{trigger.name}"' for trigger in own]
        restoring = [trigger.sql for trigger in own]
    else:
        lifting = [f"ALTER TABLE {table} DISABLE TRIGGER USER" for table in _GUARDED]
        restoring = [f"ALTER TABLE {table} ENABLE TRIGGER USER" for table in _GUARDED]
    for statement in lifting:
        connection.exec_driver_sql(statement)
    yield
    for statement in restoring:
        connection.exec_driver_sql(statement)


def wipe_free_space(connection: sa.Connection) -> str:
    """Takes a transaction of its own. Returns where old bytes may remain, if anywhere."""
    if not bulk.is_sqlite(connection):
        return "PostgreSQL's old row versions, until VACUUM FULL, and its write-ahead log"
    raw = bulk.driver(connection)
    # Neither runs in a transaction. Other writers still wait for their turn.
    raw.commit()
    raw.execute("VACUUM")
    busy, _, _ = raw.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return "SQLite's old pages, which a reader still holds; erase again later" if busy else ""
