"""The service's Prometheus metrics. With several workers, the library shares them through files."""

import collections
import functools
import threading
import time
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.utils import floatToGoString

from riskline.domain.batches import route_and_causes
from riskline.domain.decisions import Route
from riskline.telemetry.drift import Drift

_SECONDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_ROWS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096, 10_000)
_PROBABILITIES = (0.001, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
_PERCENTILES = (10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99, 100)
SHADOW_OUTCOMES = ("compared", "disagreed", "live_review", "shadow_review", "shed")
# For the chains under a bundle's own thresholds. Prometheus would drop an empty label.
_OTHER_CHAINS = "*"


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        counter, gauge, histogram = self.counter, self.gauge, self._histogram

        self._calls = counter("calls", "Finished calls.", "method", "code")
        self._call_seconds = histogram("call_seconds", "Time spent in a call.", "method")
        self.stream_messages = counter("stream_messages", "Answered ScoreStream messages.", "code")
        self._queue_seconds = histogram("queue_seconds", "A call's wait for the engine.", "model")
        self._engine_seconds = histogram("engine_seconds", "Time to score a batch.", "model")
        self.store_seconds = histogram("store_seconds", "A call's wait for its synced commit.")()
        self._batch_rows = histogram("batch_rows", "Rows in an engine batch.", "model")
        self._decisions = counter("decisions", "Committed decisions.", "model", "route")
        self._probability = _Bins(counter, "illicit_probability", _PROBABILITIES)
        self._percentile = _Bins(counter, "mutual_information_percentile", _PERCENTILES)
        self.routed = counter("routed", "Decisions that the model did not route.", "by", "name")
        self.recorded = counter("transfers_recorded", "Transfers new to the ledger.")()
        self.ledger_lock_seconds = counter("ledger_lock_seconds", "Time that it was held.")()
        self.batch_seconds = counter("deposit_batch_seconds", "Time spent on deposits' batches.")()
        self.recheck_cases = counter("recheck_cases", "Cases on earlier CLEAR decisions.")()
        self.source_calls = counter(
            "source_calls", "To explorers and nodes.", "chain", "source", "result"
        )
        self.shadow_rows = counter("shadow_rows", "Rows offered to a shadow.", "model", "outcome")
        self._model_info = gauge(
            "model_info", "1 for each live model.", "model", "version", "engine", "device"
        )
        self._review_rate = gauge("reference_review_rate", "On validation rows.", "model")
        self._judged = counter("model_judged", "Deposits in the model's scope.", "model", "chain")
        self._held = counter("model_held", "Those that the model held.", "model", "chain")
        self._hold_budget = gauge("hold_budget", "The share to hold; 0 is none.", "model", "chain")
        self._drift = gauge("drift", "KS distance from the reference.", "model", "signal")
        self._feature_drift = gauge("feature_drift", "KS distance by feature.", "model", "feature")
        self._drift_rows = gauge("drift_rows", "Rows that drift was measured on.", "model")
        self.ready = gauge("ready_workers", "Workers that take calls.", across="livesum")()
        self._memory = gauge("process_resident_memory_bytes", "Of all workers.", across="livesum")()
        self._cpu = counter("process_cpu_seconds", "CPU time of all workers.")()
        gauge("process_start_time_seconds", "Of the newest worker.", across="max")().set(
            time.time()
        )

        self._serving: dict[str, Any] = {}
        self._budgeted: dict[str, set[str]] = collections.defaultdict(set)
        self._process, self._cpu_counted = ProcessCollector(registry=None), 0.0
        self._process_lock = threading.Lock()

    def offered(self, methods: Iterable[str], codes: Iterable[str]) -> None:
        """Series start at zero, so that rate() sees the first of each outcome."""
        for code in codes:
            self.stream_messages(code)
            for method in methods:
                self._calls(method, code)

    def serving(self, model: str, version: str, engine: str, device: str, review: float) -> None:
        if model in self._serving:
            self._serving[model].set(0)
        self._serving[model] = self._model_info(model, version, engine, device)
        self._serving[model].set(1)
        self._review_rate(model).set(review)
        for route in Route:
            self._decisions(model, route)
        for outcome in SHADOW_OUTCOMES:
            self.shadow_rows(model, outcome)
        self._probability.start(model)
        self._percentile.start(model)
        self.model_held(model, "", held=0, judged=0)
        self._hold_budget(model, _OTHER_CHAINS)

    def hold_budgets(self, model: str, budgets: Mapping[str, float]) -> None:
        """By calibrated chain, and "" for the bundle's own thresholds. Earlier ones lapse."""
        self._budgeted[model].update(budgets)
        for chain in self._budgeted[model]:
            self._hold_budget(model, chain or _OTHER_CHAINS).set(budgets.get(chain, 0))
            self.model_held(model, chain, held=0, judged=0)

    def model_held(self, model: str, chain: str, held: int, judged: int) -> None:
        self._held(model, chain or _OTHER_CHAINS).inc(held)
        self._judged(model, chain or _OTHER_CHAINS).inc(judged)

    def called(self, method: str, code: str, seconds: float) -> None:
        self._calls(method, code).inc()
        self._call_seconds(method).observe(seconds)

    def swept(self, model: str, rows: int, waits: Iterable[float], seconds: float) -> None:
        self._batch_rows(model).observe(rows)
        self._engine_seconds(model).observe(seconds)
        queue_seconds = self._queue_seconds(model)
        for wait in waits:
            queue_seconds.observe(wait)

    def decided(
        self, model: str, codes: list[int], probabilities: list[float], percentiles: list[float]
    ) -> None:
        for code, count in collections.Counter(codes).items():
            self._decisions(model, route_and_causes(code)[0]).inc(count)
        self._probability.observe(model, probabilities)
        self._percentile.observe(model, percentiles)

    def drifted(self, model: str, names: Sequence[str], drift: Drift) -> None:
        """Sets every feature's; only `exposition` sees all workers, so it picks the worst."""
        self._drift(model, "features").set(drift.features.max())
        self._drift(model, "probability").set(drift.probability)
        self._drift(model, "mutual_information").set(drift.mutual_information)
        for name, distance in zip(names, drift.features.tolist(), strict=True):
            self._feature_drift(model, name).set(distance)
        self._drift_rows(model).set(drift.rows)

    def measure_process(self) -> None:
        with self._process_lock:
            usage = {family.name: family.samples[0].value for family in self._process.collect()}
            cpu = max(usage.get("process_cpu_seconds", 0.0), self._cpu_counted)
            self._memory.set(usage.get("process_resident_memory_bytes", 0))
            self._cpu.inc(cpu - self._cpu_counted)
            self._cpu_counted = cpu

    def counter(self, name: str, about: str, *labels: str) -> Any:
        return _by_labels(Counter(f"riskline_{name}", about, labels, registry=self.registry))

    def gauge(self, name: str, about: str, *labels: str, across: Any = "livemax") -> Any:
        return _by_labels(
            Gauge(
                f"riskline_{name}", about, labels, registry=self.registry, multiprocess_mode=across
            )
        )

    def _histogram(self, name: str, about: str, *labels: str) -> Any:
        buckets = _SECONDS if name.endswith("_seconds") else _ROWS
        return _by_labels(
            Histogram(f"riskline_{name}", about, labels, buckets=buckets, registry=self.registry)
        )


def _by_labels(metric: Any) -> Any:
    """A function from label values to their series. The library's own lookup takes a lock."""
    return functools.cache(lambda *values: metric.labels(*values) if values else metric)


class _Bins:
    """A histogram that takes a batch at once; the library's takes two locks for each row.

    It is kept as counters, which workers can share, and `exposition` makes it a histogram again.
    """

    def __init__(self, counter: Any, name: str, bounds: Sequence[float]) -> None:
        self._counts = counter(f"{name}_bins", f"Decisions by {name}.", "model", "bin")
        self._bounds = bounds
        self._labels = [*map(floatToGoString, bounds), "+Inf"]

    def start(self, model: str) -> None:
        for label in (*self._labels, "sum"):
            self._counts(model, label)

    def observe(self, model: str, values: Sequence[float]) -> None:
        bins = collections.Counter(map(functools.partial(bisect_left, self._bounds), values))
        for index, count in bins.items():
            self._counts(model, self._labels[index]).inc(count)
        self._counts(model, "sum").inc(sum(values))
