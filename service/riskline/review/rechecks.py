"""Makes a listing work backward: follows exposure, then reopens what should not have cleared."""

from itertools import islice

from riskline.domain import ids
from riskline.domain.batches import ROUTE_CODE, Screened
from riskline.domain.cases import CaseState, Command, Event, ReviewPolicy
from riskline.domain.decisions import Decision, Route, Stored
from riskline.ledger import exposure, screening
from riskline.review import rules
from riskline.routing.router import Policies
from riskline.routing.stored import routed_again
from riskline.store.backends.database import Connection, Database
from riskline.store.cases import intake, queue
from riskline.store.ledger import policies, taints, transfers
from riskline.store.log import decisions, events
from riskline.telemetry.metrics import Metrics

# One listing must not bury the queue. Further ones wait until some of these are resolved.
MOST_OPEN_CASES = 1_000
_TRANSFERS_PER_STEP = 2_000
_TERMS_PER_STEP = 1_000
_DECISIONS_PER_STEP = 500


class Rechecks:
    def __init__(self, database: Database, review: ReviewPolicy, metrics: Metrics) -> None:
        self._database, self._review, self._metrics = database, review, metrics
        self._policies = Policies()

    def step(self) -> bool:
        """One short transaction, on any replica. Returns whether there was anything to do."""
        with self._database.read() as connection:
            if not taints.has_work(connection) and not (
                taints.next_rechecks(connection, 1)[0] and _room(connection)
            ):
                return False
        self._metrics.recheck_cases.inc(self._database.write(self._step))
        return True

    def _step(self, connection: Connection) -> int:
        screening.hold(connection)
        if taints.has_work(connection):
            exposure.catch_up(connection, _TRANSFERS_PER_STEP)
            return 0
        terms, last_id = taints.next_rechecks(connection, _TERMS_PER_STEP)
        if not (size := min(_DECISIONS_PER_STEP, _room(connection))):
            return 0
        found = list(islice(decisions.with_terms(connection, terms, last_id), size))
        taints.rechecked(connection, terms, found[-1].decision.id if len(found) == size else None)
        policy = self._policies.at(connection, policies.versions(connection).policy)
        # What was flagged is stopped already.
        then = {
            stored.decision.id: stored
            for stored in decisions.with_late_cases(connection, found)
            if stored.decision.score.route is not Route.FLAG
        }
        current = _with_exposure_now(connection, list(then.values()))
        notes, requests, happened = {}, {}, []
        for now in routed_again(connection, policy, current, lists_now=True):
            before = then[now.id].decision.score.route
            if ROUTE_CODE[now.score.route] <= ROUTE_CODE[before]:
                continue
            if now.case_id:
                happened += self._escalate(connection, now, _why(before, now))
            else:
                notes[now.id], requests[now.id] = _why(before, now), _request(now)
        opened = intake.open_late(connection, notes, "", self._review, requests) if notes else []
        for event, request in happened:
            events.append(connection, event, request)
        return len(opened)

    def _escalate(
        self, connection: Connection, decision: Decision, note: str
    ) -> list[tuple[Event, events.Request | None]]:
        """Once, so that nobody settles its unresolved case without seeing what has changed."""
        case = queue.get(connection, decision.case_id or "", lock=True)
        request = _request(decision)
        if case.state is CaseState.RESOLVED or events.made_by(connection, request):
            return []
        happened: list[tuple[Event, events.Request | None]] = []
        withdraw = [rules.reopen] * (case.state is CaseState.AWAITING_APPROVAL)
        for rule in (*withdraw, rules.escalate):
            free = case._replace(lease=None, revision=case.revision + 1)
            case, kind = rule(free, Command(case.id, ""), self._review, now := ids.now())
            happened.append(
                (case.event(kind, now, "", note), request if rule is rules.escalate else None)
            )
        queue.save(connection, case)
        return happened


def _request(decision: Decision) -> events.Request:
    """Marks the event that told of this route, so that no later recheck tells of it again."""
    return events.Request(f"recheck-{decision.id}-{decision.score.route}")


def _room(connection: Connection) -> int:
    return max(MOST_OPEN_CASES - intake.unresolved_rechecks(connection), 0)


def _with_exposure_now(connection: Connection, stored: list[Stored]) -> list[Stored]:
    then = {s.decision.id: s.decision.screening for s in stored if s.decision.screening}
    rows = [Screened(*own[:3]) for own in then.values()]
    # Recording them again changes nothing, and finds where the ledger has them now.
    recorded = transfers.record(connection, [row.transfer for row in rows if row.transfer])
    known = dict(zip(then, screening.look_up(connection, rows, recorded), strict=True))

    def now(decision: Decision) -> Decision:
        if decision.screening is None:
            return decision
        share = known[decision.id].screening.exposure
        return decision._replace(screening=decision.screening._replace(exposure=share))

    return [one._replace(decision=now(one.decision)) for one in stored]


def _why(before: Route, decision: Decision) -> str:
    grounds, screened = decision.grounds, decision.screening
    if grounds and grounds.rule:
        cause = f"rule {grounds.rule} matches"
    elif grounds and grounds.list_name:
        cause = f"a party is on the list {grounds.list_name}"
    elif screened and screened.exposure.share:
        cause = f"its exposure is {screened.exposure.share:.1%}"
    else:
        cause = "no list allows it any more"
    return f"It was {before}, and would now be {decision.score.route}: {cause}."
