"""Checks that each case is what its events say. Cases change in place, and events never do."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from riskline.domain.addresses import folded
from riskline.domain.cases import (
    REVISING,
    CaseState,
    Event,
    EventKind,
    Priority,
    case_key,
    severity,
)
from riskline.domain.errors import TamperedError
from riskline.store.backends import bulk
from riskline.store.cases.intake import OPENED_WAITING
from riskline.store.cases.tables import cases, late_cases, late_labels
from riskline.store.log import decisions, events, tables

_CASES_AT_ONCE = 200
_NO_VERDICT = dict.fromkeys(("verdict", "reviewer", "note", "approver", "resolve_time"))
_events = tables.events.c


def check_cases(connection: sa.Connection) -> int:
    """Returns how many there are, or raises at the first that differs."""
    query, count, after = sa.select(cases).order_by(cases.c.id).limit(_CASES_AT_ONCE), 0, ""
    while rows := connection.execute(query.where(cases.c.id > after)).all():
        check_some(connection, rows)
        count, after = count + len(rows), rows[-1].id

    for kind, problem in _strays(connection):
        if kind is not None:
            raise TamperedError(problem.format(kind))
    return count


def check_some(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> None:
    told: dict[str, dict[str, Any]] = defaultdict(dict)
    # By case: its decisions, and whether each is one that `worst_id` has had to reckon with.
    joined: dict[str, dict[str, bool]] = defaultdict(dict)
    own = sa.select(tables.events).where(_events.case_id.in_([row.id for row in rows]))
    for row in connection.execute(own.order_by(_events.id).execution_options(yield_per=1000)):
        told[row.case_id] |= _changes(events.from_row(row), told[row.case_id])
        # Events from before the chain are from before revisions too.
        counted = row.position is not None and row.kind in REVISING
        told[row.case_id]["revision"] = told[row.case_id].get("revision", 1) + counted
        if row.kind == EventKind.DECISION_ATTACHED:
            joined[row.case_id][row.decision_id] = counted
    opening = decisions.load(connection, [row.decision_id for row in rows])
    for row in rows:
        first = opening.get(row.decision_id)
        if first and case_key(first.decision) == row.transaction_id:
            # The upgrade to chains filed it under today's id.
            told[row.id]["transaction_id"] = row.transaction_id
        _compare(row, told[row.id])
        if not first or first.decision.case_id != row.id:
            raise TamperedError(f"case {row.id} has lost its decision {row.decision_id}")
        if not _has_its_worst(connection, row, joined[row.id]):
            raise _differs(row, "worst_id")


def _changes(event: Event, case: dict[str, Any]) -> dict[str, Any]:
    """What an event does to the columns of its case."""
    verdict = {"verdict": event.verdict, "reviewer": event.actor, "note": event.note}
    match event.kind:
        case EventKind.CASE_OPENED:
            about = {"model": event.model, "transaction_id": folded(event.transaction_id)}
            state = CaseState.WAITING if event.details == OPENED_WAITING else CaseState.OPEN
            opened = {"state": state, "decision_id": event.decision_id, "escalated": False}
            return opened | {"reopener": None} | about | _NO_VERDICT
        case EventKind.CASE_QUEUED:
            return {"state": CaseState.OPEN}
        case EventKind.CASE_ESCALATED:
            return {"escalated": True}
        case EventKind.VERDICT_PROPOSED:
            return {"state": CaseState.AWAITING_APPROVAL} | verdict
        case EventKind.CASE_RESOLVED:
            approved = case.get("state") is CaseState.AWAITING_APPROVAL
            final = {"state": CaseState.RESOLVED, "resolve_time": event.create_time}
            return final | ({"approver": event.actor} if approved else verdict)
        case EventKind.REOPENING_PROPOSED:
            return {"reopener": event.actor}
        case EventKind.VERDICT_UPHELD:
            return {"reopener": None}
        case EventKind.CASE_REOPENED:
            return {"state": CaseState.OPEN, "reopener": None} | _NO_VERDICT
    return {}


def _compare(row: sa.Row[Any], told: dict[str, Any]) -> None:
    if "decision_id" not in told:
        raise TamperedError(f"case {row.id} has no event that opened it")
    stored = row._asdict() | {"escalated": row.priority == Priority.ESCALATED}
    stored["transaction_id"] = folded(str(row.transaction_id))
    for name, value in told.items():
        if (stored[name] or None) != (value or None):
            raise _differs(row, name)


def _has_its_worst(connection: sa.Connection, row: sa.Row[Any], joined: dict[str, bool]) -> bool:
    counted = [key for key, counts in joined.items() if counts]
    if row.worst_id is None:
        return not counted
    found = {
        key: severity(stored.decision)
        for part in bulk.in_parts([row.worst_id, row.decision_id, *counted], 1000)
        for key, stored in decisions.load(connection, part).items()
    }
    own = row.worst_id == row.decision_id or row.worst_id in joined
    return own and found.get(row.worst_id) == max(found.values())


def _differs(row: sa.Row[Any], name: str) -> TamperedError:
    return TamperedError(f"case {row.id} does not match its events: its {name} was changed")


def _strays(connection: sa.Connection) -> Iterable[tuple[str | None, str]]:
    missing = ~sa.exists().where(cases.c.id == _events.case_id)
    deleted = sa.select(sa.func.min(_events.case_id)).where(_events.case_id.is_not(None), missing)
    yield connection.scalar(deleted), "case {} was deleted"
    same = _events.case_id == late_cases.c.case_id, _events.decision_id == late_cases.c.decision_id
    forged = sa.select(sa.func.min(late_cases.c.decision_id)).where(~sa.exists().where(*same))
    yield connection.scalar(forged), "decision {} is linked to a case that it never joined"
    told = sa.select(*_events[tuple(late_labels.c.keys())]).where(
        _events.kind == str(EventKind.LABEL_ADDED)
    )
    for one, other in ((told, sa.select(late_labels)), (sa.select(late_labels), told)):
        first = connection.scalar(one.except_(other).limit(1))
        yield first, "the late label of decision {} does not match its event"
