"""How long an endpoint is left alone after a failure."""

import random
import time
from datetime import UTC
from email.utils import parsedate_to_datetime

_FIRST_SECONDS, _LONGEST_SECONDS = 0.5, 300.0
# Deposits stay held meanwhile, so a receiver cannot ask for more.
_LONGEST_ASKED_SECONDS = 3600.0


def seconds(failures: int, retry_after: str = "") -> float:
    """A Retry-After header can only lengthen it."""
    doubled = _FIRST_SECONDS * 2.0 ** min(failures - 1, 20)
    own = min(doubled, _LONGEST_SECONDS) * random.uniform(0.8, 1.0)
    return max(own, min(_asked_seconds(retry_after.strip()), _LONGEST_ASKED_SECONDS))


def _asked_seconds(retry_after: str) -> float:
    if retry_after.isascii() and retry_after.isdigit():
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
