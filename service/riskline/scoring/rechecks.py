"""Makes a listing work backward: follows exposure, then reopens what should not have cleared."""

from itertools import islice

from riskline.domain.batches import Screened
from riskline.domain.cases import ReviewPolicy
from riskline.domain.decisions import Decision, Route, Stored
from riskline.ledger import exposure, screening
from riskline.routing.router import Policies
from riskline.routing.stored import routed_again
from riskline.store.backends.database import Connection, Database
from riskline.store.cases import intake
from riskline.store.ledger import policies, taints, transfers
from riskline.store.log import decisions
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
        cleared = [
            stored
            for stored in decisions.with_late_cases(connection, found)
            if stored.decision.score.route is Route.CLEAR and not stored.decision.case_id
        ]
        policy = self._policies.at(connection, policies.versions(connection).policy)
        again = routed_again(
            connection, policy, _with_exposure_now(connection, cleared), lists_now=True
        )
        notes = {d.id: _why(d) for d in again if d.score.route is not Route.CLEAR}
        return len(intake.open_late(connection, notes, "", self._review)) if notes else 0


def _room(connection: Connection) -> int:
    return max(MOST_OPEN_CASES - intake.unresolved_rechecks(connection), 0)


def _with_exposure_now(connection: Connection, cleared: list[Stored]) -> list[Stored]:
    then = {s.decision.id: s.decision.screening for s in cleared if s.decision.screening}
    rows = [Screened(*own[:3]) for own in then.values()]
    # Recording them again changes nothing, and finds where the ledger has them now.
    recorded = transfers.record(connection, [row.transfer for row in rows if row.transfer])
    known = dict(zip(then, screening.look_up(connection, rows, recorded), strict=True))

    def now(decision: Decision) -> Decision:
        if decision.screening is None:
            return decision
        share = known[decision.id].screening.exposure
        return decision._replace(screening=decision.screening._replace(exposure=share))

    return [stored._replace(decision=now(stored.decision)) for stored in cleared]


def _why(decision: Decision) -> str:
    grounds, screened = decision.grounds, decision.screening
    if grounds and grounds.rule:
        cause = f"rule {grounds.rule} matches"
    elif grounds and grounds.list_name:
        cause = f"a party is on the list {grounds.list_name}"
    elif screened and screened.exposure.share:
        cause = f"its exposure is {screened.exposure.share:.1%}"
    else:
        cause = "no list allows it any more"
    return f"It was cleared, and would now be {decision.score.route}: {cause}."
