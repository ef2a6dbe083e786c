"""Reads gRPC's messages, and cuts off those that take too long or hold too much on their way.

gRPC keeps a message to itself until it is whole, and Python cannot set its memory quota. So what a
connection holds is taken to be what its socket received, less the messages that came out of it.
"""

import asyncio
import ctypes
import math
import time
from contextlib import suppress
from typing import Any

import grpc

from riskline.api import uploads
from riskline.api.calls import Context, describe
from riskline.api.grpc import sockets
from riskline.api.grpc.refusals import abort
from riskline.api.wire import SMALL_BYTES
from riskline.domain import limits

_TICK_SECONDS = 0.05
# While large messages are arriving, since what comes between two looks is not yet counted.
_QUICK_TICK_SECONDS = 0.005
_PRUNE_SECONDS = 10
# Allowed for each message's headers, and for the frames and encryption around its bytes.
_HEADER_BYTES, _FRAMING = 1024, 1.005
# Allowed at each tick, so that pings beside an idle stream add up to nothing.
_PING_BYTES = 2
# Below this a stream is taken to be idle between messages, and not stalled within one.
_STALLED_STREAM_BYTES = 1024 * 1024
# glibc keeps what gRPC frees in one pool for each thread, so that together they pass the bound.
_give_memory_back = getattr(ctypes.CDLL(None), "malloc_trim", None)


class _Read:
    __slots__ = ("aborting", "context", "deadline", "error")

    def __init__(self, context: Context, deadline: float) -> None:
        self.context, self.deadline = context, deadline
        self.error: Exception | None = None

    def cut_off(self, error: Exception) -> None:
        # Cancelling the read would leak its message, if that arrived in the same moment.
        if self.error is None:
            self.error = error
            self.aborting = asyncio.create_task(self._abort(*describe(error, None)))

    async def _abort(self, code: grpc.StatusCode, message: str) -> None:
        with suppress(grpc.aio.BaseError):
            await abort(self.context, code, message)


class _Connection:
    def __init__(self, peer: str) -> None:
        self.peer = peer
        self.reads: set[_Read] = set()
        self.descriptor: int | None = None
        self.received = self.held = 0
        # What the budget knows of. It hears only of progress, so that pings keep no one's place.
        self.counted = 0
        # Since the last look at the socket.
        self.delivered, self.cut = 0.0, 0
        self.last_flowed = time.monotonic()

    def cut_off(self, error: Exception) -> None:
        self.cut += self.held
        self.held = self.counted = 0
        for read in self.reads:
            read.cut_off(error)


class Arrivals:
    def __init__(self, budget: uploads.Uploads) -> None:
        self._uploads = budget
        self._connections: dict[str, _Connection] = {}
        self._active: set[_Connection] = set()
        self._last_progress = -math.inf
        self._dropped_bytes = 0

    async def read(self, context: Context, *, may_idle: bool = False) -> Any:
        """The next message's bytes, or `grpc.aio.EOF`."""
        peer = context.peer()
        if (connection := self._connections.get(peer)) is None:
            connection = self._connections[peer] = _Connection(peer)
        read = _Read(context, math.inf if may_idle else time.monotonic() + uploads.SECONDS)
        connection.reads.add(read)
        self._active.add(connection)
        message = None
        try:
            message = await context.read()
        except grpc.aio.AbortError:
            if not read.error:
                raise
        finally:
            connection.reads.remove(read)
        if read.error:
            await read.aborting
            raise read.error
        if isinstance(message, bytes):
            connection.delivered += len(message) * _FRAMING + _HEADER_BYTES
            if connection.held:
                # The caller is about to count it as whole.
                self._measure(connection)
        return message

    async def watch(self, port: int) -> None:
        pruned = time.monotonic()
        while True:
            quick = time.monotonic() - self._last_progress < 1
            await asyncio.sleep(_QUICK_TICK_SECONDS if quick else _TICK_SECONDS)
            now = time.monotonic()
            unknown = any(its.descriptor is None for its in self._active)
            if unknown or (self._connections and now - pruned > _PRUNE_SECONDS):
                self._find_sockets(port)
                pruned = now
            for connection in list(self._active):
                self._measure(connection)
                self._cut_off_the_late(connection, now)
                if not connection.reads:
                    self._active.remove(connection)
            if self._dropped_bytes > limits.MESSAGE_BYTES and _give_memory_back:
                self._dropped_bytes = 0
                asyncio.get_running_loop().run_in_executor(None, _give_memory_back, 0)

    def _find_sockets(self, port: int) -> None:
        descriptors = sockets.connected_to(port)
        for peer, connection in list(self._connections.items()):
            connection.descriptor = -1
            # gRPC names no address for a caller that has gone.
            with suppress(ValueError, KeyError):
                connection.descriptor = descriptors[sockets.address_of(peer)]
            if connection.descriptor == -1 and connection not in self._active:
                del self._connections[peer]

    def _measure(self, connection: _Connection) -> None:
        received, before = None, connection.held + connection.cut
        connection.cut = 0
        if connection.descriptor is not None and connection.descriptor >= 0:
            received = sockets.bytes_received(connection.descriptor, connection.peer)
            if received is None or received < connection.received:
                # The caller may have connected again from the same port.
                connection.descriptor, connection.received, received = None, 0, None
        if received is None:
            connection.held = 0
        else:
            held = connection.held + received - connection.received - int(connection.delivered)
            held -= _PING_BYTES
            connection.held = max(0, min(held, len(connection.reads) * limits.MESSAGE_BYTES))
            connection.received = received
        self._dropped_bytes += max(0, before - connection.held - int(connection.delivered))
        if connection.delivered or connection.held < _STALLED_STREAM_BYTES:
            connection.last_flowed = time.monotonic()
        connection.delivered = 0
        if connection.held <= SMALL_BYTES:
            connection.counted = 0
            self._uploads.forget(connection)
        elif abs(connection.held - connection.counted) > SMALL_BYTES:
            connection.counted = connection.held
            self._last_progress = time.monotonic()
            self._uploads.arrived(connection, connection.held)

    def _cut_off_the_late(self, connection: _Connection, now: float) -> None:
        stalled = now - connection.last_flowed > uploads.SECONDS
        for read in connection.reads:
            if stalled or now > read.deadline:
                read.cut_off(uploads.TooSlowError())
