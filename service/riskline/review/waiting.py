"""Decides again on what could not be decided yet, and then clears its case or queues it."""

import logging
import random
from collections.abc import Callable
from functools import partial

import numpy as np

from riskline.domain import ids
from riskline.domain.batches import Call, Decisions, Details, Question
from riskline.domain.cases import SECOND, Case, CaseState, Command, EventKind, ReviewSettings
from riskline.domain.decisions import Decision, Route, Stored
from riskline.domain.errors import InvalidInputError, RequestReusedError
from riskline.ledger.ledger import Ledger
from riskline.review import rules
from riskline.review.rechecks import clear
from riskline.store.backends.database import Connection
from riskline.store.cases import queue, waiting
from riskline.store.cases.intake import OPENED_WAITING
from riskline.store.cases.waiting import Wait
from riskline.store.log import decisions, events, repeats, writing

_log = logging.getLogger(__name__)

# After this, a person is asked too.
LONGEST_WAIT = 15 * 60 * SECOND
_WAITS_PER_STEP = 100
_CLEARED = "It was decided again, and nothing holds it."
_UNTOUCHED = (EventKind.CASE_OPENED, EventKind.DECISION_ATTACHED, EventKind.CASE_QUEUED)

# Logs a call's decisions, which join their case. None if it cannot be decided yet.
Decide = Callable[[Call], Decisions | None]


class Waiting:
    def __init__(self, ledger: Ledger, review: ReviewSettings, decide: Decide) -> None:
        self._ledger, self._database = ledger, ledger.database
        self._review, self._decide = review, decide
        self._last_id = ""

    def step(self) -> bool:
        """One page of what waits, on any replica. Returns whether there is another."""
        with self._database.read() as connection:
            page = waiting.page(connection, self._last_id, _WAITS_PER_STEP)
            stored = decisions.load(connection, [wait.decision_id for wait in page])
            cases = {c.id: c for c in queue.among(connection, {wait.case_id for wait in page})}
        more = len(page) == _WAITS_PER_STEP
        self._last_id = page[-1].decision_id if more else ""

        unresolved = []
        for wait in page:
            if cases[wait.case_id].state is CaseState.RESOLVED:
                self._database.write(partial(waiting.end, decision_id=wait.decision_id))
            else:
                unresolved.append(wait)
        calls = [_call_again(stored[wait.decision_id]) for wait in unresolved]
        awaited = self._ledger.awaited([call.questions[0] for call in calls])
        for wait, call, waits_for in zip(unresolved, calls, awaited, strict=True):
            overdue = ids.now() - wait.since > LONGEST_WAIT
            if not waits_for and (made := self._decided(call)):
                self._database.write(partial(self._settle, wait, made))
            elif overdue and cases[wait.case_id].state is CaseState.WAITING:
                self._database.write(partial(self._hand_over, wait, waits_for))
        return more

    def _decided(self, call: Call) -> Decisions | None:
        try:
            return self._decide(call)
        except (InvalidInputError, RequestReusedError) as error:
            # One that cannot be decided must not hold up the others. A person gets it in the end.
            _log.warning("A waiting decision was not made again: %s", error)
            return None

    def _settle(self, wait: Wait, made: Decisions, connection: Connection) -> None:
        case = queue.get(connection, wait.case_id, lock=True)
        if not waiting.end(connection, wait.decision_id) or not _only_waited(connection, case):
            return
        events.append(connection, clear(connection, case, _CLEARED, self._review))
        grounds = made.details[0].grounds
        drawn = random.random() < self._review.audit_share
        if drawn or (grounds and grounds.alerts):
            # Either needs a case of its own, now that this one is resolved.
            made.stamp = ids.stamp()
            call = Call("", made.provenance.model, [], [], made.features)
            entry = writing.Entry.of(call, made, (), [0] * drawn)
            writing.record(connection, [entry], self._review)

    def _hand_over(self, wait: Wait, waits_for: str, connection: Connection) -> None:
        case = queue.get(connection, wait.case_id, lock=True)
        if case.state is CaseState.WAITING:
            case, kind = rules.enqueue(case, Command(case.id, ""), self._review, now := ids.now())
            queue.save(connection, case._replace(revision=case.revision + 1))
            note = f"It has waited too long for {waits_for or 'its model'}."
            events.append(connection, case.event(kind, now, "", note))


def standing(ledger: Ledger, waited: Decision) -> tuple[Decision | None, str]:
    """The decision that was made after it, or else what it still waits for."""
    with ledger.database.read() as connection:
        prefix = repeats.prefix_of(connection, _request_id(waited))
        later = decisions.of_call(connection, prefix) if prefix else []
        waits = waiting.has(connection, waited.id)
    # The case's verdict follows a moment after the decision.
    if later and not waits:
        return later[0].decision, ""
    if not (waits and waited.screening):
        return None, ""
    [awaited] = ledger.awaited([Question.of(waited.screening)])
    return None, awaited or "its turn to be decided again"


def _request_id(waited: Decision) -> str:
    return f"again-{waited.id}"


def _call_again(then: Stored) -> Call:
    """Its request id lets only one replica log it."""
    decision, given = then.decision, then.transaction
    assert decision.screening
    details = Details(given.event_time, given.attributes, request_review=given.request_review)
    return Call(
        request_id=_request_id(decision),
        model=decision.provenance.model,
        transaction_ids=[decision.transaction_id],
        subject_ids=[decision.subject_id],
        features=np.empty((0, 0), "f4"),
        details={0: details},
        explain=True,
        questions=[Question.of(decision.screening)],
        as_sent=[decision.id],
    )


def _only_waited(connection: Connection, case: Case) -> bool:
    """Nothing in it waits or needs a person, and no person has taken it up."""
    if case.state is CaseState.RESOLVED or waiting.any_in(connection, case.id):
        return False
    history = events.of_case(connection, case.id, None)
    taken_up = any(event.actor or event.kind not in _UNTOUCHED for event in history)
    if case.state is not CaseState.WAITING and (taken_up or history[0].details != OPENED_WAITING):
        return False
    joined = decisions.load(connection, queue.decision_ids(connection, case.id)).values()
    return all(one.decision.only_waits or one.decision.score.route is Route.CLEAR for one in joined)
