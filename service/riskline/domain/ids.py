"""Time-ordered ids. Ordered keys append to an index, which makes a commit several times cheaper.

An id is a version 7 UUID: the time to the microsecond, 42 random bits, and a row number.
"""

import random
import re
import threading
import time
from typing import NamedTuple

_ROW_DIGITS = 5
_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")

_lock = threading.Lock()
_latest = 0


class Stamp(NamedTuple):
    """What the ids of one call share."""

    moment: int
    prefix: str

    def id(self, row: int) -> str:
        return f"{self.prefix}{row:05x}"


def now() -> int:
    """Microseconds since the epoch; never the same twice in one process."""
    global _latest
    with _lock:
        _latest = max(_latest + 1, time.time_ns() // 1000)
        return _latest


def stamp() -> Stamp:
    moment = now()
    # Ids need only differ, and asking the system for bits would give up the GIL.
    digits = f"{2 << 42 | random.getrandbits(42):011x}"
    return Stamp(moment, f"{first_at(moment)}-{digits[:4]}-{digits[4:]}")


def first_at(moment: int) -> str:
    """Sorts after every id made before `moment`, and before all the others."""
    milliseconds, microseconds = divmod(max(moment, 0), 1000)
    digits = f"{milliseconds:012x}"
    return f"{digits[:8]}-{digits[8:]}-7{microseconds * 4:03x}"


def prefix_of(decision_id: str) -> str:
    return decision_id[:-_ROW_DIGITS]


def locate(decision_id: str) -> tuple[int, int] | None:
    """An id's moment and row; None for text that is no id."""
    if not _ID.fullmatch(decision_id):
        return None
    moment = int(decision_id[:8] + decision_id[9:13], 16) * 1000 + int(decision_id[15:18], 16) // 4
    return moment, int(decision_id[-_ROW_DIGITS:], 16)


def span(prefix: str) -> tuple[str, str]:
    """The lowest and the highest id that a call can have."""
    return prefix + "0" * _ROW_DIGITS, prefix + "f" * _ROW_DIGITS
