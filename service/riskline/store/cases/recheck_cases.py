"""What each recheck's case was opened for, and the findings that wait for room in the queue."""

from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from riskline.domain.cases import Event, EventKind
from riskline.store.backends import bulk
from riskline.store.cases.filters import UNRESOLVED
from riskline.store.cases.tables import cases, deferred_findings, recheck_cases

# The key of a listed address, or nothing, and a route.
Finding = tuple[str, str]

_ANY_DEFERRED = bulk.Query("SELECT 1 FROM deferred_findings LIMIT 1")
_UNDEFER = bulk.Query("DELETE FROM deferred_findings WHERE decision_id {keys}")


def add(connection: sa.Connection, joined: Sequence[tuple[Event, Finding]]) -> None:
    """A case that a decision only joined was opened for something else."""
    rows: bulk.Tuples = [(e.case_id, *own) for e, own in joined if e.kind is EventKind.CASE_OPENED]
    bulk.insert_rows(connection, recheck_cases, recheck_cases.c.keys(), rows)


def origin_of(connection: sa.Connection, case_id: str) -> str | None:
    """None for a case that no recheck opened."""
    query = sa.select(recheck_cases.c.origin).where(recheck_cases.c.case_id == case_id)
    found: str | None = connection.scalar(query)
    return found


def unresolved(connection: sa.Connection, wanted: Collection[Finding]) -> dict[Finding, int]:
    own = recheck_cases.c
    joined = sa.join(recheck_cases, cases, own.case_id == cases.c.id)
    query = sa.select(own.origin, own.route, sa.func.count()).select_from(joined)
    query = query.where(UNRESOLVED, own.origin.in_({origin for origin, _ in wanted}))
    return {
        (row[0], row[1]): row[2]
        for row in connection.execute(query.group_by(own.origin, own.route))
    }


def defer(connection: sa.Connection, by_decision: Mapping[str, Finding]) -> None:
    rows: bulk.Tuples = [(key, *own) for key, own in by_decision.items()]
    again = "(decision_id) DO UPDATE SET origin = excluded.origin, route = excluded.route"
    columns = deferred_findings.c.keys()
    bulk.insert_rows(connection, deferred_findings, columns, rows, on_conflict=again)


def undefer(connection: sa.Connection, decision_ids: Sequence[str]) -> None:
    _UNDEFER.rows(connection, keys=decision_ids)


def deferred_with_room(connection: sa.Connection, most_open: int, limit: int) -> list[str]:
    """The ids of decisions whose findings can have a case now."""
    if not _ANY_DEFERRED.rows(connection):
        return []
    own = deferred_findings.c
    waiting = [
        (row[0], row[1]) for row in connection.execute(sa.select(own.origin, own.route).distinct())
    ]
    counts = unresolved(connection, waiting)
    for origin, route in waiting:
        if (room := most_open - counts.get((origin, route), 0)) > 0:
            query = sa.select(own.decision_id).where(own.origin == origin, own.route == route)
            return list(connection.scalars(query.limit(min(room, limit))))
    return []
