"""A final verdict on a transfer governs its later decisions, and so does the wait for one."""

from itertools import chain

from msgspec.structs import replace

from riskline.domain import addresses
from riskline.domain.batches import code_of, concerns_of
from riskline.domain.cases import Case, Verdict
from riskline.domain.decisions import FROM_LISTS, Concerns, Decision, Route, Ruling, Screening
from riskline.domain.policy import ListKind
from riskline.routing.router import Named
from riskline.store.backends.database import Connection
from riskline.store.cases import queue, verdicts
from riskline.store.ledger import policies
from riskline.store.log import events

# In the details of the event by which a recheck opened or escalated a case.
FOUND = "found"
FOUND_UNDER_LISTS = "lists"


def mark(connection: Connection, rows: Named) -> None:
    sent = {
        row: own.screening
        for row, own in rows.details.items()
        if own.screening and own.screening.was_sent
    }
    names = [rows.transaction_ids[row] for row in sent]
    settled = verdicts.latest_case_ids(connection, names)
    awaited = verdicts.awaited(connection, names)
    if not (case_ids := set(settled.values()).union(*awaited.values())):
        return
    cases = {case.id: case for case in queue.among(connection, case_ids)}
    for row, screening in sent.items():
        name = addresses.folded(rows.transaction_ids[row])
        if any(_is_grave(cases[case_id].lead) for case_id in awaited.get(name, ())):
            screening = screening._replace(under_review=True)
        if name in settled:
            ruling = _ruling(connection, cases[settled[name]], rows.subject_ids[row], screening)
            if ruling and not (ruling.released and screening.under_review):
                screening = screening._replace(ruling=ruling)
        rows.details[row] = replace(rows.details[row], screening=screening)


def _is_grave(lead: Decision) -> bool:
    """More history may answer the model's doubts, but only a person answers these."""
    return lead.score.route is Route.FLAG or not FROM_LISTS.isdisjoint(lead.score.causes)


def _ruling(connection: Connection, case: Case, subject_id: str, now: Screening) -> Ruling | None:
    if not case.resolution or case.resolution.verdict is not Verdict.LICIT:
        return Ruling(case.id, released=False)
    lead = case.lead
    # A release was for one customer, and one side of the transfer.
    same_customer = addresses.key(lead.subject_id) == addresses.key(subject_id)
    if not (same_customer and lead.screening and lead.screening.direction is now.direction):
        return None
    history = events.of_case(connection, case.id, None)
    findings = [event.details for event in history if event.details and FOUND in event.details]
    lists_seen = max([lead.versions.lists, *(own[FOUND_UNDER_LISTS] for own in findings)])
    if _denied_since(connection, lists_seen, party_keys(lead._replace(screening=now))):
        return None
    own = concerns_of(code_of(lead.score), lead.grounds, lead.screening)
    found = [Concerns(*details[FOUND]) for details in findings]
    return Ruling(case.id, released=True, seen=(own, *found))


def party_keys(decision: Decision) -> list[str]:
    """The keys that a deny list is matched against."""
    names = [decision.transaction_id, decision.subject_id]
    if own := decision.screening:
        names.append(own.address)
        if paid := own.transfer:
            names += paid.sender, paid.payee, paid.hash
    return [addresses.key(name) for name in names if name]


def _denied_since(connection: Connection, lists_version: int, keys: list[str]) -> bool:
    listings = chain.from_iterable(policies.listings(connection, keys).values())
    return any(own.kind is ListKind.DENY and own.since > lists_version for own in listings)
