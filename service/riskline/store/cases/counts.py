"""The review queue in numbers."""

from typing import NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import DAY, PEOPLES_VERDICTS, CaseFilter, CaseState, Verdict
from riskline.store.cases import filters
from riskline.store.cases.filters import UNRESOLVED
from riskline.store.cases.tables import cases


class Backlog(NamedTuple):
    open_cases: int = 0
    awaiting_approval_cases: int = 0
    overdue_cases: int = 0
    oldest_open_time: int | None = None
    waiting_cases: int = 0
    oldest_open_id: str | None = None


class Workload(NamedTuple):
    held: int
    verdicts: dict[Verdict, int]
    approvals: int


def backlog(connection: sa.Connection, now: int) -> dict[str, Backlog]:
    is_open = cases.c.state == str(CaseState.OPEN)
    query = sa.select(
        cases.c.model,
        sa.func.count().filter(is_open),
        sa.func.count().filter(cases.c.state == str(CaseState.AWAITING_APPROVAL)),
        sa.func.count().filter(cases.c.due_time < now),
        sa.func.min(cases.c.create_time).filter(is_open),
        sa.func.count().filter(cases.c.state == str(CaseState.WAITING)),
        # Ids rise with time.
        sa.func.min(cases.c.id).filter(is_open),
    )
    rows = connection.execute(query.where(UNRESOLVED).group_by(cases.c.model))
    return {model: Backlog._make(counts) for model, *counts in rows}


def matches(connection: sa.Connection, wanted: CaseFilter, now: int, most: int) -> int:
    """Stops counting at `most`, so that its cost does not grow with the queue."""
    count = 0
    for query in filters.matching(connection, wanted, now):
        some = query.with_only_columns(cases.c.state).limit(most - count).subquery()
        count += connection.execute(sa.select(sa.func.count()).select_from(some)).scalar_one()
    return count


def by_person(connection: sa.Connection, start: int, now: int) -> dict[str, Workload]:
    """Verdicts and approvals count from `start`."""
    own, count = cases.c, sa.func.count()
    holding = own.lease_holder.is_not(None), own.lease_expire_time > now
    holders = sa.select(own.lease_holder, count).where(*holding).group_by(own.lease_holder)
    held = {row[0]: row[1] for row in connection.execute(holders)}
    each = [count.filter(own.verdict == str(verdict)) for verdict in PEOPLES_VERDICTS]
    reviewers = sa.select(own.reviewer, *each).where(own.resolve_time >= start, own.reviewer != "")
    given = {row[0]: row[1:] for row in connection.execute(reviewers.group_by(own.reviewer))}
    approvers = sa.select(own.approver, count).where(own.resolve_time >= start, own.approver != "")
    approved = {row[0]: row[1] for row in connection.execute(approvers.group_by(own.approver))}
    return {
        name: Workload(
            held=held.get(name, 0),
            verdicts=dict(zip(PEOPLES_VERDICTS, given.get(name, [0] * 3), strict=True)),
            approvals=approved.get(name, 0),
        )
        for name in sorted({*held, *given, *approved})
    }


def verdicts_since(
    connection: sa.Connection, start: int
) -> dict[tuple[str, bool], tuple[int, int]]:
    """By model and audit sample: the conclusive verdicts that agree with the model, and all."""
    agreeing = sa.func.count().filter(cases.c.verdict == cases.c.leaning)
    query = (
        sa.select(cases.c.model, cases.c.audit, agreeing, sa.func.count())
        .where(cases.c.resolve_time >= start, filters.IS_CONCLUSIVE)
        .group_by(cases.c.model, cases.c.audit)
    )
    return {(row[0], row[1]): (row[2], row[3]) for row in connection.execute(query)}


def by_day(connection: sa.Connection, first_day: int, days: int) -> list[tuple[int, int]]:
    """The cases opened and those resolved on each day, counted in days since the epoch."""

    def counts(moment: sa.ColumnElement[int], recent: sa.ColumnElement[bool]) -> list[int]:
        query = sa.select((moment // DAY).label("day"), sa.func.count()).where(recent)
        found = {row[0]: row[1] for row in connection.execute(query.group_by("day"))}
        return [found.get(day, 0) for day in range(first_day, first_day + days)]

    opened = counts(cases.c.create_time, cases.c.id >= ids.first_at(first_day * DAY))
    resolved = counts(cases.c.resolve_time, cases.c.resolve_time >= first_day * DAY)
    return list(zip(opened, resolved, strict=True))
