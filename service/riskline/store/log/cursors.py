"""A cursor names an event, for a watcher or a webhook to go on from."""

import re

from riskline.domain.cases import Event
from riskline.domain.errors import ConflictError, InvalidInputError
from riskline.store.backends.database import Database
from riskline.store.log import events

_CURSOR = re.compile(r"([0-9]{1,18})-([0-9a-f]{1,16})")


def of(event: Event) -> str:
    return f"{event.id}-{event.create_time:x}"


def at(database: Database, position: int) -> str:
    moment = events.time_of(database, position)
    return "" if moment is None else f"{position}-{moment:x}"


def position_of(database: Database, cursor: str) -> int:
    if not cursor:
        return 0
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise InvalidInputError("cursor is not one from an event; send the last that you handled")
    # After a restore, the same number may belong to another event, and going on would skip some.
    if events.time_of(database, int(parts[1])) != int(parts[2], 16):
        raise ConflictError(
            "this store has no event with that cursor, so it is another or was restored; "
            "go on from an earlier cursor or from the start"
        )
    return int(parts[1])
