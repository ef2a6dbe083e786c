"""Just enough HTTP/2 to make gRPC calls to one method, at a small part of grpcio's CPU cost.

A generator on grpcio spends about as much on a call as the server does, so on a shared machine it
would measure itself, and it could never offer more than the server can take.
"""

import asyncio
import struct
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import cast

import grpc
import hpack

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GOAWAY, _WINDOW, _CONTINUATION = 0, 1, 3, 4, 6, 7, 8, 9
_END_STREAM = _ACK = 1
_END_HEADERS, _PADDED, _PRIORITY = 4, 8, 32
_TABLE_SIZE, _PUSH, _MAX_STREAMS, _INITIAL_WINDOW, _MAX_FRAME = 1, 2, 3, 4, 5
_FIRST_WINDOW, _OUR_WINDOW, _LARGEST_FRAME = 65_535, 2**30, 2**24 - 1
# A frame's length and type share its first four bytes.
_FRAME = struct.Struct(">IBI")
_SETTING = struct.Struct(">HI")
_REFUSED, _CANCEL, _CALM_DOWN = 7, 8, 11
_RESET_CODES = {_REFUSED: "UNAVAILABLE", _CANCEL: "CANCELLED", _CALM_DOWN: "RESOURCE_EXHAUSTED"}

CODES = {code.value[0]: code.name for code in grpc.StatusCode}


class Stream:
    """`ended` gets the name of the gRPC status. Without `received`, replies are dropped unread."""

    __slots__ = ("credit", "ended", "id", "incoming", "owed", "received")

    def __init__(
        self, ended: Callable[[str], None], received: Callable[[bytes], None] | None = None
    ) -> None:
        self.ended, self.received = ended, received
        self.id = self.credit = self.owed = 0
        self.incoming = b""


class Connection(asyncio.Protocol):
    """Takes calls at once, and sends them when it is connected."""

    def __init__(self, headers: Sequence[tuple[str, str]]) -> None:
        self.settled = asyncio.Event()
        self.failure = ""
        self.retired = False
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport | None = None
        self._headers, self._encoder = headers, hpack.Encoder()
        self._last_block = self._steady_block = self._reply_block = b""
        self._reply_ends = False
        self._peer = {_MAX_STREAMS: 2**31, _INITIAL_WINDOW: _FIRST_WINDOW, _MAX_FRAME: 16_384}
        self._streams: dict[int, Stream] = {}
        self._next_id, self._window, self._owed = 1, _FIRST_WINDOW, 0
        self._blocked: dict[Stream, deque[tuple[bytes | memoryview, bool]]] = {}
        self._incoming = bytearray()
        self._outgoing: list[bytes | memoryview] = [_PREFACE]
        self._flush_due = True
        # Without a header table the server's header blocks stand alone, so they can be cached.
        ours = {_TABLE_SIZE: 0, _PUSH: 0, _INITIAL_WINDOW: _OUR_WINDOW, _MAX_FRAME: _LARGEST_FRAME}
        self._write(_SETTINGS, 0, 0, b"".join(_SETTING.pack(*pair) for pair in ours.items()))
        self._write(_WINDOW, 0, 0, _OUR_WINDOW.to_bytes(4))

    @property
    def has_room(self) -> bool:
        return not self.retired and len(self._streams) < self._peer[_MAX_STREAMS]

    def open(self, stream: Stream) -> None:
        stream.id = self._next_id
        self._next_id += 2
        self._streams[stream.id] = stream
        self._write(_HEADERS, _END_HEADERS, stream.id, self._steady_block or self._encode_headers())

    def send(self, stream: Stream, data: bytes, *, last: bool) -> None:
        if stream in self._blocked:
            self._blocked[stream].append((data, last))
        elif (rest := self._send_what_fits(stream, data, last)) is not None:
            self._blocked[stream] = deque([(rest, last)])

    def fail(self, failure: str) -> None:
        self.retired, self.failure = True, self.failure or failure
        self.settled.set()
        if self._transport:
            self._transport.abort()
        self._transport = None
        for stream_id in list(self._streams):
            self._end(stream_id, "UNAVAILABLE")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._flush()

    def connection_lost(self, error: Exception | None) -> None:
        self.fail(str(error or "the server closed the connection"))

    def data_received(self, data: bytes) -> None:
        self._flush_due = True
        incoming, start = self._incoming, 0
        incoming += data
        while len(incoming) - start >= _FRAME.size:
            head, flags, stream_id = _FRAME.unpack_from(incoming, start)
            end = start + _FRAME.size + (head >> 8)
            if end > len(incoming):
                break
            self._on_frame(head & 255, flags, stream_id, incoming[start + _FRAME.size : end])
            start = end
        del incoming[:start]
        self._flush()

    def _on_frame(self, kind: int, flags: int, stream_id: int, payload: bytearray) -> None:
        size = len(payload)
        if flags & _PADDED and kind in (_DATA, _HEADERS):
            payload = payload[1 : size - payload[0]]
        if kind == _DATA:
            self._on_data(stream_id, payload, size)
            if flags & _END_STREAM:
                self._end(stream_id, "UNKNOWN")
        elif kind in (_HEADERS, _CONTINUATION):
            self._on_headers(kind, flags, stream_id, payload)
        elif kind == _WINDOW:
            if stream_id == 0:
                self._window += int.from_bytes(payload)
            elif stream := self._streams.get(stream_id):
                stream.credit += int.from_bytes(payload)
            self._unblock()
        elif kind == _RESET:
            self._end(stream_id, _RESET_CODES.get(int.from_bytes(payload), "INTERNAL"))
        elif kind == _PING and not flags & _ACK:
            self._write(_PING, _ACK, 0, bytes(payload))
        elif kind == _SETTINGS and not flags & _ACK:
            self._on_settings(dict(_SETTING.iter_unpack(payload)))
        elif kind == _GOAWAY:
            self.retired, last_taken = True, int.from_bytes(payload[:4])
            for refused in [number for number in self._streams if number > last_taken]:
                self._end(refused, "UNAVAILABLE")

    def _on_data(self, stream_id: int, payload: bytearray, size: int) -> None:
        self._owed = self._repay(0, self._owed + size)
        stream = self._streams.get(stream_id)
        if stream is None or stream.received is None:
            return
        stream.owed = self._repay(stream_id, stream.owed + size)
        data, start = stream.incoming + payload, 0
        while (end := start + 5 + int.from_bytes(data[start + 1 : start + 5])) <= len(data):
            stream.received(data[start + 5 : end])
            start = end
        stream.incoming = data[start:]

    def _on_headers(self, kind: int, flags: int, stream_id: int, payload: bytearray) -> None:
        if kind == _HEADERS:
            self._reply_block, self._reply_ends = b"", bool(flags & _END_STREAM)
        self._reply_block += payload[5:] if flags & _PRIORITY else payload
        if flags & _END_HEADERS and self._reply_ends:
            self._end(stream_id, _status(self._reply_block))

    def _on_settings(self, settings: dict[int, int]) -> None:
        self._peer |= settings
        if settings.get(_TABLE_SIZE, 2**32) < self._encoder.header_table_size:
            self._encoder.header_table_size = settings[_TABLE_SIZE]
            self._last_block = self._steady_block = b""
        self._write(_SETTINGS, _ACK, 0, b"")
        self.settled.set()
        self._unblock()

    def _end(self, stream_id: int, code: str) -> None:
        if stream := self._streams.pop(stream_id, None):
            if self._blocked.pop(stream, None):
                self._write(_RESET, 0, stream_id, _CANCEL.to_bytes(4))
            stream.ended(code)

    def _repay(self, stream_id: int, owed: int) -> int:
        if owed < _OUR_WINDOW // 2:
            return owed
        self._write(_WINDOW, 0, stream_id, owed.to_bytes(4))
        return 0

    def _encode_headers(self) -> bytes:
        block: bytes = self._encoder.encode(self._headers)
        # Once every header is in the server's table, each call's block is the same few bytes.
        if block == self._last_block:
            self._steady_block = block
        self._last_block = block
        return block

    def _send_what_fits(
        self, stream: Stream, data: bytes | memoryview, last: bool
    ) -> bytes | memoryview | None:
        """Returns what flow control holds back."""
        while True:
            stream_window = self._peer[_INITIAL_WINDOW] + stream.credit
            size = min(len(data), self._window, stream_window, self._peer[_MAX_FRAME])
            if size <= 0 and data:
                return data
            size = max(size, 0)
            self._window -= size
            stream.credit -= size
            if size == len(data):
                self._write(_DATA, _END_STREAM * last, stream.id, data)
                return None
            data = memoryview(data)
            self._write(_DATA, 0, stream.id, data[:size])
            data = data[size:]

    def _unblock(self) -> None:
        emptied = []
        for stream, waiting in self._blocked.items():
            while waiting:
                data, last = waiting.popleft()
                if (rest := self._send_what_fits(stream, data, last)) is not None:
                    waiting.appendleft((rest, last))
                    break
            else:
                emptied.append(stream)
            if self._window <= 0:
                break
        for stream in emptied:
            del self._blocked[stream]

    def _write(self, kind: int, flags: int, stream_id: int, payload: bytes | memoryview) -> None:
        self._outgoing += _FRAME.pack(len(payload) << 8 | kind, flags, stream_id), payload
        if not self._flush_due:
            self._flush_due = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(b"".join(self._outgoing))
        self._outgoing.clear()
        self._flush_due = False


@lru_cache(maxsize=256)
def _status(block: bytes) -> str:
    headers = dict(hpack.Decoder().decode(block, raw=True))
    if b"grpc-status" in headers:
        return CODES.get(int(headers[b"grpc-status"]), "UNKNOWN")
    return f"HTTP_{headers.get(b':status', b'').decode()}"
