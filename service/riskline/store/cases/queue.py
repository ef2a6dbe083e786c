"""Queries on cases."""

import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from riskline.domain.addresses import folded
from riskline.domain.cases import (
    JOINING,
    REVISING,
    Case,
    CaseFilter,
    CaseState,
    Event,
    Lease,
    Order,
    Priority,
    Resolution,
    Verdict,
)
from riskline.domain.decisions import Decision
from riskline.domain.errors import NotFoundError, quoted
from riskline.store.cases import filters
from riskline.store.cases.filters import UNRESOLVED
from riskline.store.cases.tables import cases
from riskline.store.log import decisions, events, tables

_LEASE = ("lease_id", "lease_holder", "lease_expire_time")
_CASES = sa.select(cases)
_BY_ID = _CASES.where(cases.c.id == sa.bindparam("case_id"))
_UPDATE = sa.update(cases).where(cases.c.id == sa.bindparam("case_id"))
_RANKS = {
    Order.MUTUAL_INFORMATION: [cases.c.information_rank],
    Order.PROBABILITY: [cases.c.probability_rank],
    Order.OLDEST: [],
    Order.NEWEST: [],
}
_events = tables.events.c
_JOINED = sa.select(_events.decision_id).where(
    _events.case_id == sa.bindparam("case_id"), _events.kind.in_(list(map(str, JOINING)))
)

# The last case seen, with the priority that it had then.
Bookmark = tuple[Priority, str]


def get(connection: sa.Connection, case_id: str, *, lock: bool = False) -> Case:
    query = _BY_ID.with_for_update(of=cases) if lock else _BY_ID
    row = connection.execute(query, {"case_id": case_id}).first()
    if row is None:
        raise NotFoundError(f"no case has the id {quoted(case_id)}")
    return _cases(connection, [row])[0]


def among(connection: sa.Connection, case_ids: Collection[str]) -> list[Case]:
    """Those that exist, newest first."""
    query = _CASES.where(cases.c.id.in_(case_ids)).order_by(cases.c.id.desc())
    return _cases(connection, connection.execute(query).all())


def in_queue_order(
    connection: sa.Connection, wanted: CaseFilter, now: int, after: Bookmark | None, limit: int
) -> list[Case]:
    ranks, newest, later = _RANKS[wanted.order], wanted.order is Order.NEWEST, []
    key = [cases.c.id] if newest else [cases.c.priority, *ranks, cases.c.id]
    falling = newest != wanted.backwards
    follows = operator.lt if falling else operator.gt
    if after and newest:
        later.append(follows(cases.c.id, after[1]))
    elif after:
        priority, case_id = after
        place = connection.execute(sa.select(*ranks, cases.c.id).where(cases.c.id == case_id))
        mark = int(priority), *(place.first() or [*[0] * len(ranks), ""])
        later.append(follows(sa.tuple_(*key), mark))
    rows = [
        row
        for query in _in_order(connection, wanted, now)
        for row in connection.execute(query.where(*later).limit(limit))
    ]
    rows.sort(key=lambda row: [getattr(row, column.name) for column in key], reverse=falling)
    return _cases(connection, rows[:limit])


def lock_next_free(connection: sa.Connection, wanted: CaseFilter, now: int) -> Case | None:
    free = sa.func.coalesce(cases.c.lease_expire_time, 0) <= now
    for query in _in_order(connection, wanted, now):
        first = query.where(free).limit(1).with_for_update(of=cases, skip_locked=True)
        if row := connection.execute(first).first():
            return _cases(connection, [row])[0]
    return None


def lock_held_by(connection: sa.Connection, holder: str, now: int) -> list[Case]:
    held = _CASES.where(cases.c.lease_holder == holder, cases.c.lease_expire_time > now)
    query = held.order_by(cases.c.transaction_id).with_for_update(of=cases)
    return _cases(connection, connection.execute(query).all())


def decision_ids(connection: sa.Connection, case_id: str, limit: int | None = None) -> list[str]:
    """Of the latest decisions of a case, oldest first."""
    query = _JOINED.order_by(_events.id.desc()).limit(limit)
    return list(connection.scalars(query, {"case_id": case_id}))[::-1]


def revisions(connection: sa.Connection, case_id: str, count: int) -> list[Event]:
    """The events that made its latest revisions, oldest first."""
    own = _events.case_id == case_id, _events.kind.in_(list(map(str, REVISING)))
    query = sa.select(tables.events).where(*own).order_by(_events.id.desc()).limit(count)
    return [events.from_row(row) for row in connection.execute(query)][::-1]


def unresolved_id(connection: sa.Connection, model: str, transaction_id: str) -> str | None:
    same = (
        cases.c.model == model,
        cases.c.transaction_id.in_({transaction_id, folded(transaction_id)}),
    )
    found: str | None = connection.scalar(sa.select(cases.c.id).where(UNRESOLVED, *same))
    return found


def labelled(connection: sa.Connection, model: str, after_id: str, limit: int) -> list[Case]:
    """Final, conclusive verdicts, oldest case first."""
    query = _CASES.where(
        cases.c.id > after_id,
        cases.c.model == model,
        cases.c.resolve_time.is_not(None),
        filters.IS_CONCLUSIVE,
    )
    return _cases(connection, connection.execute(query.order_by(cases.c.id).limit(limit)).all())


def save(connection: sa.Connection, case: Case) -> None:
    values: dict[str, Any] = dict.fromkeys([*_LEASE, *Resolution._fields])
    values |= {"state": str(case.state), "priority": int(case.priority), "due_time": case.due_time}
    values |= {"revision": case.revision, "reopener": case.reopener or None}
    if case.lease:
        values |= zip(_LEASE, case.lease, strict=True)
    if case.resolution:
        values |= case.resolution._asdict()
    connection.execute(_UPDATE, {"case_id": case.id, **values})


def _in_order(
    connection: sa.Connection, wanted: CaseFilter, now: int
) -> Iterator[sa.Select[*tuple[Any, ...]]]:
    """Each of these queries reads one stretch of an index."""
    newest = wanted.order is Order.NEWEST
    direction = sa.desc if newest != wanted.backwards else sa.asc
    for query in filters.matching(connection, wanted, now):
        if newest:
            for priority in Priority:
                yield query.where(cases.c.priority == int(priority)).order_by(direction(cases.c.id))
        else:
            key: list[sa.Column[Any]] = [cases.c.priority, *_RANKS[wanted.order], cases.c.id]
            yield query.order_by(*map(direction, key))


def _cases(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[Case]:
    wanted = [key for row in rows for key in (row.decision_id, row.worst_id) if key]
    found = {key: stored.decision for key, stored in decisions.load(connection, wanted).items()}
    return [_case(row, found[row.decision_id], found.get(row.worst_id)) for row in rows]


def _case(row: sa.Row[Any], decision: Decision, worst: Decision | None) -> Case:
    lease = Lease(row.lease_id, row.lease_holder, row.lease_expire_time) if row.lease_id else None
    resolution = None
    if row.verdict:
        verdict = Verdict(row.verdict)
        resolution = Resolution(verdict, row.reviewer, row.note, row.approver, row.resolve_time)
    return Case(
        row.id,
        CaseState(row.state),
        decision,
        Priority(row.priority),
        row.audit,
        row.create_time,
        row.due_time,
        lease,
        resolution,
        row.revision,
        worst,
        row.reopener or "",
    )
