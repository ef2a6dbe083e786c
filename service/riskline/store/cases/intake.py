"""Opens cases for decisions, or attaches them to the case that their transaction has."""

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import CaseState, Event, EventKind, Priority, ReviewPolicy, leaning
from riskline.domain.decisions import Decision, Route
from riskline.domain.transfers import folded
from riskline.store.backends import bulk
from riskline.store.cases.queue import UNRESOLVED
from riskline.store.cases.tables import cases, late_cases
from riskline.store.log import decisions, events
from riskline.store.log.chain import Chain

_COLUMNS = [column.name for column in cases.c if not column.nullable]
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
        self._opened: bulk.Rows = []
        self._raised: list[str] = []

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
            return EventKind.DECISION_ATTACHED, case_id

        case_id = self._stamp.id(len(self._opened))
        self._unresolved[key] = (case_id, priority)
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

    def flush(self) -> None:
        bulk.insert_rows(self._connection, cases, _COLUMNS, self._opened)
        for part in bulk.in_parts(self._raised):
            due = self._policy.due_time(self._stamp.moment, Priority.NORMAL)
            sooner = sa.case((cases.c.due_time < due, cases.c.due_time), else_=due)
            change = sa.update(cases).values(priority=int(Priority.NORMAL), due_time=sooner)
            self._connection.execute(change.where(cases.c.id.in_(part)))

    def _has_case(self, transaction_id: str) -> bool:
        return folded(transaction_id) in self._unresolved


def open_late(
    connection: sa.Connection, notes: dict[str, str], actor: str, policy: ReviewPolicy
) -> list[Event]:
    """Gives a case to those of these decisions that have none. No actor is the service itself.

    `notes` says why, by decision id.
    """
    bulk.hold(connection, bulk.Lock.PRUNING, shared=True)
    found = [stored.decision for stored in decisions.load(connection, notes).values()]
    happened: list[Event] = []
    for model in sorted({decision.provenance.model for decision in found}):
        own = [d for d in found if d.provenance.model == model and not d.case_id]
        intake = CaseIntake(connection, model, [d.transaction_id for d in own], policy)
        for d in sorted(own):
            kind, case_id = intake.take(d, now := ids.now(), needed=True, drawn=False)
            about = model, d.transaction_id, d.id, case_id
            happened.append(Event(kind, now, actor, notes[d.id], *about))
        intake.flush()
    rows: bulk.Rows = [(event.decision_id, event.case_id, not actor) for event in happened]
    bulk.insert_rows(connection, late_cases, late_cases.c.keys(), rows)
    chain = Chain(connection)
    events.append_all(connection, chain, happened)
    chain.flush()
    return happened


def unresolved_rechecks(connection: sa.Connection) -> int:
    joined = sa.join(late_cases, cases, late_cases.c.case_id == cases.c.id)
    query = sa.select(sa.func.count()).select_from(joined).where(late_cases.c.rechecked, UNRESOLVED)
    return connection.execute(query).scalar_one()
