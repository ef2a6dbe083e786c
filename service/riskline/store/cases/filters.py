"""A filter of cases as queries whose cost follows what matches, and not the size of the store."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import CONCLUSIVE, Agreement, CaseFilter, CaseState, EventKind, Priority
from riskline.store.cases.tables import DISAGREES, cases
from riskline.store.log import decisions
from riskline.store.log.tables import events

# Written out, since a planner only uses the partial index for a literal.
UNRESOLVED = sa.text("state <> 'RESOLVED'")
IS_CONCLUSIVE = cases.c.verdict.in_(list(map(str, CONCLUSIVE)))

# With fewer matches than this, cases are fetched by id instead of by walking the queue.
_FEW = 200
# Bounds the decisions of one transaction that a search for its cases reads.
_MOST_DECISIONS = 1000


class _Test(NamedTuple):
    condition: Any
    # What leads a planner to the condition's own index; None where it has none.
    hints: tuple[Any, ...] | None = ()


def matching(
    connection: sa.Connection, wanted: CaseFilter, now: int
) -> Iterator[sa.Select[*tuple[Any, ...]]]:
    """An unordered query for each state that may have a match."""
    reviewers = _reviewers_named(connection, wanted.reviewer) if wanted.reviewer else []
    for state in wanted.states:
        if not _can_match(wanted, state):
            continue
        tests = list(_tests(wanted, state, now, reviewers))
        query = sa.select(cases).where(cases.c.state == str(state), *(t.condition for t in tests))
        few = _few(connection, wanted, tests)
        if few is None:
            yield query
        elif few:
            yield query.where(cases.c.id.in_(few))


def _can_match(wanted: CaseFilter, state: CaseState) -> bool:
    if state is not CaseState.RESOLVED and (wanted.resolved or wanted.reopening or wanted.approver):
        return False
    return not (wanted.agreement if state is CaseState.OPEN else wanted.holder)


def _reviewers_named(connection: sa.Connection, name: str) -> list[str]:
    """Letter case matters only where it tells two people apart."""
    own = cases.c.reviewer
    if connection.scalar(sa.select(own).where(own == name).limit(1)):
        return [name]
    # One step of the index for each person, however many verdicts they gave.
    names = sa.select(sa.func.min(own).label("name")).where(own > "").cte(recursive=True)
    following = sa.select(sa.func.min(own)).where(own > names.c.name).scalar_subquery()
    names = names.union_all(sa.select(following).where(names.c.name.is_not(None)))
    every = connection.scalars(sa.select(names.c.name))
    return [other for other in every if other and other.casefold() == name.casefold()] or [name]


def _few(connection: sa.Connection, wanted: CaseFilter, tests: list[_Test]) -> list[str] | None:
    """The ids that pass the first test which few cases pass."""
    if wanted.transaction_id:
        own = decisions.DecisionFilter(transaction_id=wanted.transaction_id)
        scored = list(islice(decisions.search(connection, own), _MOST_DECISIONS))
        found = decisions.with_late_cases(connection, scored)
        return list({s.decision.case_id for s in found if s.decision.case_id})
    for condition, hints in tests:
        if hints is not None:
            probe = sa.select(cases.c.id).where(condition, *hints).limit(_FEW)
            if len(passed := list(connection.scalars(probe))) < _FEW:
                return passed
    return None


def _tests(wanted: CaseFilter, state: CaseState, now: int, reviewers: list[str]) -> Iterator[_Test]:
    own, resolved = cases.c, state is CaseState.RESOLVED
    in_state = (own.state == str(state),)
    if wanted.holder:
        yield _Test((own.lease_holder == wanted.holder) & (own.lease_expire_time > now))
    if wanted.reopening:
        yield _Test(own.reopener.is_not(None))
    if reviewers:
        yield _Test(own.reviewer.in_(reviewers), in_state)
    if wanted.approver:
        yield _Test(own.approver == wanted.approver, None)
    if wanted.verdict:
        yield _Test(own.verdict == str(wanted.verdict), in_state)
    if wanted.overdue and resolved:
        yield _Test(own.due_time < own.resolve_time, (own.id > "",))
    elif wanted.overdue:
        yield _Test(own.due_time < now, (UNRESOLVED,))
    if wanted.audit:
        yield _Test(sa.text("audit"), (own.audit == sa.true(), *in_state))
    elif wanted.audit is not None:
        yield _Test(~own.audit, None)
    if wanted.agreement is Agreement.DISAGREES:
        yield _Test(sa.text(DISAGREES))
        yield _Test(IS_CONCLUSIVE, None)
    elif wanted.agreement:
        yield _Test(IS_CONCLUSIVE, in_state)
        if wanted.agreement is Agreement.AGREES:
            yield _Test(own.verdict == own.leaning, None)
    if span := wanted.resolved:
        yield _Test((own.resolve_time >= span[0]) & (own.resolve_time < span[1]))
    if span := wanted.opened:
        yield _Test((own.id >= ids.first_at(span[0])) & (own.id < ids.first_at(span[1])))
    if wanted.model:
        part = own.resolve_time.is_not(None) if resolved else UNRESOLVED
        yield _Test(own.model == wanted.model, (part,))
    if wanted.priority:
        yield _Test(own.priority == int(wanted.priority), None)
    if wanted.not_escalated_by:
        theirs = sa.exists().where(
            events.c.case_id == own.id,
            events.c.kind == str(EventKind.CASE_ESCALATED),
            events.c.actor == wanted.not_escalated_by,
        )
        yield _Test((own.priority != int(Priority.ESCALATED)) | ~theirs, None)
