"""Offers a server a bounded load, in a closed or an open loop."""

import asyncio
import itertools
import math
import selectors
import time
from array import array
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter

import numpy as np
import uvloop

from loadtests.plumbing.channel import Channel, Endpoint, StreamChannel
from loadtests.plumbing.traffic import Traffic
from riskline.domain.errors import InvalidInputError

# An open loop holds calls back beyond these, and still times each from when it was due.
MOST_CALLS, _MOST_BYTES = 20_000, 256 * 2**20
_SHORTEST_PAUSE = 0.00025


@dataclass(frozen=True)
class Load:
    """A closed loop with `in_flight` calls or, given a `rate`, an open loop."""

    seconds: float
    in_flight: int = 32
    rate: float | None = None
    connections: int = 1
    timeout: float = 10


@dataclass(frozen=True)
class Result:
    """Throughput and latency are of the calls that succeeded."""

    offered_per_second: float | None
    in_flight: int | None
    seconds: float
    calls: int
    rows: int
    errors: dict[str, int]
    p50_ms: float
    p99_ms: float
    p999_ms: float
    generator_cpu_seconds: float
    server_cpu_seconds: float

    @property
    def calls_per_second(self) -> float:
        return self.calls / self.seconds

    @property
    def rows_per_second(self) -> float:
        return self.rows / self.seconds

    @property
    def attempts(self) -> int:
        return self.calls + sum(self.errors.values())

    @property
    def error_percent(self) -> float:
        return 100 * (1 - self.calls / self.attempts)

    @property
    def server_us_per_call(self) -> float:
        return 1e6 * self.server_cpu_seconds / self.attempts

    @property
    def generator_us_per_call(self) -> float:
        return 1e6 * self.generator_cpu_seconds / self.attempts


def offer(
    endpoint: Endpoint,
    traffic: Traffic,
    load: Load,
    server_cpu: Callable[[], float] = lambda: math.nan,
) -> Result:
    """Returns within `load.seconds`, plus `load.timeout` each to connect and to finish."""
    if not load.rate and load.in_flight > _most_in_flight(traffic):
        raise InvalidInputError(
            f"{load.in_flight:,} calls of {traffic.bytes_per_call:,} bytes are too many to hold; "
            f"keep at most {_most_in_flight(traffic):,} in flight"
        )
    run = _Run(traffic, load)
    server_before, own_before = server_cpu(), time.process_time()
    with asyncio.Runner(loop_factory=_precise_loop if load.rate else uvloop.new_event_loop) as loop:
        seconds = loop.run(run.against(endpoint))
    own_cpu = time.process_time() - own_before
    p50, p99, p999 = np.percentile(run.latencies or [math.nan], [50, 99, 99.9], method="higher")
    return Result(
        offered_per_second=load.rate,
        in_flight=None if load.rate else load.in_flight,
        seconds=seconds,
        calls=len(run.latencies),
        rows=len(run.latencies) * traffic.rows_per_call,
        errors=dict(run.errors.most_common()),
        p50_ms=float(p50) * 1e3,
        p99_ms=float(p99) * 1e3,
        p999_ms=float(p999) * 1e3,
        generator_cpu_seconds=own_cpu,
        server_cpu_seconds=server_cpu() - server_before,
    )


def _most_in_flight(traffic: Traffic) -> int:
    return min(MOST_CALLS, max(1, _MOST_BYTES // traffic.bytes_per_call))


def _precise_loop() -> asyncio.AbstractEventLoop:
    """The usual loops round a pause up to a millisecond, which would count as latency."""
    return asyncio.SelectorEventLoop(selectors.SelectSelector())


class _Run:
    def __init__(self, traffic: Traffic, load: Load) -> None:
        self.latencies = array("f")
        self.errors: Counter[str] = Counter()
        self._traffic, self._load = traffic, load
        self._in_flight, self._refill_until = 0, 0.0
        self._abandoned = False
        self._idle = asyncio.Event()

    async def against(self, endpoint: Endpoint) -> float:
        load, kind = self._load, StreamChannel if self._traffic.streamed else Channel
        channels = [
            kind(endpoint, self._traffic.method, load.timeout, self._finished)
            for _ in range(load.connections)
        ]
        self._channels = itertools.cycle(channels)
        try:
            for channel in channels:
                await channel.ready()
            start = perf_counter()
            await (self._open_loop(start, load.rate) if load.rate else self._closed_loop(start))
            self._idle.clear()
            with suppress(TimeoutError):
                if self._in_flight:
                    left = start + load.seconds + load.timeout - perf_counter()
                    await asyncio.wait_for(self._idle.wait(), left)
            return max(perf_counter() - start, load.seconds)
        finally:
            self._refill_until, self._abandoned = 0, True
            for channel in channels:
                channel.close()

    async def _closed_loop(self, start: float) -> None:
        self._refill_until = start + self._load.seconds
        for _ in range(self._load.in_flight):
            self._send(perf_counter())
        await asyncio.sleep(self._refill_until - perf_counter())

    async def _open_loop(self, start: float, rate: float) -> None:
        total, sent = math.ceil(self._load.seconds * rate), 0
        most = _most_in_flight(self._traffic)
        give_up = start + self._load.seconds + self._load.timeout
        while sent < total and (now := perf_counter()) < give_up:
            while sent < total and self._in_flight < most and start + sent / rate <= now:
                self._send(start + sent / rate)
                sent += 1
            if sent < total:
                await asyncio.sleep(max(start + sent / rate - perf_counter(), _SHORTEST_PAUSE))
        self.errors += Counter(NOT_SENT=total - sent)

    def _send(self, due: float) -> None:
        self._in_flight += 1
        next(self._channels).send(self._traffic.fresh_message(), due)

    def _finished(self, due: float, code: str) -> None:
        now = perf_counter()
        self._in_flight -= 1
        # A server resets a call at its deadline, and a stream's messages have none of their own.
        if self._abandoned or now - due >= self._load.timeout:
            code = "DEADLINE_EXCEEDED"
        if code == "OK":
            self.latencies.append(now - due)
        else:
            self.errors[code] += 1
        if now < self._refill_until:
            self._send(now)
        elif not self._in_flight:
            self._idle.set()
