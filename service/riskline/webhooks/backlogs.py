"""Reports what every endpoint in the store is owed, whether or not any service still has it."""

import logging

from riskline.store import webhooks
from riskline.store.backends.database import Database
from riskline.telemetry.metrics import Metrics
from riskline.webhooks.messages import TYPES

_log = logging.getLogger(__name__)

# Counting a dead endpoint's whole backlog would cost more the longer it stayed dead.
_MOST_COUNTED = 10_000


class Backlogs:
    def __init__(self, database: Database, metrics: Metrics) -> None:
        self._database = database
        self._events = metrics.gauge(
            "webhook_backlog_events", f"Undelivered, up to {_MOST_COUNTED:,}.", "endpoint"
        )
        self._age = metrics.gauge(
            "webhook_backlog_age_seconds", "Of the oldest undelivered event.", "endpoint"
        )
        self._paused = metrics.gauge("webhook_paused", "1 once it has answered 410.", "endpoint")
        self._stranded = metrics.gauge(
            "webhook_stranded", "1 if it is owed events, and no service has it.", "endpoint"
        )
        self._was_stranded: dict[str, bool] = {}

    def measure(self) -> None:
        known = webhooks.every(self._database)
        # Series that workers share cannot be removed.
        for name in self._was_stranded.keys() - known.keys():
            for gauge in (self._events, self._age, self._paused, self._stranded):
                gauge(name).set(0)
            del self._was_stranded[name]
        for name, endpoint in known.items():
            position = endpoint.progress.position
            owed = webhooks.undelivered(self._database, position, TYPES, _MOST_COUNTED)
            stranded = owed.events > 0 and not endpoint.is_served
            self._events(name).set(owed.events)
            self._age(name).set(owed.age_seconds)
            self._paused(name).set(endpoint.is_paused)
            self._stranded(name).set(stranded)
            if stranded and not self._was_stranded.get(name):
                _log.error(
                    "A webhook is owed events, and no service has it; configure it again, "
                    "or use riskline webhooks move or forget",
                    extra={"fields": {"endpoint": name, "events": owed.events}},
                )
            self._was_stranded[name] = stranded
