"""Follows a stream that may never end."""

import queue
import threading
import time
from collections.abc import Iterator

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


class _Recent:
    """The numbers given so far, which later rows of the same transaction must leave alone."""

    def __init__(self) -> None:
        # By likeness, the log of each occurrence. The older half is forgotten at once.
        self._logs: dict[int, list[int]] = {}
        self._older: dict[int, list[int]] = {}

    def numbered(self, entries: list[ReadRow]) -> list[Transfer]:
        transfers = [entry.transfer for entry in entries]
        groups: dict[int, list[Report]] = {}
        for each in (report(entry, row) for row, entry in enumerate(entries) if entry.countable):
            groups.setdefault(each.likeness, []).append(each)
        if len(self._logs) > _REMEMBERED:
            self._logs, self._older = {}, self._logs
        for likeness, like in groups.items():
            logs = self._logs.setdefault(likeness, self._older.get(likeness, []))
            for row in number(like):
                if (log := entries[row].log) >= 0 and log in logs:
                    occurrence = logs.index(log)
                else:
                    occurrence = len(logs)
                    logs.append(log)
                if occurrence:
                    transfers[row] = transfers[row]._replace(occurrence=occurrence)
        return transfers
