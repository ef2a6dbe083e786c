"""Opens cases for decisions, or attaches them to the case that their transaction has."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.addresses import folded
from riskline.domain.cases import (
    CaseState,
    Event,
    EventKind,
    Priority,
    Resolution,
    ReviewPolicy,
    leaning,
    severity,
)
from riskline.domain.decisions import Decision, Route
from riskline.store.backends import bulk
from riskline.store.cases.filters import UNRESOLVED
from riskline.store.cases.tables import cases, late_cases
from riskline.store.log import decisions, events
from riskline.store.log.chain import Chain

_COLUMNS = [column.name for column in cases.c if not (column.nullable or column.server_default)]
_WITHDRAWN = "A decision joined after the verdict was proposed, so that is withdrawn."
_UNRESOLVED_CASES = bulk.Query(
    f"SELECT transaction_id, id, priority FROM cases WHERE {UNRESOLVED.text} "
    "AND model = ? AND transaction_id {keys}",
    # The lock keeps a case from being resolved while a decision attaches to it.
    locking="ORDER BY transaction_id FOR UPDATE",
)


class CaseIntake:
    def __init__(
        self, connection: sa.Connection, model: str, scored: list[str], policy: ReviewPolicy
    ) -> None:
        """`scored` holds the transaction ids that the model is about to decide on."""
        self._connection, self._model, self._policy = connection, model, policy
        joined = "".join(scored)
        has_capitals = joined != joined.lower()
        # A case is kept under its folded id, but older ones are under the caller's spelling.
        keys = [*{*scored, *map(folded, scored)}] if has_capitals else scored
        # For each transaction: its case, and that case's priority.
        self._unresolved: dict[str, tuple[str, int]] = {
            folded(key): (case_id, priority)
            for key, case_id, priority in _UNRESOLVED_CASES.rows(connection, model, keys=keys)
        }
        self.has_case = self._has_case if has_capitals else self._unresolved.__contains__
        self._stamp = ids.stamp()
        self._opened: bulk.Tuples = []
        self._raised: list[str] = []
        # By case: the decisions that joined it, and the one that opened it if that was just now.
        self._joined: dict[str, list[Decision]] = {}
        self._opening: dict[str, Decision] = {}

    def take(
        self, decision: Decision, now: int, *, needed: bool, drawn: bool
    ) -> tuple[EventKind, str]:
        """Returns what happened, and to which case. `drawn` is for the audit sample."""
        score, key = decision.score, folded(decision.transaction_id)
        priority = Priority.NORMAL if needed else Priority.LOW
        if key in self._unresolved:
            case_id, standing = self._unresolved[key]
            # A decision that needs review must not wait behind an audit's low priority.
            if priority < standing:
                self._raised.append(case_id)
                self._unresolved[key] = (case_id, priority)
            self._joined.setdefault(case_id, []).append(decision)
            return EventKind.DECISION_ATTACHED, case_id

        case_id = self._stamp.id(len(self._opened))
        self._unresolved[key] = (case_id, priority)
        self._opening[case_id] = decision
        self._opened.append(
            (
                case_id,
                self._model,
                key,
                decision.id,
                now,
                100 - score.mutual_information_percentile,
                1 - score.illicit_probability,
                str(leaning(decision)),
                drawn and score.route is not Route.REVIEW,
                str(CaseState.OPEN),
                int(priority),
                self._policy.due_time(now, priority),
            )
        )
        return EventKind.CASE_OPENED, case_id

    def flush(self) -> list[Event]:
        """Returns the events of cases that are open again. They go after those of `take`."""
        bulk.insert_rows(self._connection, cases, _COLUMNS, self._opened)
        for part in bulk.in_parts(self._raised):
            due = self._policy.due_time(self._stamp.moment, Priority.NORMAL)
            sooner = sa.case((cases.c.due_time < due, cases.c.due_time), else_=due)
            change = sa.update(cases).values(priority=int(Priority.NORMAL), due_time=sooner)
            self._connection.execute(change.where(cases.c.id.in_(part)))
        return [event for part in bulk.in_parts([*self._joined]) for event in self._revise(part)]

    def _revise(self, case_ids: Sequence[str]) -> list[Event]:
        """Ranks cases by their worst decision, and withdraws verdicts that did not cover it."""
        rows = self._connection.execute(sa.select(cases).where(cases.c.id.in_(case_ids))).all()
        leads = {row.id: row.worst_id or row.decision_id for row in rows}
        stored = decisions.load(self._connection, leads.values())
        changes, reopened = [], []
        for row in rows:
            joined = self._joined[row.id]
            lead = self._opening.get(row.id) or stored[leads[row.id]].decision
            worst = max(lead, *joined, key=severity)
            percentile = max(d.score.mutual_information_percentile for d in joined)
            probability = max(d.score.illicit_probability for d in joined)
            if withdrawn := row.state == CaseState.AWAITING_APPROVAL:
                about = self._model, joined[0].transaction_id, row.decision_id, row.id
                reopened.append(Event(EventKind.CASE_REOPENED, ids.now(), "", _WITHDRAWN, *about))
            changes.append(
                {
                    "case_id": row.id,
                    "state": str(CaseState.OPEN),
                    "revision": row.revision + len(joined) + withdrawn,
                    "worst_id": worst.id,
                    "leaning": str(leaning(worst)),
                    "information_rank": min(row.information_rank, 100 - percentile),
                    "probability_rank": min(row.probability_rank, 1 - probability),
                    **dict.fromkeys(Resolution._fields),
                }
            )
        self._connection.execute(
            sa.update(cases).where(cases.c.id == sa.bindparam("case_id")), changes
        )
        return reopened

    def _has_case(self, transaction_id: str) -> bool:
        return folded(transaction_id) in self._unresolved


def open_late(
    connection: sa.Connection,
    notes: dict[str, str],
    actor: str,
    policy: ReviewPolicy,
    requests: Mapping[str, events.Request],
) -> list[Event]:
    """Gives a case to those of these decisions that have none. No actor is the service itself.

    `notes` says why, and `requests` what to mark the event with, both by decision id.
    """
    bulk.hold(connection, bulk.Lock.PRUNING, shared=True)
    found = [stored.decision for stored in decisions.load(connection, notes).values()]
    happened: list[Event] = []
    reopened: list[Event] = []
    for model in sorted({decision.provenance.model for decision in found}):
        own = [d for d in found if d.provenance.model == model and not d.case_id]
        intake = CaseIntake(connection, model, [d.transaction_id for d in own], policy)
        for d in sorted(own):
            kind, case_id = intake.take(d, now := ids.now(), needed=True, drawn=False)
            about = model, d.transaction_id, d.id, case_id
            happened.append(Event(kind, now, actor, notes[d.id], *about))
        reopened += intake.flush()
    rows: bulk.Tuples = [(event.decision_id, event.case_id, not actor) for event in happened]
    bulk.insert_rows(connection, late_cases, late_cases.c.keys(), rows)
    chain = Chain(connection)
    for event in happened:
        events.append_all(connection, chain, [event], requests.get(event.decision_id))
    events.append_all(connection, chain, reopened)
    chain.flush()
    return happened


def unresolved_rechecks(connection: sa.Connection) -> int:
    joined = sa.join(late_cases, cases, late_cases.c.case_id == cases.c.id)
    query = sa.select(sa.func.count()).select_from(joined).where(late_cases.c.rechecked, UNRESOLVED)
    return connection.execute(query).scalar_one()
