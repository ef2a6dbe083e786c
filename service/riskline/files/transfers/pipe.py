"""Follows a stream that may never end."""

import queue
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from riskline.domain.transfers import Transfer
from riskline.files.transfers.occurrences import Report, number, report
from riskline.files.transfers.rows import ReadRow
from riskline.files.transfers.spool import CHUNK_ROWS

_QUIET_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 1.0
# A like row that comes after more transfers than this is taken for the same transfer.
_REMEMBERED = 100_000


def follow(entries: Iterator[ReadRow]) -> Iterator[list[Transfer]]:
    """Yields what has arrived when the stream pauses. The rows before a bad one are yielded."""
    # None ends the stream.
    arrivals: queue.Queue[ReadRow | Exception | None] = queue.Queue(2 * CHUNK_ROWS)

    def read() -> None:
        try:
            for entry in entries:
                arrivals.put(entry)
        except Exception as error:
            arrivals.put(error)
        arrivals.put(None)

    threading.Thread(target=read, daemon=True).start()
    recent = _Recent()
    waiting: list[ReadRow] = []
    due = 0.0
    while True:
        try:
            arrival = arrivals.get(timeout=_QUIET_SECONDS if waiting else None)
        except queue.Empty:
            yield recent.numbered(waiting)
            waiting = []
            continue
        if not isinstance(arrival, ReadRow):
            break
        # A transaction's rows are numbered together, so they stay together where they can.
        between = waiting and waiting[-1].transfer.hash != arrival.transfer.hash
        enough = len(waiting) >= CHUNK_ROWS // 2 or time.monotonic() > due
        if (between and enough) or len(waiting) == CHUNK_ROWS:
            yield recent.numbered(waiting)
            waiting = []
        if not waiting:
            due = time.monotonic() + _LONGEST_WAIT_SECONDS
        waiting.append(arrival)
    if waiting:
        yield recent.numbered(waiting)
    if arrival is not None:
        raise arrival


class _Occurrence(NamedTuple):
    log: int
    size: float
    # Those that have had it.
    listings: set[int]


class _Recent:
    """The numbers given so far, which later rows of the same transaction must leave alone."""

    def __init__(self) -> None:
        # By likeness and block. The older half is forgotten at once.
        self._seen: dict[tuple[int, int], list[_Occurrence]] = {}
        self._older: dict[tuple[int, int], list[_Occurrence]] = {}

    def numbered(self, entries: list[ReadRow]) -> list[Transfer]:
        transfers = [entry.transfer for entry in entries]
        groups: dict[tuple[int, int], dict[int, Report]] = {}
        for each in (report(entry, row) for row, entry in enumerate(entries) if entry.countable):
            groups.setdefault((each.likeness, each.block), {})[each.row] = each
        if len(self._seen) > _REMEMBERED:
            self._older = self._seen
            self._seen = {}
        for key, like in groups.items():
            seen = self._seen.setdefault(key, self._older.get(key, []))
            for row in number(list(like.values())):
                if occurrence := _occurrence(like[row], seen):
                    transfers[row] = transfers[row]._replace(occurrence=occurrence)
        return transfers


def _occurrence(new: Report, seen: list[_Occurrence]) -> int:
    for occurrence, (log, size, listings) in enumerate(seen):
        if log == new.log and (log >= 0 or (size == new.size and new.file not in listings)):
            listings.add(new.file)
            return occurrence
    seen.append(_Occurrence(new.log, new.size, {new.file}))
    return len(seen) - 1
