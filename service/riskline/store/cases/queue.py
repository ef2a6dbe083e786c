"""Queries on cases."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import sqlalchemy as sa

from riskline.domain.cases import (
    Case,
    CaseFilter,
    CaseState,
    Lease,
    Order,
    Priority,
    Resolution,
    Verdict,
)
from riskline.domain.decisions import Decision
from riskline.domain.errors import NotFoundError, quoted
from riskline.domain.transfers import folded
from riskline.store.cases.tables import cases
from riskline.store.log import decisions

# Written out, since a planner only uses the partial index for a literal.
UNRESOLVED = sa.text("state <> 'RESOLVED'")

_LEASE = ("lease_id", "lease_holder", "lease_expire_time")
_CASES = sa.select(cases)
# Bounds the decisions of one transaction that a search for its cases reads.
_MOST_DECISIONS = 1000
_BY_ID = _CASES.where(cases.c.id == sa.bindparam("case_id"))
_UPDATE = sa.update(cases).where(cases.c.id == sa.bindparam("case_id"))
_RANKS = {
    Order.MUTUAL_INFORMATION: [cases.c.information_rank],
    Order.PROBABILITY: [cases.c.probability_rank],
    Order.OLDEST: [],
}

# The last case seen, with the priority that it had then.
Position = tuple[Priority, str]


def get(connection: sa.Connection, case_id: str, *, lock: bool = False) -> Case:
    query = _BY_ID.with_for_update(of=cases) if lock else _BY_ID
    row = connection.execute(query, {"case_id": case_id}).first()
    if row is None:
        raise NotFoundError(f"no case has the id {quoted(case_id)}")
    return _cases(connection, [row])[0]


def in_queue_order(
    connection: sa.Connection, wanted: CaseFilter, now: int, after: Position | None, limit: int
) -> list[Case]:
    query, ranks = _matching(connection, wanted, now).limit(limit), _RANKS[wanted.order]
    if after is not None:
        priority, case_id = after
        place = connection.execute(sa.select(*ranks, cases.c.id).where(cases.c.id == case_id))
        position = sa.tuple_(cases.c.priority, *ranks, cases.c.id)
        query = query.where(position > (int(priority), *(place.first() or [*[0] * len(ranks), ""])))
    return _cases(connection, connection.execute(query).all())


def lock_next_free(connection: sa.Connection, wanted: CaseFilter, now: int) -> Case | None:
    free = sa.func.coalesce(cases.c.lease_expire_time, 0) <= now
    query = (
        _matching(connection, wanted, now)
        .where(free)
        .limit(1)
        .with_for_update(of=cases, skip_locked=True)
    )
    row = connection.execute(query).first()
    return None if row is None else _cases(connection, [row])[0]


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
        cases.c.verdict != str(Verdict.INCONCLUSIVE),
    )
    return _cases(connection, connection.execute(query.order_by(cases.c.id).limit(limit)).all())


def save(connection: sa.Connection, case: Case) -> None:
    values: dict[str, Any] = dict.fromkeys([*_LEASE, *Resolution._fields])
    values |= {"state": str(case.state), "priority": int(case.priority), "due_time": case.due_time}
    if case.lease:
        values |= zip(_LEASE, case.lease, strict=True)
    if case.resolution:
        values |= case.resolution._asdict()
    connection.execute(_UPDATE, {"case_id": case.id, **values})


def _matching(
    connection: sa.Connection, wanted: CaseFilter, now: int
) -> sa.Select[*tuple[Any, ...]]:
    query = _CASES.where(cases.c.state == str(wanted.state))
    for name in ("model", "priority", "verdict"):
        if value := getattr(wanted, name):
            query = query.where(cases.c[name] == getattr(value, "value", value))
    if wanted.transaction_id:
        own = decisions.DecisionFilter(transaction_id=wanted.transaction_id)
        scored = list(islice(decisions.search(connection, own), _MOST_DECISIONS))
        found = {s.decision.case_id for s in decisions.with_late_cases(connection, scored)}
        query = query.where(cases.c.id.in_(found - {None}))
    if wanted.holder:
        query = query.where(cases.c.lease_holder == wanted.holder, cases.c.lease_expire_time > now)
    if wanted.overdue:
        query = query.where(cases.c.due_time < sa.func.coalesce(cases.c.resolve_time, now))
    return query.order_by(cases.c.priority, *_RANKS[wanted.order], cases.c.id)


def _cases(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[Case]:
    opening = decisions.load(connection, [row.decision_id for row in rows])
    return [_case(row, opening[row.decision_id].decision) for row in rows]


def _case(row: sa.Row[Any], decision: Decision) -> Case:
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
    )
