"""What a decision's history rests on, and where histories can come from."""

from enum import StrEnum
from typing import NamedTuple

from riskline.domain.transfers import Transfer

# With less of its money traced, a sender's history counts as thin.
LEAST_TRACED = 0.5


class History(StrEnum):
    # Whatever callers and files gave.
    GIVEN = "GIVEN"
    # That, and what a node's blocks had since the address was of interest.
    FOLLOWED = "FOLLOWED"
    FETCHED = "FETCHED"
    # Too long to fetch whole, or incomplete at the explorer.
    CUT = "CUT"
    # Not fetched, since a list says who it is.
    LISTED = "LISTED"
    MISSING = "MISSING"


class Coverage(NamedTuple):
    """It is stored by position, so a new field goes last and has a default."""

    history: History = History.GIVEN
    # The share of the money that was followed back to a listed address, a hub or a mint.
    # None where no trace was made.
    traced: float | None = None
    # The part of that which ended at a service or a hub, behind which nothing is known.
    at_hubs: float = 0.0
    # How many addresses' histories the trace read.
    addresses: int = 0
    # While the history is missing.
    waits_for: str = ""

    @property
    def is_partial(self) -> bool:
        little = self.traced is not None and self.traced < LEAST_TRACED
        return little or self.history is History.CUT

    def __str__(self) -> str:
        if self.history is History.MISSING:
            return f"not known yet; it waits for {self.waits_for}"
        if self.traced is None:
            return f"{_WORDS[self.history]}; how much of the money that shows is not known"
        hubs = f", but {self.at_hubs:.0%} only as far as a service or a hub" * bool(self.at_hubs)
        read = f"; addresses read: {self.addresses}" * bool(self.addresses)
        return f"{_WORDS[self.history]}; {self.traced:.0%} of the money was traced{hubs}{read}"


_WORDS = {
    History.GIVEN: "the rows that were given",
    History.FOLLOWED: "the rows kept from a node's blocks",
    History.FETCHED: "a fetched history",
    History.CUT: "a history that was cut",
    History.LISTED: "a listed address",
}


class Reach(NamedTuple):
    """The chains that have an explorer, and those that have a node."""

    fetched: frozenset[str] = frozenset()
    followed: frozenset[str] = frozenset()


NO_REACH = Reach()


class Point(NamedTuple):
    """A block, and its time."""

    block: int
    time: int

    def has_reached(self, transfer: Transfer) -> bool:
        if transfer.block is None:
            return transfer.time <= self.time
        return transfer.block <= self.block
