"""The nouns of scoring. Times are microseconds since the Unix epoch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from riskline.domain.arrays import Float32s, Indices


class Route(StrEnum):
    CLEAR = "CLEAR"
    FLAG = "FLAG"
    REVIEW = "REVIEW"


class Cause(StrEnum):
    HIGH_MUTUAL_INFORMATION = "HIGH_MUTUAL_INFORMATION"
    OUT_OF_RANGE = "OUT_OF_RANGE"
    BORDERLINE_PROBABILITY = "BORDERLINE_PROBABILITY"
    HIGH_PROBABILITY = "HIGH_PROBABILITY"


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


@dataclass(frozen=True, slots=True)
class ScoreRequest:
    request_id: str
    transactions: list[Transaction]
    features: Float32s
    explain: bool = False
    # Makes it a whole graph: (paying, spending) rows, which the `parent_ids` repeat by id.
    edges: Indices | None = None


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


class Decision(NamedTuple):
    id: str
    create_time: int
    transaction_id: str
    subject_id: str
    score: Score
    provenance: Provenance
    case_id: str | None
    lineage: Lineage | None = None


class Inputs(NamedTuple):
    """What a stored decision was made from."""

    transaction: Transaction
    features: dict[str, float]
