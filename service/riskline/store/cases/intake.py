"""Opens cases for new decisions, or attaches them to the case that their transaction has."""

from collections.abc import Mapping

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import CaseState, EventKind, Priority, ReviewPolicy, leaning
from riskline.domain.decisions import Decision, Route
from riskline.store.backends import bulk
from riskline.store.cases.queue import UNRESOLVED
from riskline.store.tables import cases

_COLUMNS = [column.name for column in cases.c if not column.nullable]
_UNRESOLVED_CASES = bulk.Lookup(
    f"SELECT transaction_id, id, priority FROM cases WHERE {UNRESOLVED.text} "
    "AND model = ? AND transaction_id {keys}",
    # The lock keeps a case from being resolved while a decision attaches to it.
    locking="ORDER BY transaction_id FOR UPDATE",
)


class CaseIntake:
    def __init__(
        self, connection: sa.Connection, scored: Mapping[str, list[str]], policy: ReviewPolicy
    ) -> None:
        """`scored` holds the transaction ids that each model is about to decide on."""
        self._connection, self._policy = connection, policy
        self._case_routes = policy.case_routes
        # For each model and transaction: its case, and that case's priority.
        self.unresolved: dict[str, dict[str, tuple[str, int]]] = {
            model: {
                key: (case_id, priority)
                for key, case_id, priority in _UNRESOLVED_CASES.rows(connection, model, keys=keys)
            }
            for model, keys in scored.items()
        }
        self._stamp = ids.stamp()
        self._opened: bulk.Rows = []
        self._raised: list[str] = []

    def take(self, decision: Decision, *, drawn: bool) -> tuple[EventKind, str]:
        """Returns what happened, and to which case."""
        score, model = decision.score, decision.provenance.model
        priority = Priority.NORMAL if score.route in self._case_routes else Priority.LOW
        unresolved = self.unresolved[model]
        if decision.transaction_id in unresolved:
            case_id, standing = unresolved[decision.transaction_id]
            # A decision that needs review must not wait behind an audit's low priority.
            if priority < standing:
                self._raised.append(case_id)
                unresolved[decision.transaction_id] = (case_id, priority)
            return EventKind.DECISION_ATTACHED, case_id

        case_id = self._stamp.id(len(self._opened))
        unresolved[decision.transaction_id] = (case_id, priority)
        self._opened.append(
            (
                case_id,
                model,
                decision.transaction_id,
                decision.id,
                decision.create_time,
                100 - score.mutual_information_percentile,
                1 - score.illicit_probability,
                str(leaning(decision)),
                drawn and score.route is not Route.REVIEW,
                str(CaseState.OPEN),
                int(priority),
                self._policy.due_time(decision.create_time, priority),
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
