"""Follows the audit trail from a cursor."""

import asyncio
from collections.abc import AsyncIterator

from riskline.api.grpc.streams import OrderedStreams
from riskline.domain.cases import Event
from riskline.domain.errors import UnavailableError
from riskline.domain.roles import Caller, Role
from riskline.store.backends.database import Database
from riskline.store.log import events

# Other replicas write too, so the store is the only place to learn of an event.
_POLL_SECONDS = 0.1
_EVENTS_AT_ONCE = 500


async def watch(
    database: Database, position: int, caller: Caller, streams: OrderedStreams
) -> AsyncIterator[list[Event]]:
    """Yields what the caller may see after each look at the store, also when that is nothing."""
    while not streams.draining:
        found = await asyncio.to_thread(events.after, database, position, _EVENTS_AT_ONCE)
        yield [
            event._replace(note="") if caller.role is Role.SCORER else event
            for event in found
            if event.decision_id or caller.role in (Role.AUDITOR, Role.ADMIN)
        ]
        position = found[-1].id if found else position
        if len(found) < _EVENTS_AT_ONCE:
            await asyncio.sleep(_POLL_SECONDS)
    raise UnavailableError("the service is stopping; watch again from your last cursor")
