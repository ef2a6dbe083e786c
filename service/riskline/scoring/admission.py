"""Refuses work that would only wait, so that latency and memory stay bounded."""

from collections.abc import Iterator
from contextlib import contextmanager

from riskline.domain import limits
from riskline.domain.errors import OverloadedError

_MAX_PENDING_BYTES = 4 * limits.MESSAGE_BYTES
# Calls with the same number of rows differ a little in size.
_ALIKE = 0.9


class Admission:
    def __init__(self, max_pending_rows: int) -> None:
        self._max_rows = max_pending_rows
        self._rows = self._bytes = 0
        self._refused_rows = self._refused_bytes = 0

    def refuse_early(self, size: int) -> None:
        """Spares parsing a call that `admit` would refuse.

        Its rows are not known yet. One as large as the last to be refused is taken to have as many.
        """
        alike = self._refused_rows and size >= _ALIKE * self._refused_bytes
        self._check(self._refused_rows if alike else 1, size)

    @contextmanager
    def admit(self, rows: int, size: int) -> Iterator[None]:
        try:
            self._check(rows, size)
        except OverloadedError:
            self._refused_rows, self._refused_bytes = rows, size
            raise
        self._rows += rows
        self._bytes += size
        try:
            yield
        finally:
            self._rows -= rows
            self._bytes -= size
            if not self._rows:
                self._refused_rows = 0

    def _check(self, rows: int, size: int) -> None:
        # An idle service takes any legal call, however low the limit is set.
        if not self._rows:
            return
        if self._rows + rows > self._max_rows:
            raise _overloaded(f"{self._max_rows:,} rows")
        if self._bytes + size > _MAX_PENDING_BYTES:
            raise _overloaded(f"{_MAX_PENDING_BYTES >> 20} MiB")


def _overloaded(limit: str) -> OverloadedError:
    return OverloadedError(f"the service is at its limit of {limit} in progress; retry shortly")
