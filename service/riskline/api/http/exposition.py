"""What a scrape sees: every worker's metrics as one, and the rest from the store."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate

from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from riskline.domain.cases import SECOND
from riskline.domain.errors import UnavailableError
from riskline.review.overview import Overview
from riskline.telemetry.metrics import Metrics

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
MOST_DRIFTED_FEATURES = 10
# Well inside the 10 seconds after which Prometheus gives a scrape up.
_STORE_SECONDS = 3.0


def _oldest_age(overview: Overview) -> float:
    opened = overview.backlog.oldest_open_time
    return time.time() - opened / SECOND if opened else 0


_QUEUE: dict[str, tuple[str, Callable[[Overview], float]]] = {
    "open_cases": ("Cases that wait for a verdict.", lambda o: o.backlog.open_cases),
    "awaiting_approval_cases": ("Under four-eyes.", lambda o: o.backlog.awaiting_approval_cases),
    "waiting_cases": ("To be decided again by the service.", lambda o: o.backlog.waiting_cases),
    "overdue_cases": ("Unresolved and past their due time.", lambda o: o.backlog.overdue_cases),
    "oldest_open_case_age_seconds": ("The longest wait.", _oldest_age),
    "audit_verdicts": ("Of the audit sample, in 30 days.", lambda o: o.audit_errors.total),
    "audit_errors": ("Those that contradict the decision.", lambda o: o.audit_errors.hits),
    "audit_error_rate_low": ("Their 95% interval.", lambda o: o.audit_errors.interval[0]),
    "audit_error_rate_high": ("Their 95% interval.", lambda o: o.audit_errors.interval[1]),
}


class Exposition(Collector):
    def __init__(
        self,
        metrics: Metrics,
        overview: Callable[[], dict[str, Overview]],
        gauges: Callable[[], Iterable[Metric]] = tuple,
    ) -> None:
        self._metrics, self._overview, self._gauges = metrics, overview, gauges
        shared = SHARED_FOLDER in os.environ
        self._source: Collector = MultiProcessCollector(None) if shared else metrics.registry  # type: ignore[no-untyped-call]
        self._reader, self._lock = ThreadPoolExecutor(max_workers=1), threading.Lock()
        self._reading: Future[list[Metric]] | None = None

    def collect(self) -> Iterator[Metric]:
        self._metrics.measure_process()
        families = {family.name: family for family in self._source.collect()}
        _trim_drift(families)
        for family in families.values():
            family.samples = [s for s in family.samples if not s.name.endswith("_created")]
            if family.name == "riskline_model_info":
                # Shared series cannot be removed, so a version that stopped serving is set to 0.
                family.samples = [sample for sample in family.samples if sample.value]
            yield _histogram(family) if family.name.endswith("_bins") else family
        stored = self._read_store()
        yield GaugeMetricFamily("riskline_store_up", "1 if it answered this scrape.", bool(stored))
        yield from stored

    def _stored(self) -> Iterator[Metric]:
        by_model = self._overview()
        for name, (about, read) in _QUEUE.items():
            family = GaugeMetricFamily(f"riskline_{name}", about, labels=["model"])
            for model, overview in by_model.items():
                family.add_metric([model], read(overview))
            yield family
        yield from self._gauges()

    def _read_store(self) -> list[Metric]:
        """The other metrics matter most when the store is down or hangs, so they never wait long.

        Scrapes share the query in progress, so that a hung store collects only one.
        """
        with self._lock:
            if self._reading is None or self._reading.done():
                self._reading = self._reader.submit(lambda: list(self._stored()))
            reading = self._reading
        try:
            return reading.result(_STORE_SECONDS)
        except (UnavailableError, TimeoutError):
            return []


def _trim_drift(families: dict[str, Metric]) -> None:
    """Keeps the worst features, and only of measured models: a 0 would pass for no drift."""
    rows = families.get("riskline_drift_rows")
    measured = [sample.labels["model"] for sample in rows.samples if sample.value] if rows else []
    for name in ("riskline_drift", "riskline_feature_drift"):
        if family := families.get(name):
            worst: dict[str, list[Sample]] = {model: [] for model in measured}
            for sample in sorted(family.samples, key=lambda sample: -sample.value):
                worst.get(sample.labels["model"], []).append(sample)
            family.samples = [s for kept in worst.values() for s in kept[:MOST_DRIFTED_FEATURES]]


def _histogram(bins: Metric) -> Metric:
    by_model: dict[str, dict[str, float]] = defaultdict(dict)
    for sample in bins.samples:
        by_model[sample.labels["model"]][sample.labels["bin"]] = sample.value
    name = bins.name.removesuffix("_bins")
    family = HistogramMetricFamily(name, bins.documentation, labels=["model"])
    for model, counts in by_model.items():
        total = counts.pop("sum", 0)
        bounds = sorted(counts, key=float)
        reached = accumulate(counts[bound] for bound in bounds)
        family.add_metric([model], list(zip(bounds, reached, strict=True)), total)
    return family
