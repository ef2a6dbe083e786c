"""A closed loop of JSON calls over HTTP/1.1, with one call in flight on each connection."""

import asyncio
import itertools
import os
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import httptools
import uvloop

from riskline.domain.errors import UnavailableError

# Each call gets a new random id in the place of each.
FRESH_ID = "<a fresh id of 32 bytes is here>"


class JsonCalls(NamedTuple):
    address: str
    path: str
    bodies: Sequence[bytes]

    def per_second(self, seconds: float, in_flight: int) -> float:
        """Any reply but 200 ends the measurement."""
        return uvloop.run(asyncio.wait_for(self._run(seconds, in_flight), seconds + 60))

    async def _run(self, seconds: float, in_flight: int) -> float:
        requests, started = self._requests(), time.perf_counter()
        callers = (self._call_until(started + seconds, requests) for _ in range(in_flight))
        return sum(await asyncio.gather(*callers)) / (time.perf_counter() - started)

    def _requests(self) -> Iterator[bytes]:
        head = f"POST {self.path} HTTP/1.1\r\nhost: {self.address}\r\n".encode()
        head += b"content-type: application/json\r\ncontent-length: %d\r\n\r\n"
        for body in itertools.cycle(self.bodies):
            yield head % len(body) + body.replace(FRESH_ID.encode(), os.urandom(16).hex().encode())

    async def _call_until(self, deadline: float, requests: Iterator[bytes]) -> int:
        reader, writer = await asyncio.open_connection(*self.address.split(":"))
        replies, sent = _Counter(), 0
        parser = httptools.HttpResponseParser(replies)
        try:
            while time.perf_counter() < deadline:
                writer.write(next(requests))
                sent += 1
                while replies.count < sent:
                    if not (data := await reader.read(65536)):
                        raise UnavailableError(f"{self.address} closed a connection")
                    parser.feed_data(data)
                if (status := parser.get_status_code()) != 200:
                    raise UnavailableError(f"{self.path} answered {status}")
        finally:
            writer.close()
        return sent


class _Counter:
    count = 0

    def on_message_complete(self) -> None:
        self.count += 1
