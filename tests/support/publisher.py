"""An HTTP server on loopback that serves lists."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Reply(NamedTuple):
    body: str = ""
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()
    # Bytes that it announces and never sends.
    missing: int = 0


class Publisher(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.asked = {}, []
        self.before_reply = lambda: None

    def serve(self, path, reply):
        """Returns its URL."""
        self.replies[path] = reply if isinstance(reply, Reply) else Reply(reply)
        return f"http://127.0.0.1:{self.server_port}{path}"


@contextmanager
def publishing():
    with Publisher() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        reply = self.server.replies[self.path]
        self.server.before_reply()
        self.send_response(reply.status)
        for name, value in reply.headers:
            self.send_header(name, value)
        self.send_header("content-length", str(len(reply.body.encode()) + reply.missing))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(reply.body.encode())

    def log_message(self, *_):
        pass
