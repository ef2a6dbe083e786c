"""The memory and the time that requests may take to arrive, shared by both fronts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from riskline.domain import limits
from riskline.domain.errors import OverloadedError

MOST_BYTES = 4 * limits.MESSAGE_BYTES
SECONDS = 60


class Sender(Protocol):
    def cut_off(self, error: Exception) -> None:
        """Drops what has arrived, and tells the caller why."""


class TooSlowError(Exception):
    def __init__(self) -> None:
        super().__init__(f"the request took over {SECONDS} s to arrive; send it again, or in parts")


class Uploads:
    def __init__(self) -> None:
        # The sender that has been silent for longest is first.
        self._arriving: dict[Sender, int] = {}
        self._arriving_bytes = self._whole_bytes = 0

    def arrived(self, sender: Sender, size: int) -> None:
        """`size` is all that the sender's unfinished requests now hold."""
        self.forget(sender)
        self._arriving[sender] = size
        self._arriving_bytes += size
        self._make_room()

    def forget(self, sender: Sender) -> None:
        self._arriving_bytes -= self._arriving.pop(sender, 0)

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """For a request that has arrived whole. It comes before those that may never do so."""
        if self._whole_bytes + size > MOST_BYTES:
            raise _full()
        self._whole_bytes += size
        try:
            self._make_room()
            yield
        finally:
            self._whole_bytes -= size

    def _make_room(self) -> None:
        while self._arriving_bytes + self._whole_bytes > MOST_BYTES:
            sender = next(iter(self._arriving))
            self.forget(sender)
            sender.cut_off(_full())


def _full() -> OverloadedError:
    return OverloadedError(
        f"the service is at its limit of {MOST_BYTES >> 20} MiB of requests; retry shortly"
    )
