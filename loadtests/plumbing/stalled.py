"""Callers that promise a request of 60 MB, send a part of it, and then say nothing."""

import http.client
import json
import select
import socket
import struct

import grpc
import hpack

_PROMISED_BYTES = 60_000_000
_DATA, _HEADERS, _SETTINGS, _PING, _WINDOW_UPDATE = 0, 1, 4, 6, 8
_FRAME_BYTES, _FIRST_WINDOW, _INITIAL_WINDOW_SIZE, _ACK = 16_384, 65_535, 4, 1
_PATIENCE = 90
_CODES = {str(code.value[0]): code.name for code in grpc.StatusCode}


class HttpSender:
    def __init__(self, port: int, path: str, size: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=_PATIENCE)
        headers = {"content-type": "application/proto", "content-length": str(_PROMISED_BYTES)}
        self._connection.request("POST", path, bytes(size), headers)

    def refusal(self) -> str:
        """Waits for the server to cut it off, and gives the code's name."""
        return str(json.load(self._connection.getresponse())["code"]).upper()

    def is_cut_off(self) -> bool:
        return bool(select.select([self._connection.sock], [], [], 0)[0])

    def close(self) -> None:
        self._connection.close()


class GrpcSender:
    """It keeps to flow control and answers pings, as a live client does."""

    def __init__(self, port: int, path: str, size: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), _PATIENCE)
        self._decoder, self._code = hpack.Decoder(), ""
        # By stream; 0 is the connection.
        self._windows, self._initial = [_FIRST_WINDOW, _FIRST_WINDOW], _FIRST_WINDOW
        headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self._send(_SETTINGS, 0, 0, b"")
        self._send(_HEADERS, 4, 1, hpack.Encoder().encode(headers))
        self._send_data(struct.pack(">BI", 0, _PROMISED_BYTES))
        while size and not self._code:
            if (room := min(size, _FRAME_BYTES, *self._windows)) > 0:
                self._send_data(bytes(room))
                size -= room
            else:
                self._read_frame()

    def refusal(self) -> str:
        while not self._code:
            self._read_frame()
        return self._code

    def is_cut_off(self) -> bool:
        while not self._code and select.select([self._socket], [], [], 0)[0]:
            self._read_frame()
        return bool(self._code)

    def close(self) -> None:
        self._socket.close()

    def _send_data(self, data: bytes) -> None:
        self._send(_DATA, 0, 1, data)
        self._windows = [window - len(data) for window in self._windows]

    def _send(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        head = len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream)
        self._socket.sendall(head + payload)

    def _read_frame(self) -> None:
        size, kind, flags, stream = struct.unpack(">3sBBI", self._exactly(9))
        payload = self._exactly(int.from_bytes(size))
        if kind == _WINDOW_UPDATE:
            self._windows[stream] += int.from_bytes(payload)
        elif kind == _HEADERS:
            self._code = _CODES.get(dict(self._decoder.decode(payload)).get("grpc-status", ""), "")
        elif kind == _PING and not flags:
            self._send(_PING, _ACK, 0, payload)
        elif kind == _SETTINGS and not flags:
            settings = dict(struct.iter_unpack(">HI", payload))
            initial = settings.get(_INITIAL_WINDOW_SIZE, self._initial)
            self._windows[1] += initial - self._initial
            self._initial = initial
            self._send(_SETTINGS, _ACK, 0, b"")

    def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (part := self._socket.recv(size - len(data))):
                raise ConnectionError("the server has closed the connection")
            data += part
        return data
