"""A candidate that scores a sample of live traffic, with time that callers do not need."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from riskline.domain.batches import ROUTE_SHIFT, Codes
from riskline.domain.decisions import Screening
from riskline.models import judging
from riskline.models.model import Model, Rows
from riskline.routing.model_rules import reviewed
from riskline.store.deployments import ShadowTally
from riskline.telemetry.metrics import Metrics

_log = logging.getLogger(__name__)

# The most rows of one batch that it takes, where rows can be scored apart.
_ROWS_AT_ONCE = 512
# It works for this share of the time, and may save up this many seconds of work.
_DUTY, _MOST_SAVED = 0.1, 0.1


class Shadow:
    def __init__(self, model: Model, live_version: str, metrics: Metrics) -> None:
        self.model, self.live_version = model, live_version
        self._metrics = metrics
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._working = False
        self._free_time = 0.0

    def offer(
        self, rows: Rows, screenings: Mapping[int, Screening], live: Codes, *, congested: bool
    ) -> None:
        """Never waits. `live` is what the live model alone made of the rows."""
        with self._lock:
            taken = not (congested or self._working or time.monotonic() < self._free_time)
            self._working |= taken
        if taken:
            self._worker.submit(self._compare, rows, screenings, live)
        else:
            self._count(shed=len(live))

    def take_tally(self) -> ShadowTally:
        """The counts since the last time."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return ShadowTally(**{f"{outcome}_rows": count for outcome, count in counts.items()})

    def _compare(self, rows: Rows, screenings: Mapping[int, Screening], live: Codes) -> None:
        started, own = time.monotonic(), live[:0]
        try:
            scores = self.model.sweep(rows.first(_ROWS_AT_ONCE))
            scoped = {
                row: judging.in_scope(self.model.bundle.manifest, screening)
                for row, screening in screenings.items()
                if row < _ROWS_AT_ONCE
            }
            own = judging.by_score(scores, scoped)
        except Exception:
            _log.exception("The shadow model failed")
        compared = live[: len(own)]
        rested = max(self._free_time, started - _MOST_SAVED / _DUTY)
        self._free_time = rested + (time.monotonic() - started) / _DUTY
        self._working = False
        self._count(
            compared=len(own),
            disagreed=int((compared >> ROUTE_SHIFT != own >> ROUTE_SHIFT).sum()),
            live_review=int(reviewed(compared).sum()),
            shadow_review=int(reviewed(own).sum()),
            shed=len(live) - len(own),
        )

    def _count(self, **counts: int) -> None:
        with self._lock:
            self._counts.update(counts)
        for outcome, count in counts.items():
            self._metrics.shadow_rows(self.model.name, outcome).inc(count)
