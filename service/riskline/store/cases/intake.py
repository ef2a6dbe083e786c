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
    ReviewSettings,
    case_key,
    implied_by,
    leaning,
    severity,
)
from riskline.domain.decisions import Cause, Decision, Route
from riskline.store.backends import bulk
from riskline.store.cases import payees, waiting
from riskline.store.cases.filters import UNRESOLVED
from riskline.store.cases.tables import cases, late_cases
from riskline.store.log import decisions, events
from riskline.store.log.seal import Seal

_COLUMNS = [column.name for column in cases.c if not (column.nullable or column.server_default)]
OPENED_WAITING = {"waiting": True}
_BACK_TO_THE_QUEUE = {
    CaseState.AWAITING_APPROVAL: (
        EventKind.CASE_REOPENED,
        "A decision joined after the verdict was proposed, so that is withdrawn.",
    ),
    CaseState.WAITING: (EventKind.CASE_QUEUED, "A decision joined that needs a person."),
}
_UNRESOLVED_CASES = bulk.Query(
    f"SELECT transaction_id, id, priority FROM cases WHERE {UNRESOLVED.text} "
    "AND model = ? AND transaction_id {keys}",
    # The lock keeps a case from being resolved while a decision attaches to it.
    locking="ORDER BY transaction_id FOR UPDATE",
)


class CaseIntake:
    def __init__(
        self, connection: sa.Connection, model: str, scored: list[str], settings: ReviewSettings
    ) -> None:
        """`scored` holds the transaction ids that the model is about to decide on."""
        self._connection, self._model, self._settings = connection, model, settings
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
        # The cases that were joined by a decision that needs a person.
        self._pressing: set[str] = set()
        # By case: the decisions that joined it, and the one that opened it if that was just now.
        self._joined: dict[str, list[Decision]] = {}
        self._opening: dict[str, Decision] = {}
        self._waits: list[waiting.Wait] = []

    def take(self, decision: Decision, now: int, *, needed: bool, drawn: bool) -> Event:
        """Returns the event by which it joins a case. `drawn` is for the audit sample."""
        event = self._join(decision, now, needed=needed, drawn=drawn)
        if Cause.WAITING in decision.score.causes:
            self._waits.append(waiting.Wait(decision.id, event.case_id, now))
        return event

    def _join(self, decision: Decision, now: int, *, needed: bool, drawn: bool) -> Event:
        score, key = decision.score, case_key(decision)
        priority = Priority.NORMAL if needed else Priority.LOW
        event = Event(
            EventKind.CASE_OPENED, now, "", "", self._model, decision.transaction_id, decision.id
        )
        if key in self._unresolved:
            case_id, standing = self._unresolved[key]
            # A decision that needs review must not wait behind an audit's low priority.
            if priority < standing:
                self._raised.append(case_id)
                self._unresolved[key] = (case_id, priority)
            self._joined.setdefault(case_id, []).append(decision)
            if needed and not decision.only_waits:
                self._pressing.add(case_id)
            return event._replace(kind=EventKind.DECISION_ATTACHED, case_id=case_id)

        case_id = self._stamp.id(len(self._opened))
        self._unresolved[key] = (case_id, priority)
        self._opening[case_id] = decision
        is_audit = drawn and score.route is not Route.REVIEW
        self._opened.append(
            (
                case_id,
                self._model,
                key,
                decision.id,
                now,
                # Taking the most uncertain of a sample first would bias its error rate.
                100 if is_audit and not needed else 100 - score.mutual_information_percentile,
                1 - score.illicit_probability,
                str(implied_by(score.route) if is_audit else leaning(decision)),
                is_audit,
                str(CaseState.WAITING if decision.only_waits else CaseState.OPEN),
                int(priority),
                self._settings.due_time(now, priority),
            )
        )
        return event._replace(
            case_id=case_id, details=OPENED_WAITING if decision.only_waits else None
        )

    def flush(self) -> list[Event]:
        """Returns the events of cases that are open again. They go after those of `take`."""
        bulk.insert_rows(self._connection, cases, _COLUMNS, self._opened)
        waiting.add(self._connection, self._waits)
        for part in bulk.in_parts(self._raised):
            due = self._settings.due_time(self._stamp.moment, Priority.NORMAL)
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
            waits = row.state == CaseState.WAITING and row.id not in self._pressing
            if moves := row.state != CaseState.OPEN and not waits:
                kind, note = _BACK_TO_THE_QUEUE[row.state]
                about = self._model, joined[0].transaction_id, row.decision_id, row.id
                reopened.append(Event(kind, ids.now(), "", note, *about))
            changes.append(
                {
                    "case_id": row.id,
                    "state": str(CaseState.WAITING if waits else CaseState.OPEN),
                    "revision": row.revision + len(joined) + moves,
                    "worst_id": worst.id,
                    "leaning": row.leaning if row.audit else str(leaning(worst)),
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
    settings: ReviewSettings,
    requests: Mapping[str, events.Request] = {},
    details: Mapping[str, dict[str, object]] = {},
) -> list[Event]:
    """Gives a case to those of these decisions that have none. No actor is the service itself.

    The mappings are by decision id, and say what its event is to have.
    """
    bulk.hold(connection, bulk.Lock.PRUNING, shared=True)
    found = [stored.decision for stored in decisions.load(connection, notes).values()]
    happened: list[Event] = []
    reopened: list[Event] = []
    for model in sorted({decision.provenance.model for decision in found}):
        own = [d for d in found if d.provenance.model == model and not d.case_id]
        intake = CaseIntake(connection, model, list(map(case_key, own)), settings)
        for d in sorted(own):
            event = intake.take(d, ids.now(), needed=True, drawn=False)
            happened.append(
                event._replace(
                    actor=actor, note=notes[d.id], details=details.get(d.id, event.details)
                )
            )
        reopened += intake.flush()
    rows: bulk.Tuples = [(event.decision_id, event.case_id, not actor) for event in happened]
    bulk.insert_rows(connection, late_cases, late_cases.c.keys(), rows)
    by_id = {decision.id: decision for decision in found}
    payees.remember_late(connection, [(by_id[e.decision_id], e.case_id) for e in happened])
    seal = Seal(connection)
    for event in happened:
        events.append_all(connection, seal, [event], requests.get(event.decision_id))
    events.append_all(connection, seal, reopened)
    seal.flush()
    return happened
