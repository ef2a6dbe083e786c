"""Denying a case's address after an illicit verdict, and removing that once the verdict is gone."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

from riskline.domain import addresses, ids, limits
from riskline.domain.cases import Case, CaseState, Command, EventKind, Verdict
from riskline.domain.errors import ConflictError
from riskline.domain.policy import Entry, Listing, ListKind
from riskline.domain.roles import Author
from riskline.review import related, rules
from riskline.review.desk import ReviewDesk
from riskline.routing import changes
from riskline.store.backends.database import Connection
from riskline.store.cases import queue
from riskline.store.ledger import policies
from riskline.store.log import events

DENY_LIST = "verdicts"
_MOST_COUNTED = 10_000
_SHARED = (ListKind.SERVICE, ListKind.OWN, ListKind.ALLOW)


class Offer(NamedTuple):
    address: str
    # To take it off the list, since the verdict that put it there no longer stands.
    removes: bool


class NeedsConfirmingError(ConflictError):
    """Says what else the change would hold, or free."""


def offer(case: Case, listings: Sequence[Listing]) -> Offer | None:
    if (screening := case.lead.screening) is None:
        return None
    denying = [own for own in listings if own.kind is ListKind.DENY]
    if _final_verdict(case) is Verdict.ILLICIT:
        return None if denying else Offer(screening.address, removes=False)
    from_here = any(own.list == DENY_LIST and own.reason.endswith(case.id) for own in denying)
    return Offer(screening.address, removes=True) if from_here else None


def offer_now(connection: Connection, case: Case) -> Offer | None:
    return offer(case, _listings(connection, case))


def apply(desk: ReviewDesk, command: Command, *, remove: bool, confirmed: bool = False) -> Case:
    """It is safe to repeat. Under four-eyes, removing takes two admins, as on any deny list."""
    limits.check_text("note", command.note, limits.NOTE_BYTES)
    kind = EventKind.DENIAL_REMOVED if remove else EventKind.ADDRESS_DENIED
    request = events.Request(
        limits.check_text("request_id", command.request_id), [kind, command.written()]
    )
    with desk.database.read() as connection:
        case = queue.get(connection, limits.check_text("id", command.case_id, required=True))
        if events.made_by(connection, request):
            desk.database.confirm()
            return case
        if command.revision not in (0, case.revision):
            raise rules.moved_on(case, [])
        listings = _listings(connection, case)
        if (offered := offer(case, listings)) is None or offered.removes != remove:
            raise ConflictError(
                f"case {case.id} has no denial to remove: it made none, or its verdict stands"
                if remove
                else f"case {case.id} has no final illicit verdict on an address that is not denied"
            )
        if not (remove or confirmed) and (
            shared := [own for own in listings if own.kind in _SHARED]
        ):
            raise NeedsConfirmingError(_what_it_holds(connection, offered.address, shared[0]))
        if remove and not confirmed and (other := _illicit_case(connection, offered.address)):
            raise NeedsConfirmingError(
                f"case {other.id} also found money of {offered.address} illicit, and its verdict "
                "stands. Confirm to take the address off the list even so"
            )

    address = addresses.parse_listed(offered.address)
    entry = {address.key: Entry(address.written, f"denied from case {case.id}")}
    author = Author(command.actor, four_eyes=desk.settings.four_eyes)
    add, gone = ({}, [address.key]) if remove else (entry, [])
    changes.change_list(desk.database, DENY_LIST, ListKind.DENY, add, gone, author)
    note = f"{address.written}, {'off' if remove else 'on'} the list {DENY_LIST}. {command.note}"
    event = case.event(kind, ids.now(), command.actor, note.strip())
    desk.database.write(lambda connection: events.append(connection, event, request))
    return case


def _listings(connection: Connection, case: Case) -> list[Listing]:
    key = addresses.key(case.lead.screening.address) if case.lead.screening else ""
    return policies.listings(connection, [key]).get(key, [])


def _illicit_case(connection: Connection, address: str) -> Case | None:
    for page in related.decisions_on(connection, address):
        for case in queue.among(connection, {made.case_id for made in page if made.case_id}):
            if _final_verdict(case) is Verdict.ILLICIT:
                return case
    return None


def _final_verdict(case: Case) -> Verdict | None:
    return case.resolution.verdict if case.resolution and case.state is CaseState.RESOLVED else None


def _what_it_holds(connection: Connection, address: str, listing: Listing) -> str:
    made = list(
        islice(chain.from_iterable(related.decisions_on(connection, address)), _MOST_COUNTED)
    )
    transfers = len({own.transaction_id for own in made})
    customers = len({own.subject_id for own in made})
    over = "over " * (len(made) == _MOST_COUNTED)
    return (
        f"{listing.name or address} is on the {listing.kind.lower()} list {listing.list}. "
        "Denying it flags every transfer from or to it, and all the money that has passed through "
        f"it, whoever the customer is. Already decided on: {over}{transfers:,} of its transfers, "
        f"for {customers:,} customer{'s' * (customers != 1)}. Confirm to deny it"
    )
