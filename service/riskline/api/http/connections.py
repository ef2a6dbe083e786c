"""One HTTP connection, with what uvicorn's fast parser leaves out."""

import asyncio
import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from riskline.api import uploads
from riskline.api.http import connect

_HEAD_BYTES = 64 * 1024
_UPGRADE = re.compile(rb"\r\nupgrade:[^\r]*", re.IGNORECASE)
# Parsed, the shortest header takes this many times its size.
_HEAD_GROWTH = 24


def sharing(budget: uploads.Uploads) -> type[HttpToolsProtocol]:
    return type("Connection", (_Connection,), {"_uploads": budget})


class _Connection(HttpToolsProtocol):
    _uploads: uploads.Uploads
    # None while a body is being read.
    _head_bytes: int | None = 0
    # What the unfinished request holds; None between requests.
    _held: int | None = None
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # The handshake has already refused a certificate from any other authority.
        if transport.get_extra_info("peercert"):
            self.app_state = {connect.CERTIFIED: True}
        # uvicorn starts its idle timer only after a reply.
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            head, gap, body = data.partition(b"\r\n\r\n")
            self._head_bytes += len(head)
            if self._head_bytes > _HEAD_BYTES:
                return self.send_400_response(f"The headers pass {_HEAD_BYTES >> 10} KiB.")
            self._held = (self._held or 0) + _HEAD_GROWTH * len(head)
            # Java's client offers HTTP/2 with each call, and the parser would then drop its body.
            if _UPGRADE.search(head):
                data = _UPGRADE.sub(b"", head) + gap + body
        super().data_received(data)
        if self._held is not None:
            self._wait_for_the_rest(self._held)
        return None

    def on_message_begin(self) -> None:
        self._held = self._held or 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = (self._held or 0) + len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        self._stop_waiting()
        super().on_message_complete()
        if self.cycle.response_complete:
            # The end of a refused body has stopped uvicorn's idle timer.
            self._unset_keepalive_if_required()
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )

    def on_response_complete(self) -> None:
        self._uploads.forget(self)
        super().on_response_complete()

    def cut_off(self, error: Exception) -> None:
        reading = self._head_bytes is None and not self.cycle.response_started
        if reading and not self.pipeline and self.scope["path"].startswith(connect.PREFIX):
            self.scope["state"][connect.CUT_OFF] = error
            self.cycle.message_event.set()
            # A caller that is still sending would see a closed connection and not the refusal.
            if isinstance(error, uploads.TooSlowError):
                self.cycle.keep_alive = False
        else:
            self.transport.abort()

    def _wait_for_the_rest(self, held: int) -> None:
        if self._deadline is None:
            late = uploads.TooSlowError()
            self._deadline = self.loop.call_later(uploads.SECONDS, self.cut_off, late)
        # The rest of a refused body is thrown away as it comes.
        if self._head_bytes is not None or not self.cycle.response_complete:
            self._uploads.arrived(self, held)

    def _stop_waiting(self) -> None:
        self._held = None
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
            self._uploads.forget(self)
