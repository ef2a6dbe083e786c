"""Refuses work that would only wait, so that latency and memory stay bounded."""

from collections.abc import Iterator
from contextlib import contextmanager

from riskline.domain import limits
from riskline.domain.errors import OverloadedError

_MAX_PENDING_BYTES = 4 * limits.MESSAGE_BYTES


class Admission:
    def __init__(self, max_pending_rows: int) -> None:
        self._max_rows = max_pending_rows
        self._rows = 0
        self._bytes = 0

    @contextmanager
    def admit(self, rows: int, size: int) -> Iterator[None]:
        # An idle service takes any legal call, however low the limit is set.
        if self._rows and self._rows + rows > self._max_rows:
            raise _overloaded(f"{self._max_rows:,} rows")
        if self._bytes + size > _MAX_PENDING_BYTES:
            raise _overloaded(f"{_MAX_PENDING_BYTES >> 20} MiB")
        self._rows += rows
        self._bytes += size
        try:
            yield
        finally:
            self._rows -= rows
            self._bytes -= size


def _overloaded(limit: str) -> OverloadedError:
    return OverloadedError(f"the service is at its limit of {limit} in progress; retry shortly")
