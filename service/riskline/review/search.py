"""Finds decisions by any of their ids, with what became of each."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

from riskline.domain import addresses, limits
from riskline.domain.cases import Case, LateLabel, Outcome, case_key, outcome
from riskline.domain.decisions import Decision
from riskline.ledger import ledger
from riskline.review import address_account
from riskline.store.backends.database import Connection
from riskline.store.cases import labels, queue, verdicts
from riskline.store.log import decisions

DECISIONS_AT_ONCE = 200


class Found(NamedTuple):
    """A page of decisions, newest first."""

    decisions: list[Decision]
    cases: dict[str, Case]
    late_labels: dict[str, LateLabel]
    # The ids of those whose transfers have left the chain.
    withdrawn: Collection[str]
    # Those, and the others that nothing releases: see `_barred`.
    barred: Collection[str]
    # Those whose transfers have an unresolved case, which may be a later decision's.
    contested: Collection[str]
    # Where the next page starts; empty on the last.
    before_id: str = ""

    def outcome(self, decision: Decision) -> Outcome:
        case = self.cases.get(decision.case_id or "")
        own = outcome(decision, case, decision.id in self.barred)
        return Outcome.PENDING if own is Outcome.RELEASE and decision.id in self.contested else own

    @property
    def released(self) -> bool:
        """Of one transaction's decisions. A failed try does not hold the one that went through."""
        outcomes = {self.outcome(made) for made in self.decisions if not _failed(made)}
        return outcomes == {Outcome.RELEASE}


class Fate(NamedTuple):
    """What became of one decision."""

    outcome: Outcome
    case: Case | None
    late_label: LateLabel | None
    withdrawn: bool


def with_fates(connection: Connection, own: list[Decision], before_id: str = "") -> Found:
    cases = queue.among(connection, {d.case_id for d in own if d.case_id})
    late = labels.of_decisions(connection, [d.id for d in own])
    withdrawn = ledger.withdrawn_among(connection, own)
    sent = [made for made in own if made.screening and made.screening.was_sent]
    return Found(
        decisions=own,
        cases={case.id: case for case in cases},
        late_labels=late,
        withdrawn=withdrawn,
        barred=withdrawn | _barred(connection, sent),
        contested=_contested(connection, sent),
        before_id=before_id,
    )


def fate_of(connection: Connection, decision: Decision) -> Fate:
    found = with_fates(connection, [decision])
    return Fate(
        outcome=found.outcome(decision),
        case=found.cases.get(decision.case_id or ""),
        late_label=found.late_labels.get(decision.id),
        withdrawn=decision.id in found.withdrawn,
    )


def _barred(connection: Connection, sent: list[Decision]) -> set[str]:
    """Its transfer failed, or a verdict holds it, on whichever decision that was given."""
    held = verdicts.holding(connection, list(map(case_key, sent)))
    return {made.id for made in sent if case_key(made) in held or _failed(made)}


def _failed(made: Decision) -> bool:
    return bool(made.screening and made.screening.transfer and made.screening.transfer.failed)


def _contested(connection: Connection, sent: list[Decision]) -> set[str]:
    awaited = verdicts.awaited(connection, list(map(case_key, sent)))
    return {made.id for made in sent if case_key(made) in awaited}


def search(connection: Connection, text: str, before_id: str = "") -> Found:
    """By a whole transaction, subject, address, case or decision id, in any letter case."""
    limits.check_text("the search", text, required=True)
    before = limits.check_text("before", before_id) or None
    every = decisions.with_terms(connection, addresses.spellings(text), before)
    page = list(islice(every, DECISIONS_AT_ONCE + 1))
    found = [s.decision for s in decisions.with_late_cases(connection, page[:DECISIONS_AT_ONCE])]
    own_ids = [text.strip().lower()]
    if queue.among(connection, own_ids):
        own_ids = queue.decision_ids(connection, own_ids[0], DECISIONS_AT_ONCE)
    by_id = [] if before else [s.decision for s in decisions.load(connection, own_ids).values()]
    return with_fates(connection, by_id + found, found[-1].id if page[DECISIONS_AT_ONCE:] else "")


def named_by(connection: Connection, text: str, found: Iterable[Decision]) -> list[str]:
    """The subjects and addresses that a search spells."""
    wanted = text.strip().casefold()
    own = {d.subject_id for d in found if d.subject_id.strip().casefold() == wanted}
    spelled = address_account.itself(connection, addresses.folded(text.strip()))
    return sorted({*map(addresses.folded, own), *(question.address for question in spelled)})
