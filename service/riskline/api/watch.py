"""Follows the audit trail from a cursor."""

import asyncio
import re
from collections.abc import AsyncIterator

from riskline.api.grpc.streams import OrderedStreams
from riskline.domain.cases import Event
from riskline.domain.errors import ConflictError, InvalidInputError, UnavailableError
from riskline.domain.roles import Caller, Role
from riskline.store.backends.database import Database
from riskline.store.log import events

# Other replicas write too, so the store is the only place to learn of an event.
_POLL_SECONDS = 0.1
_EVENTS_AT_ONCE = 500
_CURSOR = re.compile(r"([0-9]{1,18})-([0-9a-f]{1,16})")


async def watch(
    database: Database, position: int, caller: Caller, streams: OrderedStreams
) -> AsyncIterator[list[Event]]:
    """Yields what the caller may see after each look at the store, also when that is nothing."""
    while not streams.draining:
        found = await asyncio.to_thread(events.after, database, position, _EVENTS_AT_ONCE)
        yield [
            event._replace(note="") if caller.role is Role.SCORER else event
            for event in found
            if event.decision_id or caller.role is Role.ADMIN
        ]
        position = found[-1].id if found else position
        if len(found) < _EVENTS_AT_ONCE:
            await asyncio.sleep(_POLL_SECONDS)
    raise UnavailableError("the service is stopping; watch again from your last cursor")


def position_of(database: Database, cursor: str) -> int:
    if not cursor:
        return 0
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise InvalidInputError("cursor is not one from an event; send the last that you handled")
    # After a restore, the same number may belong to another event, and going on would skip some.
    if events.time_of(database, int(parts[1])) != int(parts[2], 16):
        raise ConflictError(
            "this store has no event with that cursor, so it is another or was restored; "
            "watch from an earlier cursor or from the start"
        )
    return int(parts[1])
