"""A final verdict on a transfer governs its later decisions."""

from msgspec.structs import replace

from riskline.domain import addresses
from riskline.domain.batches import code_of, concerns_of
from riskline.domain.cases import Case, Verdict
from riskline.domain.decisions import Concerns, Ruling, Screening
from riskline.routing.router import Named
from riskline.store.backends.database import Connection
from riskline.store.cases import queue, verdicts
from riskline.store.log import events

# In the details of the event by which a recheck opened or escalated a case.
FOUND = "found"


def mark(connection: Connection, rows: Named) -> None:
    """Like withdrawals share an id until they are sent, so no verdict on one covers the next."""
    sent = {
        row: own.screening
        for row, own in rows.details.items()
        if own.screening and own.screening.transfer and not own.screening.planned
    }
    case_ids = verdicts.latest_case_ids(connection, [rows.transaction_ids[row] for row in sent])
    if not case_ids:
        return
    cases = {case.id: case for case in queue.among(connection, set(case_ids.values()))}
    for row, screening in sent.items():
        case = cases.get(case_ids.get(addresses.folded(rows.transaction_ids[row]), ""))
        if case and (ruling := _ruling(connection, case, rows.subject_ids[row], screening)):
            marked = screening._replace(ruling=ruling)
            rows.details[row] = replace(rows.details[row], screening=marked)


def _ruling(connection: Connection, case: Case, subject_id: str, now: Screening) -> Ruling | None:
    if not case.resolution or case.resolution.verdict is not Verdict.LICIT:
        return Ruling(case.id, released=False)
    lead = case.lead
    # A release was for one customer, and one side of the transfer.
    same_customer = addresses.key(lead.subject_id) == addresses.key(subject_id)
    if not (same_customer and lead.screening and lead.screening.direction is now.direction):
        return None
    told = (event.details or {} for event in events.of_case(connection, case.id, None))
    found = [Concerns(*details[FOUND]) for details in told if FOUND in details]
    own = concerns_of(code_of(lead.score), lead.grounds, lead.screening)
    return Ruling(case.id, released=True, seen=(own, *found))
