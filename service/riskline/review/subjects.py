"""Everything about one customer or address, and finding things by any of their ids."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import IO, Any, NamedTuple

from riskline.domain import addresses, limits, totals
from riskline.domain.addresses import folded
from riskline.domain.batches import Question
from riskline.domain.cases import Case, LateLabel
from riskline.domain.chains import ETHEREUM
from riskline.domain.decisions import Decision, Screening
from riskline.domain.errors import NotFoundError, quoted
from riskline.domain.policy import Listing, ListKind
from riskline.domain.transfers import Transfer
from riskline.ledger import ledger
from riskline.review import evidence
from riskline.store.backends import bulk
from riskline.store.backends.database import Connection, Database
from riskline.store.cases import labels, queue
from riskline.store.ledger import accounts, pages, policies, summaries, transfers
from riskline.store.log import decisions

# These bound what a page reads. An export has no bound.
DECISIONS_AT_ONCE = 200
TRANSFERS_SHOWN = 200
_ADDRESSES_SHOWN = 10
_COUNTERPARTIES_SHOWN = 15


class Address(NamedTuple):
    """What the ledger knows of it today."""

    known: Screening
    totals: dict[str, float]
    listings: list[Listing]


class Counterparty(NamedTuple):
    address: str
    received_from: int
    sent_to: int
    listings: list[Listing]


class Found(NamedTuple):
    """A page of decisions, newest first, with their cases."""

    decisions: list[Decision]
    cases: dict[str, Case]
    late_labels: dict[str, LateLabel]
    # Where the next page starts; empty on the last.
    before_id: str
    # The ids of those whose transfers have left the chain.
    withdrawn: Collection[str] = ()


class Subject(NamedTuple):
    found: Found
    # The denied come first, and then the most exposed.
    addresses: list[Address]
    # Those past the first few. Their transfers are left to their own pages.
    other_addresses: list[Address]
    # The latest, newest first. Counterparties are counted among these.
    transfers: list[Transfer]
    counterparties: list[Counterparty]


def search(database: Database, text: str, before_id: str = "") -> Found:
    """By a whole transaction, subject, address, case or decision id, in any letter case."""
    text = limits.check_text("the search", text.strip(), required=True)
    with database.read() as connection:
        own_id = [text.lower()]
        if queue.among(connection, own_id):
            own_id = queue.decision_ids(connection, text.lower(), DECISIONS_AT_ONCE)
        found = _with_term(connection, text, before_id)
        by_id = (
            [] if before_id else [s.decision for s in decisions.load(connection, own_id).values()]
        )
        return _found(connection, [*by_id, *found.decisions], found.before_id)


def named_by(database: Database, text: str, found: Iterable[Decision]) -> list[str]:
    """The subjects and addresses that a search spells."""
    own = {d.subject_id for d in found if d.subject_id.casefold() == text.casefold()}
    with database.read() as connection:
        spelled = (question.address for question in _addresses(connection, folded(text), ()))
        return sorted({*map(folded, own), *spelled})


def look_up(database: Database, subject_id: str, before_id: str = "") -> Subject:
    subject_id = _checked(subject_id)
    with database.read() as connection:
        found = _own(connection, subject_id, before_id)
        every = _today(connection, _addresses(connection, subject_id, found.decisions))
        if not (found.decisions or found.before_id or every or before_id):
            raise _unknown(subject_id)
        every.sort(key=_concern, reverse=True)
        known, others = every[:_ADDRESSES_SHOWN], every[_ADDRESSES_SHOWN:]
        own = [accounts.named(one.known.address, one.known.chain) for one in known]
        latest = transfers.latest(connection, own, TRANSFERS_SHOWN)
        counterparties = _counterparties(connection, [one.known.address for one in known], latest)
        return Subject(found, known, others, latest, counterparties)


def other_verdicts(database: Database, own: Iterable[Decision]) -> list[Case]:
    """The other cases with a verdict, among the latest decisions on these decisions' subjects."""
    own = list(own)
    names = [
        name for d in own for name in (d.subject_id, d.screening and d.screening.address) if name
    ]
    with database.read() as connection:
        pages = [_own(connection, name, "") for name in [*dict.fromkeys(names)][:_ADDRESSES_SHOWN]]
    cases = {key: case for page in pages for key, case in page.cases.items() if case.resolution}
    return [cases[key] for key in sorted(cases.keys() - {d.case_id for d in own}, reverse=True)]


def address_today(database: Database, decision: Decision) -> Address | None:
    if decision.screening is None:
        return None
    with database.read() as connection:
        return _today(connection, [_question(decision.screening)])[0]


def export(
    database: Database, subject_id: str, file: IO[bytes], most_bytes: int | None = None
) -> None:
    """One JSON file, from one snapshot."""
    with database.read() as connection:
        evidence.write_json(document(connection, subject_id), file, most_bytes)


def document(connection: Connection, subject_id: str) -> dict[str, Any]:
    """Its lists are iterators, which read as they are written. Only ids are held."""
    subject_id, own_ids = _checked(subject_id), list[str]()
    case_ids, scored = set[str](), dict[Question, Decision]()
    every = decisions.search(connection, decisions.DecisionFilter(subject_id=subject_id))
    while part := list(islice(every, DECISIONS_AT_ONCE)):
        for decision, _, _ in decisions.with_late_cases(connection, part):
            own_ids.append(decision.id)
            case_ids.update(filter(None, [decision.case_id]))
            if decision.screening:
                scored[_question(decision.screening)] = decision
    questions = _addresses(connection, subject_id, scored.values())
    if not (own_ids or questions):
        raise _unknown(subject_id)

    def cases() -> Iterator[dict[str, Any]]:
        for some in bulk.in_parts(sorted(case_ids, reverse=True), DECISIONS_AT_ONCE):
            for case in queue.among(connection, some):
                yield evidence.case_document(case) | {
                    "history": evidence.history(connection, case.id)
                }

    def histories() -> Iterator[dict[str, Any]]:
        for question in questions:
            [(known, values, listings)] = _today(connection, [question])
            account = accounts.named(known.address, known.chain)
            history = pages.whole(connection, summaries.HISTORIES, account, limits.PAGE_SIZE)
            yield {
                "address": known.address,
                "chain": known.chain,
                "listings": [listing._asdict() for listing in listings],
                "exposure": evidence.screening_document(known)["exposure"],
                "totals": values,
                "transfers": map(evidence.transfer_document, history),
            }

    return evidence.heading(connection) | {
        "subject_id": subject_id,
        "cases": cases(),
        "decisions": evidence.decision_documents(connection, own_ids, set()),
        "addresses": histories(),
    }


def _checked(subject_id: str) -> str:
    return folded(limits.check_text("subject_id", subject_id, required=True))


def _unknown(subject_id: str) -> NotFoundError:
    return NotFoundError(
        f"no decision, transfer or list names {quoted(subject_id)}; "
        "letter case counts, except in the console's search"
    )


def _with_term(connection: Connection, text: str, before_id: str) -> Found:
    """Without the cases."""
    before = limits.check_text("before", before_id) or None
    every = decisions.with_terms(connection, addresses.spellings(text), before)
    page = list(islice(every, DECISIONS_AT_ONCE + 1))
    own = [s.decision for s in decisions.with_late_cases(connection, page[:DECISIONS_AT_ONCE])]
    return Found(own, {}, {}, own[-1].id if len(page) > DECISIONS_AT_ONCE else "")


def _own(connection: Connection, subject_id: str, before_id: str) -> Found:
    """Without the decisions in which it was only the other party."""
    page, wanted = (
        _with_term(connection, subject_id, before_id),
        decisions.DecisionFilter(subject_id=subject_id),
    )
    return _found(connection, list(filter(wanted.admits, page.decisions)), page.before_id)


def _found(connection: Connection, own: list[Decision], before_id: str) -> Found:
    cases = queue.among(connection, {d.case_id for d in own if d.case_id})
    late = labels.of_decisions(connection, [d.id for d in own])
    withdrawn = ledger.withdrawn_among(connection, own)
    return Found(own, {case.id: case for case in cases}, late, before_id, withdrawn)


def _addresses(connection: Connection, subject_id: str, own: Iterable[Decision]) -> list[Question]:
    """The subject itself on each chain if it is an address, and those that were scored for it."""
    itself = addresses.lenient(subject_id)
    on_chains = list(map(accounts.chain_of, accounts.with_keys(connection, [itself.key])))
    if not on_chains and policies.listings(connection, [itself.key]):
        on_chains = [itself.chain or ETHEREUM]
    scored = [_question(d.screening) for d in own if d.screening]
    return list(dict.fromkeys([Question(itself.on(c), chain=c) for c in on_chains] + scored))


def _question(then: Screening) -> Question:
    """About the address that a decision scored."""
    address = addresses.lenient(then.address)
    chain = then.chain or address.chain or ETHEREUM
    return Question(address.on(chain), chain=chain)


def _today(connection: Connection, questions: list[Question]) -> list[Address]:
    listed = policies.listings(connection, [addresses.key(own.address) for own in questions])
    return [
        Address(
            known,
            dict(zip(totals.NAMES, values, strict=True)),
            listed.get(addresses.key(known.address), []),
        )
        for known, values, _ in ledger.look_up(connection, questions)
    ]


def _concern(address: Address) -> tuple[bool, float]:
    return any(
        own.kind is ListKind.DENY for own in address.listings
    ), address.known.exposure.address_share


def _counterparties(
    connection: Connection, own: list[str], moved: list[Transfer]
) -> list[Counterparty]:
    """The listed come first, and then the most frequent."""
    paying = Counter(t.sender for t in moved if t.sender not in own)
    paid = Counter(t.payee for t in moved if t.payee and t.payee not in own)
    both = paying + paid
    by_key = policies.listings(connection, list(map(addresses.key, both)))
    listed = {own: by_key[key] for own in both if (key := addresses.key(own)) in by_key}
    ranked = sorted(both, key=lambda key: (key not in listed, -both[key], key))
    return [
        Counterparty(key, paying[key], paid[key], listed.get(key, []))
        for key in ranked[:_COUNTERPARTIES_SHOWN]
    ]
