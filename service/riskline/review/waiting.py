"""Decides again on what could not be decided yet, and then clears its case or queues it."""

from functools import partial
from typing import NamedTuple

from riskline.domain import ids
from riskline.domain.batches import Call, Decisions
from riskline.domain.cases import (
    SECOND,
    Case,
    CaseFilter,
    CaseState,
    Command,
    Order,
    ReviewSettings,
)
from riskline.domain.decisions import Decision, Route, Stored
from riskline.ledger.ledger import Ledger
from riskline.review import rules
from riskline.review.again import Redecider
from riskline.review.rechecks import clear
from riskline.store.backends.database import Connection
from riskline.store.cases import queue
from riskline.store.ledger import accounts, rechecks, state
from riskline.store.ledger.rechecks import Basis
from riskline.store.log import decisions, events, writing

# After this, a person takes over.
LONGEST_WAIT = 15 * 60 * SECOND
_CASES_PER_STEP = 100
_WAITING = CaseFilter((CaseState.WAITING,), order=Order.OLDEST)
_CLEARED = "It was decided again, and nothing holds it."
_TOO_LONG = "It has waited too long to be decided again."


class _Ready(NamedTuple):
    case: Case
    # Its waiting decisions, as they are now. Empty if they must still wait.
    decided: list[Stored]
    ledger_version: int


class Waiting:
    def __init__(self, ledger: Ledger, review: ReviewSettings) -> None:
        self._database, self._review = ledger.database, review
        self._redecider = Redecider(ledger)
        self._bookmark: queue.Bookmark | None = None

    def step(self) -> bool:
        """One page of the waiting cases, on any replica. Returns whether there is another."""
        with self._database.read() as connection:
            page = queue.in_queue_order(
                connection, _WAITING, ids.now(), self._bookmark, _CASES_PER_STEP
            )
            ready = self._ready(connection, page) if page else []
        for own in ready:
            self._database.write(partial(self._settle, own))
        more = len(page) == _CASES_PER_STEP
        self._bookmark = (page[-1].priority, page[-1].id) if more else None
        return more

    def _ready(self, connection: Connection, cases: list[Case]) -> list[_Ready]:
        joined = [key for case in cases for key in queue.decision_ids(connection, case.id)]
        then = [s for s in decisions.load(connection, joined).values() if s.decision.only_waits]
        now = self._redecider.today(connection, then)
        by_case: dict[str | None, list[Stored]] = {case.id: [] for case in cases}
        for stored, decision in zip(then, now, strict=True):
            by_case[decision.case_id].append(stored._replace(decision=decision))
        version, ready = state.read(connection).version, []
        for case in cases:
            if not any(stored.decision.only_waits for stored in by_case[case.id]):
                ready.append(_Ready(case, by_case[case.id], version))
            elif ids.now() - case.create_time > LONGEST_WAIT:
                ready.append(_Ready(case, [], version))
        return ready

    def _settle(self, ready: _Ready, connection: Connection) -> None:
        # Another decision has joined it, or another replica was first.
        if queue.get(connection, ready.case.id, lock=True).revision != ready.case.revision:
            return
        for stored in ready.decided:
            self._log(connection, stored, ready.ledger_version)
        case = queue.get(connection, ready.case.id)
        # A decision that needs review has put it in the queue by joining it.
        if case.state is not CaseState.WAITING:
            return
        if not ready.decided:
            case, kind = rules.enqueue(case, Command(case.id, ""), self._review, now := ids.now())
            queue.save(connection, case._replace(revision=case.revision + 1))
            events.append(connection, case.event(kind, now, "", _TOO_LONG))
            return
        events.append(connection, clear(connection, case, _CLEARED, self._review))
        # An alert needs a case of its own, now that this one is resolved.
        for stored in ready.decided:
            if stored.decision.grounds and stored.decision.grounds.alerts:
                self._log(connection, stored, ready.ledger_version)

    def _log(self, connection: Connection, stored: Stored, ledger_version: int) -> None:
        """As a new decision, which joins the case."""
        made = Decisions.of([stored])
        made.stamp = ids.stamp()
        call = Call(
            "", made.provenance.model, made.transaction_ids, made.subject_ids, made.features
        )
        needing = [0] * (stored.decision.score.route is not Route.CLEAR)
        writing.record(connection, [writing.Entry.of(call, made, needing, ())], self._review)
        rechecks.add_overtaken(connection, [made], _basis(stored.decision, ledger_version))


def _basis(decision: Decision, ledger_version: int) -> Basis:
    own = decision.screening
    return Basis(ledger_version, [accounts.named(own.address, own.chain)] if own else [])
