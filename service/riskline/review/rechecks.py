"""Makes a listing work backward: it reopens what should not have cleared."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from riskline.domain import ids
from riskline.domain.batches import ROUTE_CODE
from riskline.domain.cases import Case, CaseState, Command, Event, ReviewSettings, Verdict
from riskline.domain.decisions import Cause, Decision, Route
from riskline.ledger.ledger import Ledger
from riskline.review import rules
from riskline.review.again import Redecider
from riskline.store.backends import bulk
from riskline.store.backends.database import Connection
from riskline.store.cases import intake, queue
from riskline.store.ledger import rechecks, state
from riskline.store.log import decisions, events, terms
from riskline.telemetry.metrics import Metrics

# One listing must not bury the queue. Further ones wait until some of these are resolved.
MOST_OPEN_CASES = 1_000
_TERMS_PER_STEP = 250
_DECISIONS_PER_STEP = 250


class _Findings(NamedTuple):
    terms: list[str]
    # The last decision that was read, if there may be more.
    last_id: str | None
    # Each as it would be decided now, with why that is worse.
    worse: list[tuple[Decision, str]]


class Rechecks:
    def __init__(self, ledger: Ledger, review: ReviewSettings, metrics: Metrics) -> None:
        self._database, self._review, self._metrics = ledger.database, review, metrics
        self._redecider = Redecider(ledger)

    def step(self) -> bool:
        """On any replica, and outside the ledger's lock. Returns whether it did anything."""
        with self._database.read() as connection:
            if not (rechecks.exist(connection) and _room(connection)):
                return False
        version = self._database.write(rechecks.start_turn, synced=False)
        with self._database.read() as connection:
            if (findings := self._find(connection, version)) is None:
                return False
        write = partial(self._act, findings, version)
        self._metrics.recheck_cases.inc(self._database.write(write, synced=bool(findings.worse)))
        return True

    def _find(self, connection: Connection, version: int) -> _Findings | None:
        """None while exposure is catching up."""
        size = min(_DECISIONS_PER_STEP, _room(connection))
        turn = rechecks.next_turn(connection, version, _TERMS_PER_STEP)
        if state.read(connection).backlog_time is not None or not (size and turn.terms):
            return None
        spelled = [text for term in turn.terms for text in terms.spellings(term)]
        found = list(islice(decisions.with_terms(connection, spelled, turn.before_id), size))
        # What was flagged is stopped already.
        then = [
            stored
            for stored in decisions.with_late_cases(connection, found)
            if stored.decision.score.route is not Route.FLAG
        ]
        worse = [
            (now, _why(before.score.route, now))
            for (before, _, _), now in zip(
                then, self._redecider.today(connection, then), strict=True
            )
            if ROUTE_CODE[now.score.route] > ROUTE_CODE[before.score.route]
        ]
        return _Findings(turn.terms, found[-1].decision.id if len(found) == size else None, worse)

    def _act(self, findings: _Findings, version: int, connection: Connection) -> int:
        """Returns how many cases it opened."""
        bulk.hold(connection, bulk.Lock.RECHECKS)
        notes = {now.id: why for now, why in findings.worse if not now.case_id}
        # Another replica has taken the room.
        if notes and len(notes) > _room(connection):
            return 0
        rechecks.end_turn(connection, findings.terms, version, findings.last_id)
        happened = [
            told
            for now, why in findings.worse
            if now.case_id
            for told in self._escalate(connection, now, why)
        ]
        requests = {now.id: _request(now) for now, _ in findings.worse}
        opened = intake.open_late(connection, notes, "", self._review, requests) if notes else []
        for event, request in happened:
            events.append(connection, event, request)
        return len(opened)

    def _escalate(
        self, connection: Connection, decision: Decision, note: str
    ) -> Iterator[tuple[Event, events.Request | None]]:
        """Once, so that nobody settles its case without seeing what has changed."""
        case = queue.get(connection, decision.case_id or "", lock=True)
        request = _request(decision)
        if not _may_escalate(connection, case) or events.made_by(connection, request):
            return
        reopen = [rules.reopen] * (case.state is not CaseState.OPEN)
        for rule in (*reopen, rules.escalate):
            free = case._replace(lease=None, revision=case.revision + 1)
            case, kind = rule(free, Command(case.id, ""), self._review, now := ids.now())
            yield case.event(kind, now, "", note), request if rule is rules.escalate else None
        queue.save(connection, case)


def _may_escalate(connection: Connection, case: Case) -> bool:
    """A person's final verdict stands, and a waiting case is decided again anyway."""
    if case.state is not CaseState.RESOLVED:
        return case.state is not CaseState.WAITING
    own = case.decision
    cleared = case.resolution is not None and case.resolution.verdict is Verdict.CLEARED
    return cleared and not queue.unresolved_id(connection, own.provenance.model, own.transaction_id)


def _request(decision: Decision) -> events.Request:
    """Marks the event that told of this route, so that no later recheck tells of it again."""
    return events.Request(f"recheck-{decision.id}-{decision.score.route}")


def _room(connection: Connection) -> int:
    return max(MOST_OPEN_CASES - intake.unresolved_rechecks(connection), 0)


def _why(before: Route, decision: Decision) -> str:
    grounds, screened = decision.grounds, decision.screening
    if grounds and grounds.rule:
        cause = f"rule {grounds.rule} matches"
    elif Cause.DENIED in decision.score.causes and grounds:
        cause = f"a party is on the list {grounds.list_name}"
    elif Cause.WITHDRAWN in decision.score.causes:
        cause = "its block has left the chain"
    elif screened and screened.exposure.share:
        cause = f"its exposure is {screened.exposure.share:.1%}"
    else:
        cause = "no list allows it any more"
    return f"It was {before}, and would now be {decision.score.route}: {cause}."
