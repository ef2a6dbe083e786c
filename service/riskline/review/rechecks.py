"""Makes lists work backward: it reopens what should not have cleared, and closes the reverse."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from riskline.domain import ids
from riskline.domain.batches import code_of, concerns_of
from riskline.domain.cases import Case, CaseState, Command, Event, ReviewSettings, Verdict, case_key
from riskline.ledger.ledger import Ledger
from riskline.review import findings, rules
from riskline.review.again import Redecider
from riskline.review.findings import Findings, Worse
from riskline.routing.rulings import FOUND, FOUND_UNDER_LISTS
from riskline.store.backends import bulk
from riskline.store.backends.database import Connection
from riskline.store.cases import intake, queue, recheck_cases
from riskline.store.ledger import rechecks, state
from riskline.store.log import decisions, events, terms
from riskline.telemetry.metrics import Metrics

# For each listed address and route, so that one listing neither buries the queue nor blocks others.
MOST_OPEN_CASES = 1_000
_TERMS_PER_STEP = 250
_DECISIONS_PER_STEP = 250
_GROUNDLESS = "The listing that opened it is gone, and nothing else holds it."

_Told = tuple[Event, events.Request | None]
# What was found, and what marks that work as done.
_Work = tuple[Findings, Callable[[Connection], None]]


class Rechecks:
    def __init__(self, ledger: Ledger, review: ReviewSettings, metrics: Metrics) -> None:
        self._database, self._review, self._metrics = ledger.database, review, metrics
        self._redecider = Redecider(ledger.valuer)

    def step(self) -> bool:
        """On any replica, and outside the ledger's lock. Returns whether it did anything."""
        with self._database.read() as connection:
            has_terms = rechecks.exist(connection)
            if not (has_terms or self._deferred_with_room(connection)):
                return False
        version = self._database.write(rechecks.start_turn, synced=False)
        with self._database.read() as connection:
            now = state.read(connection)
            if now.backlog_time is not None:
                return False
            work = self._by_terms(connection, version) if has_terms else self._deferred(connection)
        write = partial(self._act, work, now.lists_version)
        self._metrics.recheck_cases.inc(self._database.write(write, synced=any(work[0])))
        return True

    def _by_terms(self, connection: Connection, version: int) -> _Work:
        turn = rechecks.next_turn(connection, version, _TERMS_PER_STEP)
        spelled = [text for term in turn.terms for text in terms.spellings(term)]
        every = decisions.with_terms(connection, spelled, turn.before_id)
        found = list(islice(every, _DECISIONS_PER_STEP))
        last_id = found[-1].decision.id if len(found) == _DECISIONS_PER_STEP else None
        done = partial(rechecks.end_turn, terms=turn.terms, version=version, last_id=last_id)
        return findings.of_decisions(connection, self._redecider, found), done

    def _deferred(self, connection: Connection) -> _Work:
        due = self._deferred_with_room(connection)
        found = list(decisions.load(connection, due).values())
        done = partial(recheck_cases.undefer, decision_ids=due)
        return findings.of_decisions(connection, self._redecider, found), done

    def _deferred_with_room(self, connection: Connection) -> list[str]:
        return recheck_cases.deferred_with_room(connection, MOST_OPEN_CASES, _DECISIONS_PER_STEP)

    def _act(self, work: _Work, lists_version: int, connection: Connection) -> int:
        """Returns how many cases it opened."""
        (worse, groundless), mark_done = work
        bulk.hold(connection, bulk.Lock.RECHECKS)
        # The address may be listed again by now. The turn is then taken again.
        if groundless and state.read(connection).lists_version != lists_version:
            return 0
        mark_done(connection)
        told = [
            one for own in worse if own.decision.case_id for one in self._escalate(connection, own)
        ]
        told += [one for case in groundless for one in self._close(connection, case)]
        opened = self._open(connection, [own for own in worse if not own.decision.case_id])
        for event, request in told:
            events.append(connection, event, request)
        return opened

    def _open(self, connection: Connection, worse: list[Worse]) -> int:
        """Those past their listing's limit wait until some of its cases are resolved."""
        if not worse:
            return 0
        causes = {own.decision.id: (own.origin, str(own.decision.score.route)) for own in worse}
        counts = Counter(recheck_cases.unresolved(connection, set(causes.values())))
        chosen = []
        for own in worse:
            counts[cause := causes[own.decision.id]] += 1
            chosen += [own] * (counts[cause] <= MOST_OPEN_CASES)
        notes = {own.decision.id: own.why for own in chosen}
        recheck_cases.defer(connection, {key: c for key, c in causes.items() if key not in notes})
        requests = {own.decision.id: _request(own) for own in chosen}
        found = {own.decision.id: _found(own) for own in chosen}
        opened = intake.open_late(connection, notes, "", self._review, requests, found)
        recheck_cases.add(connection, [(e, causes[e.decision_id]) for e in opened])
        return len(opened)

    def _escalate(self, connection: Connection, worse: Worse) -> Iterator[_Told]:
        """Once, so that nobody settles its case without seeing what has changed."""
        case = queue.get(connection, worse.decision.case_id or "", lock=True)
        request: events.Request | None = _request(worse)
        verdict = case.resolution.verdict if case.resolution else None
        if events.made_by(connection, _request(worse)):
            if verdict is not Verdict.CLEARED:
                return
            request = None
        if not _may_escalate(connection, case, worse):
            return
        reopen = [rules.reopen_for_the_service] * (case.state is not CaseState.OPEN)
        for rule in (*reopen, rules.escalate):
            free = case._replace(lease=None, revision=case.revision + 1)
            case, kind = rule(free, Command(case.id, ""), self._review, now := ids.now())
            event = case.event(kind, now, "", worse.why)._replace(details=_found(worse))
            yield event, request if rule is rules.escalate else None
        queue.save(connection, case)

    def _close(self, connection: Connection, seen: Case) -> Iterator[_Told]:
        case = queue.get(connection, seen.id, lock=True)
        touched = any(event.actor for event in events.of_case(connection, case.id, None))
        if case.revision == seen.revision and not touched:
            yield clear(connection, case, _GROUNDLESS, self._review), None


def clear(connection: Connection, case: Case, note: str, review: ReviewSettings) -> Event:
    """Resolves a locked case in the service's name. The caller appends its event."""
    case, kind = rules.clear(case, Command(case.id, "", note=note), review, now := ids.now())
    queue.save(connection, case._replace(revision=case.revision + 1))
    covered = {"decisions": queue.decision_ids(connection, case.id)}
    return case.event(kind, now, "", note)._replace(verdict=Verdict.CLEARED, details=covered)


def _may_escalate(connection: Connection, case: Case, worse: Worse) -> bool:
    """A waiting case is decided again anyway. A person's release stands, unless a party has been
    denied since."""
    if case.state is not CaseState.RESOLVED or case.resolution is None:
        return case.state is not CaseState.WAITING
    verdict, own = case.resolution.verdict, case.decision
    released = verdict is Verdict.CLEARED or (verdict is Verdict.LICIT and worse.denied_since > 0)
    return released and not queue.unresolved_id(connection, own.provenance.model, case_key(own))


def _found(worse: Worse) -> dict[str, object]:
    """So that a release which was given in view of this still stands."""
    made = worse.decision
    concerns = concerns_of(code_of(made.score), made.grounds, made.screening)
    return {FOUND: concerns, FOUND_UNDER_LISTS: made.versions.lists}


def _request(worse: Worse) -> events.Request:
    """Marks the event that told of this, so that no later recheck tells of it again."""
    what = f"DENIED-{worse.denied_since}" if worse.denied_since else worse.decision.score.route
    return events.Request(f"recheck-{worse.decision.id}-{what}")
