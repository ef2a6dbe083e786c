"""How the queue and the model are doing, going by analysts' verdicts."""

import math
from typing import NamedTuple

from riskline.domain import ids
from riskline.domain.cases import DAY
from riskline.store.backends.database import Database
from riskline.store.cases import counts
from riskline.store.cases.counts import Backlog, Workload

WINDOW_DAYS = 30
_Z_95 = 1.959964


class Rate(NamedTuple):
    """A share, with its 95% Wilson interval."""

    hits: int
    total: int

    @property
    def interval(self) -> tuple[float, float]:
        if not self.total:
            return 0.0, 1.0
        centre, scale = self.hits + _Z_95**2 / 2, self.total + _Z_95**2
        reach = _Z_95 * math.sqrt(self.hits * (1 - self.hits / self.total) + _Z_95**2 / 4)
        return max((centre - reach) / scale, 0.0), min((centre + reach) / scale, 1.0)


class Overview(NamedTuple):
    backlog: Backlog
    # Verdicts on the model's side of the flag threshold, outside the audit sample.
    agreement: Rate
    # Verdicts of the audit sample that contradict the automatic decision.
    audit_errors: Rate


def by_model(database: Database, served: list[str]) -> dict[str, Overview]:
    now = ids.now()
    with database.read() as connection:
        backlog = counts.backlog(connection, now)
        verdicts = counts.verdicts_since(connection, now - WINDOW_DAYS * DAY)

    def overview(model: str) -> Overview:
        agreeing, audited = verdicts.get((model, True), (0, 0))
        agreement = Rate(*verdicts.get((model, False), (0, 0)))
        return Overview(backlog.get(model, Backlog()), agreement, Rate(audited - agreeing, audited))

    return {name: overview(name) for name in sorted({*served, *backlog, *(m for m, _ in verdicts)})}


def by_person(database: Database) -> dict[str, Workload]:
    now = ids.now()
    with database.read() as connection:
        return counts.by_person(connection, now - WINDOW_DAYS * DAY, now)


class Day(NamedTuple):
    start_time: int
    opened: int
    resolved: int


def recent_days(database: Database, days: int) -> list[Day]:
    """Ends with today, in UTC."""
    first = ids.now() // DAY - days + 1
    with database.read() as connection:
        found = counts.by_day(connection, first, days)
    return [Day(day * DAY, *pair) for day, pair in enumerate(found, first)]
