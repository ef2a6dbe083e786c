"""Every case and late label of a subject, and those of others who share its addresses."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from riskline.domain import addresses
from riskline.domain.cases import Case, LateLabel
from riskline.domain.decisions import Decision
from riskline.review.address_account import AddressAccount
from riskline.review.search import DECISIONS_AT_ONCE
from riskline.store.backends import bulk
from riskline.store.backends.database import Connection
from riskline.store.cases import labels, queue
from riskline.store.log import decisions

# Of one address. A subject's own decisions have no such limit.
MOST_THROUGH_AN_ADDRESS = 20_000


class Tie(NamedTuple):
    """Whose a case or a label is."""

    subject_id: str
    # The shared address, if it is another subject's.
    through: str = ""


class Related(NamedTuple):
    # Each has the newest first.
    cases: list[tuple[Case, Tie]]
    late_labels: list[tuple[LateLabel, Tie]]
    # Addresses with too many decisions to read them all.
    cut: list[str]

    @property
    def verdicts(self) -> list[tuple[Case, Tie]]:
        return [own for own in self.cases if own[0].resolution and own[0].resolution.reviewer]

    @property
    def unsettled(self) -> list[tuple[Case, Tie]]:
        return [own for own in self.cases if not own[0].resolution]


def decisions_on(connection: Connection, subject_id: str) -> Iterator[list[Decision]]:
    """Of a customer, or those that scored an address. In pages, newest first."""
    every = decisions.search(connection, decisions.DecisionFilter(subject_id=subject_id))
    while page := list(islice(every, DECISIONS_AT_ONCE)):
        yield [one.decision for one in decisions.with_late_cases(connection, page)]


class Gathering:
    """Takes the subject's own decisions, which its caller may need for more."""

    def __init__(self, connection: Connection, subject_id: str) -> None:
        self._connection, self._key = connection, addresses.key(subject_id)
        self._case_ties: dict[str, Tie] = {}
        self._labels: dict[str, tuple[LateLabel, Tie]] = {}

    def add(self, page: Sequence[Decision]) -> None:
        late = labels.of_decisions(self._connection, [made.id for made in page])
        for made in page:
            is_own = addresses.key(made.subject_id) == self._key
            shared = made.screening.address if made.screening and not is_own else ""
            tie = Tie(made.subject_id, shared)
            if made.case_id and (is_own or made.case_id not in self._case_ties):
                self._case_ties[made.case_id] = tie
            if made.id in late:
                self._labels[made.id] = late[made.id], tie

    def finish(self, used: Iterable[AddressAccount], besides_case: str = "") -> Related:
        """A verdict on another customer of an exchange says nothing of this one."""
        shared = {own.known.address for own in used if not own.is_shared}
        cut = []
        for address in sorted(own for own in shared if addresses.key(own) != self._key):
            pages = decisions_on(self._connection, address)
            for page in islice(pages, MOST_THROUGH_AN_ADDRESS // DECISIONS_AT_ONCE):
                self.add(page)
            cut += [address] * bool(next(pages, None))
        case_ids = sorted(self._case_ties.keys() - {besides_case}, reverse=True)
        cases = [
            (case, self._case_ties[case.id])
            for part in bulk.in_parts(case_ids, DECISIONS_AT_ONCE)
            for case in queue.among(self._connection, part)
        ]
        return Related(
            cases, [self._labels[key] for key in sorted(self._labels, reverse=True)], cut
        )
