"""Reads a server's /metrics page."""

import http.client
import math
import ssl
import urllib.request
from collections.abc import Callable, Sequence

from prometheus_client.parser import text_string_to_metric_families

from riskline.domain.errors import InvalidInputError, UnavailableError, quoted

CPU_SECONDS = "riskline_process_cpu_seconds_total"
DECISIONS = "riskline_decisions_total"


def direct(tls: ssl.SSLContext | None = None) -> urllib.request.OpenerDirector:
    """The load itself passes through no proxy either."""
    secure = urllib.request.HTTPSHandler(context=tls)
    return urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)


def cpu_seconds(urls: Sequence[str], tls: ssl.SSLContext | None) -> float:
    return sum(total(url, CPU_SECONDS, tls) for url in urls) if urls else math.nan


def or_nan(read: Callable[[], float]) -> Callable[[], float]:
    """A server too busy to be scraped still has its calls reported."""

    def attempt() -> float:
        try:
            return read()
        except UnavailableError:
            return math.nan

    return attempt


def total(url: str, name: str, tls: ssl.SSLContext | None = None) -> float:
    """The sum of a metric's series."""
    if not url.startswith(("http://", "https://")):
        raise InvalidInputError(f"{quoted(url)} is not a URL; write http://HOST:PORT/metrics")
    try:
        with direct(tls).open(url, timeout=30) as page:
            families = list(text_string_to_metric_families(page.read().decode()))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UnavailableError(f"cannot read metrics from {url}: {error}") from error
    values = [s.value for family in families for s in family.samples if s.name == name]
    if not values:
        raise InvalidInputError(f"{url} has no {name}; give Riskline's own /metrics page")
    return sum(values)
