"""What an analyst may do with cases. gRPC and the console both go through here."""

from collections.abc import Callable

from riskline.domain import ids, limits
from riskline.domain.cases import Case, CaseFilter, CaseState, Command, Event, ReviewPolicy
from riskline.domain.decisions import Inputs
from riskline.domain.errors import ConflictError
from riskline.review import rules
from riskline.store.backends.database import Connection, Database
from riskline.store.cases import counts, queue
from riskline.store.log import decisions, events


class ReviewDesk:
    def __init__(self, database: Database, policy: ReviewPolicy) -> None:
        self.database = database
        self.policy = policy

    def queue(self, wanted: CaseFilter, after: queue.Position | None, limit: int) -> list[Case]:
        _check_filter(wanted)
        with self.database.read() as connection:
            return queue.in_queue_order(connection, wanted, ids.now(), after, limit)

    def count(self, state: CaseState, most: int) -> int:
        with self.database.read() as connection:
            return counts.in_state(connection, state, most)

    def case(self, case_id: str) -> Case:
        with self.database.read() as connection:
            return queue.get(connection, limits.check_text("id", case_id, required=True))

    def labels(self, model: str, after_id: str, limit: int) -> list[tuple[Case, Inputs]]:
        limits.check_text("model", model, required=True)
        with self.database.read() as connection:
            found = queue.labelled(connection, model, after_id, limit)
            judged = decisions.with_inputs(connection, [case.decision.id for case in found])
        return [(case, inputs) for case, (_, inputs) in zip(found, judged, strict=True)]

    def claim_next(self, wanted: CaseFilter, command: Command) -> Case | None:
        _check_filter(wanted)
        rules.lease_length(command)
        return self._change(
            rules.claim, command, lambda store: queue.lock_next_free(store, wanted, ids.now())
        )

    def apply(self, rule: rules.Rule, command: Command) -> Case:
        """Commits the change that `rule` makes together with its event, or neither."""
        limits.check_text("id", command.case_id, required=True)
        case = self._change(
            rule, command, lambda store: queue.get(store, command.case_id, lock=True)
        )
        assert case is not None
        return case

    def _change(
        self, rule: rules.Rule, command: Command, lock: Callable[[Connection], Case | None]
    ) -> Case | None:
        limits.check_text("reviewer", command.actor, required=True)
        limits.check_text("note", command.note, limits.NOTE_BYTES)
        limits.check_text("request_id", command.request_id)
        request = events.Request(command.request_id, [rule.__name__, command])

        def change(connection: Connection) -> Case | None:
            # Locked first, so that a repeat waits for its original and then finds its event.
            case = lock(connection)
            if earlier := events.made_by(connection, request):
                return queue.get(connection, earlier.case_id)
            if case is None:
                return None
            now = ids.now()
            changed, kind = rule(case, command, self.policy, now)
            if case.state is CaseState.RESOLVED and changed.state is not CaseState.RESOLVED:
                _refuse_second_open_case(connection, case)
            queue.save(connection, changed)
            decision, gave_verdict = case.decision, changed.resolution != case.resolution
            event = Event(
                kind,
                now,
                command.actor,
                command.note,
                decision.provenance.model,
                decision.transaction_id,
                decision.id,
                case.id,
                changed.resolution.verdict if gave_verdict and changed.resolution else None,
            )
            events.append(connection, event, request)
            return changed

        return self.database.write(change)


def _check_filter(wanted: CaseFilter) -> None:
    for name in ("model", "transaction_id", "holder"):
        limits.check_text(name, getattr(wanted, name))


def _refuse_second_open_case(connection: Connection, case: Case) -> None:
    decision = case.decision
    if other := queue.unresolved_id(connection, decision.provenance.model, decision.transaction_id):
        raise ConflictError(f"its transaction has a newer open case; work on {other} instead")
