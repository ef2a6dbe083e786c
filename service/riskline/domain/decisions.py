"""The nouns of scoring. Times are microseconds since the Unix epoch.

The log stores some of these tuples by position, so a new field goes last and has a default.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from riskline.domain.arrays import Float32s
from riskline.domain.coverage import Coverage, History
from riskline.domain.policy import ListKind
from riskline.domain.transfers import Direction, Transfer
from riskline.domain.values import Value

# These stand in a rule's place where something built in gave the route.
EARLIER_VERDICT = "earlier-verdict"
OPEN_CASE = "open-case"
PAID_IN = "paid-in"


class Route(StrEnum):
    CLEAR = "CLEAR"
    FLAG = "FLAG"
    REVIEW = "REVIEW"


class Cause(StrEnum):
    HIGH_MUTUAL_INFORMATION = "HIGH_MUTUAL_INFORMATION"
    OUT_OF_RANGE = "OUT_OF_RANGE"
    BORDERLINE_PROBABILITY = "BORDERLINE_PROBABILITY"
    HIGH_PROBABILITY = "HIGH_PROBABILITY"
    THIN_HISTORY = "THIN_HISTORY"
    DENIED = "DENIED"
    RULE = "RULE"
    EXPOSURE = "EXPOSURE"
    REQUESTED = "REQUESTED"
    WAITING = "WAITING"
    WITHDRAWN = "WITHDRAWN"
    ADDRESS_EXPOSURE = "ADDRESS_EXPOSURE"
    PAID_LISTED = "PAID_LISTED"
    LOOK_ALIKE = "LOOK_ALIKE"


FROM_LISTS = frozenset({Cause.DENIED, Cause.EXPOSURE, Cause.ADDRESS_EXPOSURE, Cause.PAID_LISTED})


class GraphMode(StrEnum):
    WHOLE = "WHOLE"
    ONLINE = "ONLINE"


@dataclass(frozen=True)
class Thresholds:
    flag_probability: float
    review_mutual_information: float
    review_probability_low: float = 0.0
    review_probability_high: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.flag_probability <= 1:
            raise ValueError("flag_probability must lie between 0 and 1")
        if not 0 <= self.review_mutual_information < math.inf:
            raise ValueError("review_mutual_information must be finite and not negative")
        if not 0 <= self.review_probability_low <= self.review_probability_high <= 1:
            raise ValueError("review_probability_low and _high must rise within 0 and 1")


class Transaction(NamedTuple):
    """Everything about a transaction but its features."""

    id: str
    subject_id: str = ""
    event_time: int | None = None
    attributes: dict[str, str] | None = None
    parent_ids: tuple[str, ...] = ()
    request_review: bool = False


class Reason(NamedTuple):
    feature: str
    contribution: float
    value: float
    typical_low: float
    typical_high: float


class Score(NamedTuple):
    """What a model and its policy say about one row."""

    illicit_probability: float
    unperturbed_probability: float
    mutual_information: float
    mutual_information_percentile: float
    route: Route
    causes: tuple[Cause, ...]
    reasons: tuple[Reason, ...]
    # The probability at each eps, lowest first. Given wherever reasons are.
    sweep: tuple[float, ...] = ()


class Provenance(NamedTuple):
    """What made a decision."""

    model: str
    model_version: str
    thresholds: Thresholds


class Lineage(NamedTuple):
    """The graph that a decision was made on. All but the mode describe an online cone."""

    mode: GraphMode
    unknown_parent_ids: Sequence[str] = ()
    cone_capped: bool = False
    # The cone's nodes are the transaction itself and then these decisions.
    cited_decision_ids: Sequence[str] = ()
    in_degree: Sequence[int] = ()
    edges: Sequence[Sequence[int]] = ()


class CategoryExposure(NamedTuple):
    category: str
    share: float = 0.0
    path: tuple[Transfer, ...] = ()
    hops: int = 0


class Paid(NamedTuple):
    """What an address has paid straight to listed addresses of a category."""

    category: str
    # None where a price is missing.
    usd: Decimal | None


class Exposure(NamedTuple):
    share: float = 0.0
    # From a denied address onward. A long one keeps its two ends.
    path: tuple[Transfer, ...] = ()
    hops: int = 0
    catching_up: bool = False
    # Of deny and watch lists, the largest first.
    categories: tuple[CategoryExposure, ...] = ()
    # By value, over all of its key's known assets and chains.
    address_share: float = 0.0
    paid: tuple[Paid, ...] = ()

    def share_of(self, category: str) -> float:
        return next((own.share for own in self.categories if own.category == category), 0.0)


class Tally(NamedTuple):
    """What a rule's window held, with the transfer itself."""

    transfers: int
    # None where a value is missing.
    usd: Decimal | None


class Concerns(NamedTuple):
    """What held a decision, to tell whether a later one is worse."""

    # As in `domain.batches`.
    code: int
    rule: str
    denying_list: str
    # Tells the transfer, its amount and whether it failed.
    money: str
    # Every measure of its exposure, by name.
    shares: dict[str, float]


class Ruling(NamedTuple):
    """The final verdict that a transfer had when it was decided on again."""

    case_id: str
    released: bool
    # What its analyst had before them.
    seen: tuple[Concerns, ...] = ()


class Screening(NamedTuple):
    """What the ledger knew of the address that was scored."""

    address: str
    # None for a decision on the address by itself.
    transfer: Transfer | None
    direction: Direction
    history_length: int
    exposure: Exposure
    # Empty in a decision from before there were chains.
    chain: str = ""
    value: Value | None = None
    # The transfer's block had left the chain.
    withdrawn: bool = False
    # It is a withdrawal that has not been sent, and has no hash.
    planned: bool = False
    # An address that the customer has paid, and that this recipient only looks like.
    looks_like: str = ""
    # A verdict stands against this customer's paying this recipient.
    ruled_illicit: bool = False
    # By the name of each window that it falls in.
    tallies: dict[str, Tally] | None = None
    # The model did not learn from its chain or asset, so its score held nothing.
    advisory: bool = False
    # The thresholds that decided, where its chain has its own.
    calibrated: Thresholds | None = None
    # A receipt of value was known before the transfer.
    funded: bool = False
    # Those that the policy's rules name, where the model took habits.
    totals: dict[str, float] | None = None
    # None where no source reads its chain.
    coverage: Coverage | None = None
    ruling: Ruling | None = None
    # It was flagged or exposed before, and that case awaited its verdict.
    under_review: bool = False
    # It was sent as a withdrawal, but pays an own wallet from an address that is none.
    paid_in: bool = False

    @property
    def was_sent(self) -> bool:
        """Like withdrawals share an id until then, so no verdict on one covers the next."""
        return self.transfer is not None and not self.planned

    @property
    def covered_by(self) -> Coverage:
        return self.coverage or Coverage()

    @property
    def lacks_history(self) -> bool:
        return self.coverage is not None and self.coverage.history is History.MISSING

    @property
    def is_stale(self) -> bool:
        """Before there were chains, any backlog at all set `catching_up`."""
        return self.exposure.catching_up and bool(self.chain)


class Grounds(NamedTuple):
    """What had a say in a route beside the model."""

    # What the model alone said, as a code of `domain.batches`.
    model_code: int
    rule: str = ""
    # The deny, own or allow list that a party was on.
    list_name: str = ""
    list_kind: ListKind | None = None
    # The rules that asked for a low-priority case.
    alerts: tuple[str, ...] = ()
    # Exposure held it, although that list spares it.
    list_overruled: bool = False
    # The settled case whose outcome is this decision's too.
    governed_by: str = ""

    @property
    def deciding_list(self) -> str:
        return "" if self.rule or self.list_overruled else self.list_name


class Versions(NamedTuple):
    """Of the policy and the lists in force. 0 is none."""

    policy: int = 0
    lists: int = 0


class Decision(NamedTuple):
    id: str
    create_time: int
    transaction_id: str
    subject_id: str
    score: Score
    provenance: Provenance
    case_id: str | None
    lineage: Lineage | None = None
    screening: Screening | None = None
    grounds: Grounds | None = None
    versions: Versions = Versions()

    @property
    def thresholds(self) -> Thresholds:
        return (self.screening and self.screening.calibrated) or self.provenance.thresholds

    @property
    def only_waits(self) -> bool:
        """Nothing holds it but what the service will find out by itself."""
        return self.score.causes == (Cause.WAITING,)


class Stored(NamedTuple):
    """A decision with what it was made from."""

    decision: Decision
    transaction: Transaction
    features: Float32s


class Inputs(NamedTuple):
    """The same for people, with the features by name."""

    transaction: Transaction
    features: dict[str, float]
