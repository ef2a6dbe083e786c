"""Reads a chain's final blocks from a node, in order, and withdraws those that leave it."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from riskline.domain import ids
from riskline.domain.cases import SECOND, Event
from riskline.ledger import departures
from riskline.ledger.ledger import Ledger
from riskline.sources import keeping
from riskline.sources.node import Node, Read
from riskline.sources.turns import reading
from riskline.sources.wire import SourceError
from riskline.store.backends.database import Connection
from riskline.store.ledger import transfers
from riskline.store.log import events
from riskline.store.sources import departures as stored_departures
from riskline.store.sources import followers
from riskline.store.sources.followers import Cursor

_log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 15
# After so many it looks at the node's newest block again.
_BLOCKS_IN_A_ROUND = 50
_BLOCKS_AHEAD = 4
_NOT_BEGUN = -1
_CONTACT_SAVED_EVERY = 10 * SECOND


class _OvertakenError(Exception):
    """Another process has moved the cursor, after this one's turn ran out."""


class Follower:
    def __init__(self, node: Node, ledger: Ledger, start_block: int | None = None) -> None:
        self._node, self._ledger, self._start_block = node, ledger, start_block
        self._chain, self._database = node.chain, ledger.database

    async def run(self) -> None:
        failures = 0
        while True:
            try:
                more, failures = await self.round(), 0
            except SourceError as error:
                _log.warning("A chain was not followed", extra={"fields": {"cause": str(error)}})
                await self._locked(partial(self._note_failure, str(error)))
                more, failures = False, failures + 1
            except _OvertakenError:
                more = False
            if not more:
                await asyncio.sleep(
                    min(POLL_SECONDS * 1.5 ** min(failures, 20), _LONGEST_PAUSE_SECONDS)
                )

    async def round(self) -> bool:
        """Returns whether there are more blocks to read at once."""
        # Every time, since a provider can put another node behind the same URL.
        await self._node.check_chain()
        final = (await self._node.final()).block
        cursor = await self._begin(final)
        if cursor.hash and cursor.block >= final:
            if (head := await self._node.head()) < cursor.block:
                raise self._node.wire.error(
                    f"is at block {head}, behind block {cursor.block}, which was read"
                )
            if (await self._node.header(cursor.block)).hash != cursor.hash:
                await self._step(cursor, partial(self._unwind, cursor))
                return True
        last = min(final, cursor.block + _BLOCKS_IN_A_ROUND)
        if not await self._read_up_to(cursor._replace(final=final), last) or last < final:
            return True
        await self._caught_up(final)
        return False

    async def _begin(self, final: int) -> Cursor:
        """From the stored cursor, unless an earlier start is asked for than ever before."""
        cursor = (await reading(self._database, followers.every)).get(self._chain)
        asked = self._start_block
        if (
            cursor is None
            or cursor.first == _NOT_BEGUN
            or (asked is not None and asked < cursor.first)
        ):
            first = final if asked is None else asked
            cursor = Cursor(self._chain, first, first - 1, final=final, contact_time=ids.now())
            await self._locked(partial(followers.save, cursor=cursor))
        return cursor

    async def _read_up_to(self, cursor: Cursor, last: int) -> bool:
        """False if it met a reorganisation."""
        numbers = range(cursor.block + 1, last + 1)
        ahead: dict[int, asyncio.Task[Read]] = {}
        try:
            for number in numbers:
                for coming in range(number, min(number + _BLOCKS_AHEAD, numbers.stop)):
                    if coming not in ahead:
                        ahead[coming] = asyncio.create_task(self._node.block(coming))
                read = await ahead.pop(number)
                if cursor.hash not in ("", read.header.parent_hash):
                    await self._step(cursor, partial(self._unwind, cursor))
                    return False
                # What is kept depends on how far exposure has spread.
                while await self._database.changing(self._ledger.catch_up_step):
                    pass
                cursor = await self._step(cursor, partial(self._record, cursor, read))
        finally:
            for task in ahead.values():
                task.cancel()
            await asyncio.gather(*ahead.values(), return_exceptions=True)
        return True

    async def _step(self, seen: Cursor, work: Callable[[Connection], Cursor]) -> Cursor:
        """The cursor moves in the same commit as the ledger."""

        def write(connection: Connection) -> Cursor:
            stored = followers.every(connection)[self._chain]
            if (stored.block, stored.hash) != (seen.block, seen.hash):
                raise _OvertakenError
            traces = stored.traces if self._node.traces is None else self._node.traces
            moved = work(connection)._replace(traces=traces, contact_time=ids.now(), failure="")
            followers.save(connection, moved)
            return moved

        moved: Cursor = await self._locked(write)
        return moved

    def _record(self, cursor: Cursor, read: Read, connection: Connection) -> Cursor:
        chain, own_hash = self._chain, read.header.hash
        block, time = read.header.point
        mark = partial(departures.mark_block, connection, chain, block)
        # Callers and explorers may have reported another block with this number.
        rivals = transfers.blocks_at(connection, chain, block) - {own_hash}
        happened: list[Event] = [mark(rival, withdrawn=True) for rival in sorted(rivals)]
        if transfers.is_block_withdrawn(connection, chain, own_hash):
            happened.append(mark(own_hash, withdrawn=False))
        kept = keeping.of_block(connection, chain, read.transactions)
        self._ledger.record_within(connection, kept.transfers)
        followers.add_deposits(connection, kept.deposits)
        cursor = cursor._replace(block=block, hash=own_hash, time=time)
        followers.remember_block(connection, cursor)
        for event in happened:
            events.append(connection, event)
        return cursor

    def _unwind(self, cursor: Cursor, connection: Connection) -> Cursor:
        event = departures.mark_block(
            connection, self._chain, cursor.block, cursor.hash, withdrawn=True
        )
        earlier = followers.one_back(connection, cursor)
        events.append(connection, event)
        return earlier

    async def _caught_up(self, final: int) -> None:
        def look(connection: Connection) -> tuple[Cursor, bool]:
            cursor = followers.every(connection)[self._chain]
            return cursor, stored_departures.exist(connection, self._chain)

        def announce(connection: Connection) -> Cursor:
            departures.announce(connection, self._chain)
            return cursor._replace(final=final)

        cursor, untold = await reading(self._database, look)
        if untold or cursor.failure or ids.now() - cursor.contact_time > _CONTACT_SAVED_EVERY:
            await self._step(cursor, announce)

    def _note_failure(self, failure: str, connection: Connection) -> None:
        cursor = followers.every(connection).get(self._chain) or Cursor(self._chain, _NOT_BEGUN, -1)
        followers.save(connection, cursor._replace(failure=failure))

    async def _locked(self, work: Callable[[Connection], Any]) -> Any:
        """A crash loses whole blocks, which are read again. A decision's commit syncs them."""
        return await self._database.changing(partial(self._ledger.under_lock, work, synced=False))
