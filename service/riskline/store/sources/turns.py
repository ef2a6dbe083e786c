"""Turns that workers and replicas share: to call an explorer, and to do a chain's work."""

import sqlalchemy as sa

from riskline.domain import ids
from riskline.store.backends import bulk

_NEXT_SLOT = bulk.Query(
    "INSERT INTO source_turns VALUES (?, '', ?) ON CONFLICT (name) DO UPDATE SET free_time = "
    "CASE WHEN source_turns.free_time > ? THEN source_turns.free_time + ? "
    "ELSE excluded.free_time END RETURNING free_time"
)
_POSTPONE = bulk.Query(
    "INSERT INTO source_turns VALUES (?, '', ?) ON CONFLICT (name) DO UPDATE SET "
    "free_time = excluded.free_time WHERE source_turns.free_time < excluded.free_time"
)
_LEASE = bulk.Query(
    "INSERT INTO source_turns VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE SET "
    "holder = excluded.holder, free_time = excluded.free_time "
    "WHERE source_turns.holder = excluded.holder OR source_turns.free_time < ? RETURNING name"
)


def next_slot(connection: sa.Connection, name: str, gap: int) -> int:
    """The time at which the caller may make one call."""
    now = ids.now()
    return int(_NEXT_SLOT.rows(connection, name, now + gap, now, gap)[0][0]) - gap


def postpone(connection: sa.Connection, name: str, until: int) -> None:
    _POSTPONE.rows(connection, name, until)


def lease(connection: sa.Connection, name: str, holder: str, length: int) -> bool:
    """Takes or renews it, unless another holds it. A length of 0 gives it up."""
    now = ids.now()
    return bool(_LEASE.rows(connection, name, holder, now + length, now))
