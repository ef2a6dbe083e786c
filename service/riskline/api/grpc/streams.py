"""Works on a stream's messages concurrently, and replies in their order."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine

from riskline.api.calls import Reply
from riskline.domain.errors import UnavailableError
from riskline.v1.scoring_pb2 import ScoreStreamRequest, ScoreStreamResponse

# A stream stops reading once this many rows await their reply, so a client that does not read
# is held back by flow control instead of filling our memory.
WINDOW_ROWS = 1024

# A message that was refused before it was parsed comes as its reply.
_Read = ScoreStreamRequest | ScoreStreamResponse
Answer = Callable[[ScoreStreamRequest], Coroutine[None, None, Reply]]


class OrderedStreams:
    def __init__(self) -> None:
        self._readers: set[asyncio.Task[None]] = set()
        self.draining = False

    def drain(self) -> None:
        """Every stream answers what it has read, then ends with UNAVAILABLE."""
        self.draining = True
        for reader in self._readers:
            reader.cancel()

    async def serve(
        self,
        messages: AsyncIterator[ScoreStreamRequest],
        answer: Answer,
        write: Callable[[Reply], Awaitable[None]],
    ) -> None:
        window = _Window()
        reader = asyncio.create_task(window.fill(messages, answer))
        reader.add_done_callback(lambda _: window.changed.set())
        self._readers.add(reader)
        if self.draining:
            reader.cancel()
        try:
            while window.pending or not reader.done():
                if window.pending:
                    await write(await window.pending[0][0])
                    window.release()
                else:
                    window.changed.clear()
                    await window.changed.wait()
            if reader.cancelled():
                raise UnavailableError("the service is stopping; resend the unanswered messages")
            reader.result()
        finally:
            self._readers.discard(reader)
            reader.cancel()
            for reply, _ in window.pending:
                reply.cancel()


class _Window:
    def __init__(self) -> None:
        self.pending: deque[tuple[asyncio.Future[Reply], int]] = deque()
        self.changed = asyncio.Event()
        self._rows = 0
        self._room = asyncio.Event()

    async def fill(self, messages: AsyncIterator[_Read], answer: Answer) -> None:
        loop = asyncio.get_running_loop()
        async for message in messages:
            if isinstance(message, ScoreStreamResponse):
                rows, reply = 1, loop.create_future()
                reply.set_result(message)
            else:
                rows, reply = len(message.transactions) or 1, loop.create_task(answer(message))
            self.pending.append((reply, rows))
            # An idle stream would keep them.
            del message, reply
            self._rows += rows
            self.changed.set()
            while self._rows >= WINDOW_ROWS:
                self._room.clear()
                await self._room.wait()

    def release(self) -> None:
        self._rows -= self.pending.popleft()[1]
        self._room.set()
