"""A server's resident memory over time."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from loadtests.plumbing.figures import Figure
from loadtests.plumbing.servers import Server

_SAMPLES = 200
_GROWTH_PERCENT = 5


@contextmanager
def watching(server: Server, seconds: float) -> Iterator[list[float]]:
    """Yields a list that fills with readings in MiB, evenly spaced over about `seconds`."""
    samples, done = [server.memory_mib()], threading.Event()

    def watch() -> None:
        while not done.wait(seconds / _SAMPLES):
            samples.append(server.memory_mib())

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield samples
        finally:
            done.set()
        watcher.result()


def parts(samples: Sequence[float], count: int) -> list[Sequence[float]]:
    """Consecutive parts of about one length, none of them empty."""
    starts = [part * len(samples) // count for part in range(count + 1)]
    return [samples[starts[n] : max(starts[n + 1], starts[n] + 1)] for n in range(count)]


def growth(name: str, before: float, after: float) -> Figure:
    detail = f"{before:.0f} to {after:.0f} MiB"
    return Figure(name, 100 * (after / before - 1), "%", at_most=_GROWTH_PERCENT, detail=detail)
