"""Takes their cases from someone who may no longer work on them."""

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import EventKind
from riskline.store.cases import queue
from riskline.store.log import events


def free_all(connection: sa.Connection, holder: str, *, actor: str, why: str) -> None:
    """It locks cases, so it must come before the transaction's other events."""
    for case in queue.lock_held_by(connection, holder, ids.now()):
        queue.save(connection, case._replace(lease=None))
        events.append(connection, case.event(EventKind.LEASE_RELEASED, ids.now(), actor, why))
