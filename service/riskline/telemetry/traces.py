"""OpenTelemetry spans. Until `start` is called, nothing is imported and nothing is recorded."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from riskline.domain.errors import InvalidInputError

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

# The service's own faults. A caller's mistake does not make the server's span an error.
_FAULTS = frozenset(["INTERNAL", "UNAVAILABLE", "DEADLINE_EXCEEDED"])

_tracer: "Tracer | None" = None


class CallSpan(NamedTuple):
    span: "Span"
    attachment: Any


def start() -> Callable[[], None]:
    """Exports over OTLP, as the standard OTEL_* variables say. Returns what flushes and stops."""
    global _tracer
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError as error:
        raise InvalidInputError(
            "--traces needs the traces extra; run: pip install -e '.[traces]'"
        ) from error
    if "service.name=" not in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""):
        os.environ.setdefault("OTEL_SERVICE_NAME", "riskline")
    # A collector that is down would otherwise log each retry.
    logging.getLogger("opentelemetry").setLevel(logging.ERROR)
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    _tracer = provider.get_tracer("riskline")
    return provider.shutdown


def begin(path: str, headers: Mapping[str, Any]) -> CallSpan | None:
    """Continues the caller's trace, and makes this call's span the current one of its task."""
    if _tracer is None:
        return None
    from opentelemetry import context, propagate, trace

    name, parent = path.removeprefix("/"), propagate.extract(headers)
    span = _tracer.start_span(name, parent, trace.SpanKind.SERVER, {"rpc.method": name})
    return CallSpan(span, context.attach(trace.set_span_in_context(span)))


def end(call: CallSpan, code: str) -> None:
    from opentelemetry import context, trace

    call.span.set_attribute("rpc.response.status_code", code)
    if code in _FAULTS:
        call.span.set_status(trace.StatusCode.ERROR)
    context.detach(call.attachment)
    call.span.end()


def stages(stages: Iterable[tuple[str, float, float]]) -> None:
    """Adds work that threads did for the current call: names, with `perf_counter` times."""
    if _tracer is None:
        return
    offset = time.time_ns() - time.perf_counter_ns()
    for name, started, ended in stages:
        span = _tracer.start_span(name, start_time=offset + int(started * 1e9))
        span.end(offset + int(ended * 1e9))
