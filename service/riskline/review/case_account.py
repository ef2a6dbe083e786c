"""The one account of a case, which every page, export, command and RPC shows."""

from collections.abc import Sequence
from typing import NamedTuple

from riskline.domain import limits
from riskline.domain.batches import ROUTES
from riskline.domain.cases import Case, Event, EventKind, LateLabel, Outcome, Priority
from riskline.domain.decisions import Decision, Inputs, Route
from riskline.review import address_account, denials, grounds, money, related, search
from riskline.review.address_account import AddressAccount
from riskline.review.again import Redecider
from riskline.review.grounds import Hit, Listed
from riskline.review.money import Money
from riskline.review.related import Related
from riskline.store.backends.database import Connection
from riskline.store.cases import labels, queue
from riskline.store.ledger import policies
from riskline.store.log import decisions, events

DECISIONS_SHOWN = 100


class DecisionAccount(NamedTuple):
    decision: Decision
    inputs: Inputs
    # Under today's ledger, lists and policy, with the same score.
    today: Decision
    why: str
    hits: list[Hit]
    outcome: Outcome
    withdrawn: bool
    late_label: LateLabel | None
    address: AddressAccount | None
    money: Money | None
    # The entries of the addresses on its paths.
    names: Listed

    @property
    def leading(self) -> Decision:
        return _graver(self.decision, self.today)


class CaseAccount(NamedTuple):
    case: Case
    lead: DecisionAccount
    # Oldest first: the one that opened it, its worst, and the latest.
    decisions: list[tuple[Decision, Inputs]]
    # The latest page.
    history: list[Event]
    late_labels: dict[str, LateLabel]
    related: Related
    offer: denials.Offer | None


def of_case(connection: Connection, case_id: str) -> CaseAccount:
    case = queue.get(connection, limits.check_text("id", case_id, required=True))
    later = {case.lead.id, *queue.decision_ids(connection, case.id, DECISIONS_SHOWN)}
    own_ids = [case.decision.id, *sorted(later - {case.decision.id})]
    lead = _account(connection, case.lead.id, case)
    gathering = related.Gathering(connection, subject_id := case.lead.subject_id)
    for page in related.decisions_on(connection, subject_id) if _is_one_party(lead) else ():
        gathering.add(page)
    return CaseAccount(
        case=case,
        lead=lead,
        decisions=decisions.with_inputs(connection, own_ids),
        history=events.of_case(connection, case.id, limits.PAGE_SIZE),
        late_labels=labels.of_decisions(connection, own_ids),
        related=gathering.finish(filter(None, [lead.address]), besides_case=case.id),
        offer=denials.offer(case, lead.address.listings) if lead.address else None,
    )


def of_decision(connection: Connection, decision: Decision) -> tuple[DecisionAccount, Case | None]:
    case = queue.get(connection, decision.case_id) if decision.case_id else None
    return _account(connection, decision.id, case), case


def leading(connection: Connection, cases: Sequence[Case]) -> dict[str, Decision]:
    """By case: its worst decision, as it would be today if that is graver. For the queue."""
    versions = policies.versions(connection)
    overtaken = [
        case.lead.id
        for case in cases
        if case.lead.versions != versions
        or case.lead.score.route is Route.CLEAR
        or case.priority is Priority.ESCALATED
    ]
    stored = list(decisions.load(connection, overtaken).values())
    today = {own.id: own for own in Redecider().today(connection, stored)} if stored else {}
    return {case.id: _graver(case.lead, today.get(case.lead.id, case.lead)) for case in cases}


def _graver(then: Decision, today: Decision) -> Decision:
    return today if ROUTES.index(today.score.route) > ROUTES.index(then.score.route) else then


def _is_one_party(lead: DecisionAccount) -> bool:
    """With no customer named, the subject is the address, which may be a whole exchange's."""
    subject_id, own = lead.decision.subject_id, lead.address
    return bool(subject_id) and not (own and own.is_shared and subject_id == own.known.address)


def _account(connection: Connection, decision_id: str, case: Case | None) -> DecisionAccount:
    [(then, inputs)] = decisions.with_inputs(connection, [decision_id])
    [today] = Redecider().today(connection, [*decisions.load(connection, [decision_id]).values()])
    shown = _graver(then, today)
    hits = grounds.hits_of(connection, shown)
    address, exposures = None, []
    if then.screening and today.screening:
        [address] = address_account.read(
            connection, [address_account.scored_by(then.screening)], [then]
        )
        exposures = [then.screening.exposure, today.screening.exposure, *address.exposures]
    fate = search.fate_of(connection, then)
    return DecisionAccount(
        decision=then,
        inputs=inputs,
        today=today,
        why=_why(connection, then, shown, hits, case),
        hits=hits,
        outcome=fate.outcome,
        withdrawn=fate.withdrawn,
        late_label=fate.late_label,
        address=address,
        money=address and money.read(connection, [address.known]),
        names=grounds.names_on(connection, exposures),
    )


def _why(
    connection: Connection, then: Decision, shown: Decision, hits: list[Hit], case: Case | None
) -> str:
    told = f"{grounds.subject_of(then)} was {grounds.DONE[then.score.route]}"
    if shown is not then:
        now = grounds.DONE[shown.score.route]
        return f"{told}, but would now be {now}, because {grounds.because(shown, hits)}."
    if then.score.causes:
        sampled = ", and is in the audit sample" * bool(case and case.audit)
        return f"{told} because {grounds.because(then, hits)}{sampled}."
    if then.grounds and then.grounds.alerts:
        return f"{told}, but raised the alert {' and '.join(then.grounds.alerts)}."
    if case is None or case.lead.id != then.id:
        return f"{grounds.subject_of(then)} was {grounds.in_short(then)}."
    if case.audit:
        return f"{told}, and was drawn at random for the audit sample."
    opened = next(
        e for e in next(events.pages(connection, case.id)) if e.kind is EventKind.CASE_OPENED
    )
    if opened.actor:
        return f"{told}, but {opened.actor} opened a case on it."
    return f"{told}, and a later finding opened its case, which no longer holds."
