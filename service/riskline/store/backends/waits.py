"""Which writers wait on the store, and since when. A held lock or a lost standby fails nothing."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A write that has waited this long makes the service unready, and further writes are refused.
STUCK_SECONDS = 6.0


class Waits:
    def __init__(self) -> None:
        self._since: dict[int, float] = {}

    @property
    def any_is_stuck(self) -> bool:
        return _is_long_ago(min(tuple(self._since.values()), default=math.inf))

    def is_stuck(self, thread: int) -> bool:
        return _is_long_ago(self._since.get(thread, math.inf))

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """One inside another counts from the outer's start."""
        if (thread := threading.get_ident()) in self._since:
            yield
            return
        self._since[thread] = time.monotonic()
        try:
            yield
        finally:
            self._since.pop(thread, None)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Interrupts this thread's wait, which then starts afresh."""
        thread = threading.get_ident()
        del self._since[thread]
        try:
            yield
        finally:
            self._since[thread] = time.monotonic()


def _is_long_ago(moment: float) -> bool:
    return time.monotonic() - moment > STUCK_SECONDS
