"""What an analyst may do with cases. The API and the console both go through here."""

from collections.abc import Callable, Mapping

from riskline.domain import ids, limits
from riskline.domain.cases import (
    REVISING,
    Case,
    CaseFilter,
    CaseState,
    Command,
    Event,
    ReviewSettings,
    case_key,
)
from riskline.domain.decisions import Decision
from riskline.domain.errors import ConflictError, InvalidInputError, NotFoundError, quoted
from riskline.review import rules, search
from riskline.store.backends.database import Connection, Database
from riskline.store.cases import counts, intake, queue
from riskline.store.log import decisions, events

_CHANGES_NAMED = 5


class ReviewDesk:
    def __init__(self, database: Database, settings: ReviewSettings) -> None:
        self.database = database
        self.settings = settings

    def queue(self, wanted: CaseFilter, after: queue.Bookmark | None, limit: int) -> list[Case]:
        _check_filter(wanted)
        with self.database.read() as connection:
            return queue.in_queue_order(connection, wanted, ids.now(), after, limit)

    def count(self, wanted: CaseFilter, most: int) -> int:
        _check_filter(wanted)
        with self.database.read() as connection:
            return counts.matches(connection, wanted, ids.now(), most)

    def case(self, case_id: str) -> Case:
        with self.database.read() as connection:
            return queue.get(connection, limits.check_text("id", case_id, required=True))

    def outcome(self, decision: Decision) -> search.Fate:
        with self.database.read() as connection:
            return search.fate_of(connection, decision)

    def open(self, decision_id: str, actor: str, note: str) -> Case:
        """Returns the decision's case, which is new unless it had one."""
        limits.check_text("decision_id", decision_id, required=True)
        _check(Command("", actor, note=note))

        def write(connection: Connection) -> Case:
            intake.open_late(connection, {decision_id: note}, actor, self.settings)
            if found := decisions.load(connection, [decision_id]).get(decision_id):
                return queue.get(connection, found.decision.case_id or "")
            raise NotFoundError(f"no decision has the id {quoted(decision_id)}")

        return self.database.write(write)

    def claim_next(self, wanted: CaseFilter, command: Command) -> Case | None:
        _check_filter(wanted)
        rules.lease_length(command)
        return self._change(
            rules.claim, command, lambda store: queue.lock_next_free(store, wanted, ids.now())
        )

    def apply(self, rule: rules.Action, command: Command) -> Case:
        """Commits the change that `rule` makes together with its event, or neither."""
        limits.check_text("id", command.case_id, required=True)
        case = self._change(
            rule, command, lambda store: queue.get(store, command.case_id, lock=True)
        )
        assert case is not None
        return case

    def resolve_together(self, seen: Mapping[str, int], command: Command) -> list[Case]:
        """Gives one verdict to all of these cases, each at the revision seen, or to none."""
        _check(command)
        if not 0 < len(seen) <= limits.PAGE_SIZE:
            raise InvalidInputError(f"choose from 1 to {limits.PAGE_SIZE:,} cases")
        request = events.Request(
            command.request_id, ["together", command.written(), dict(sorted(seen.items()))]
        )

        def write(connection: Connection) -> list[Case]:
            locked = [
                queue.get(connection, limits.check_text("id", key), lock=True)
                for key in sorted(seen)
            ]
            if events.made_by(connection, request):
                return locked
            settled = []
            for case in locked:
                own = command._replace(case_id=case.id, revision=seen[case.id])
                changed, event = self._save(connection, rules.resolve, case, own)
                settled.append(changed)
                events.append(connection, event, request if case is locked[0] else None)
            return settled

        return self.database.write(write)

    def _change(
        self, rule: rules.Action, command: Command, lock: Callable[[Connection], Case | None]
    ) -> Case | None:
        _check(command)
        request = request_of(rule, command)

        def change(connection: Connection) -> Case | None:
            # Locked first, so that a repeat waits for its original and then finds its event.
            case = lock(connection)
            if earlier := events.made_by(connection, request):
                return queue.get(connection, earlier.case_id)
            if case is None:
                return None
            changed, event = self._save(connection, rule, case, command)
            events.append(connection, event, request)
            return changed

        return self.database.write(change)

    def _save(
        self, connection: Connection, rule: rules.Action, case: Case, command: Command
    ) -> tuple[Case, Event]:
        if command.revision not in (0, case.revision):
            missed = min(max(case.revision - command.revision, 0), _CHANGES_NAMED)
            raise rules.moved_on(case, queue.revisions(connection, case.id, missed))
        now = ids.now()
        changed, kind = rule(case, command, self.settings, now)
        if case.state is CaseState.RESOLVED and rule is rules.reopen:
            _refuse_second_open_case(connection, case)
        changed = changed._replace(revision=case.revision + (kind in REVISING))
        queue.save(connection, changed)
        event = case.event(kind, now, command.actor, command.note)
        if changed.resolution and changed.resolution != case.resolution:
            covered = {"decisions": queue.decision_ids(connection, case.id)}
            event = event._replace(verdict=changed.resolution.verdict, details=covered)
        return changed, event


def request_of(rule: rules.Action, command: Command) -> events.Request:
    """Its digest is stored, so neither its form nor a rule's name may change."""
    return events.Request(command.request_id, [rule.__name__, command.written()])


def _check(command: Command) -> None:
    limits.check_text("reviewer", command.actor, required=True)
    limits.check_text("note", command.note, limits.NOTE_BYTES)
    limits.check_text("request_id", command.request_id)


def _check_filter(wanted: CaseFilter) -> None:
    for name in ("model", "transaction_id", "holder", "reviewer"):
        limits.check_text(name, getattr(wanted, name))


def _refuse_second_open_case(connection: Connection, case: Case) -> None:
    decision = case.decision
    if other := queue.unresolved_id(connection, decision.provenance.model, case_key(decision)):
        raise ConflictError(f"its transaction has a newer open case; work on {other} instead")
