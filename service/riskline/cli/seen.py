"""The revision of each case that this user was last shown, so that a change can name it."""

import contextlib
import hashlib
import os
from pathlib import Path

from riskline.v1.case_pb2 import Case


def remember(case: Case, *, whole: bool = True) -> None:
    """A row of a list is not the whole case."""
    if not whole and last(case.id)[0] == case.revision:
        return
    # A container often has no home to write to. Its scripts can give --revision.
    with contextlib.suppress(OSError, RuntimeError):
        (file := _file(case.id)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{case.revision} {whole}")


def last(case_id: str) -> tuple[int, bool]:
    """The revision, or 0 for a case that was never shown, and whether it was shown whole."""
    try:
        revision, whole = _file(case_id).read_text().split()
        return int(revision), whole == "True"
    except (OSError, RuntimeError, ValueError):
        return 0, False


def _file(case_id: str) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "riskline", "seen", hashlib.sha256(os.fsencode(case_id)).hexdigest()[:32])
