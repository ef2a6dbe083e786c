"""An HTTP server on loopback that keeps what is posted to it."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes


class Receiver(ThreadingHTTPServer):
    """It has its port from the start, and refuses connections until `listen`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts, self.status_for = [], lambda post: 200
        self.reply_headers = {"location": "/moved"}
        self._thread = threading.Thread(target=self.serve_forever, args=[0.02], daemon=True)

    def listen(self):
        self.server_activate()
        self._thread.start()
        return self

    def server_close(self):
        if self._thread.is_alive():
            self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        post = Post(self.path, dict(self.headers), body)
        self.server.posts.append(post)
        self.send_response(self.server.status_for(post))
        for name, value in self.server.reply_headers.items():
            self.send_header(name, value)
        self.send_header("content-length", "0")
        with suppress(ConnectionError):
            self.end_headers()

    def log_message(self, *_):
        pass
