"""A candidate that scores a sample of live traffic, with time that callers do not need."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from riskline.domain.decisions import Route, Score
from riskline.models.opener import AnyModel
from riskline.store.deployments import Tally
from riskline.telemetry.metrics import Metrics

_log = logging.getLogger(__name__)

# The most rows of one batch that it takes, where rows can be scored apart.
ROWS_AT_ONCE = 512
# It works for this share of the time, and may save up this many seconds of work.
_DUTY, _MOST_SAVED = 0.1, 0.1

Rescore = Callable[[AnyModel], list[Score]]


class Shadow:
    def __init__(self, model: AnyModel, live_version: str, metrics: Metrics) -> None:
        self.model, self.live_version = model, live_version
        self._metrics = metrics
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._working = False
        self._free_time = 0.0

    def offer(self, live: Sequence[Score], rescore: Rescore, *, congested: bool) -> None:
        """Never waits. `rescore` may score only the first of the rows."""
        with self._lock:
            taken = not (congested or self._working or time.monotonic() < self._free_time)
            self._working |= taken
        if taken:
            self._worker.submit(self._compare, live, rescore)
        else:
            self._count(shed=len(live))

    def take_tally(self) -> Tally:
        """The counts since the last time."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return Tally(**{f"{outcome}_rows": count for outcome, count in counts.items()})

    def _compare(self, live: Sequence[Score], rescore: Rescore) -> None:
        started, scores = time.monotonic(), []
        try:
            scores = rescore(self.model)
        except Exception:
            _log.exception("The shadow model failed")
        routes = [(ours.route, theirs.route) for ours, theirs in zip(live, scores, strict=False)]
        rested = max(self._free_time, started - _MOST_SAVED / _DUTY)
        self._free_time = rested + (time.monotonic() - started) / _DUTY
        self._working = False
        self._count(
            compared=len(routes),
            disagreed=sum(ours is not theirs for ours, theirs in routes),
            live_review=sum(ours is Route.REVIEW for ours, _ in routes),
            shadow_review=sum(theirs is Route.REVIEW for _, theirs in routes),
            shed=len(live) - len(routes),
        )

    def _count(self, **counts: int) -> None:
        with self._lock:
            self._counts.update(counts)
        for outcome, count in counts.items():
            self._metrics.shadow_rows(self.model.name, outcome).inc(count)
