"""A call and its decisions as columns. Only a row that has more to say gets an object."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from riskline.domain import released
from riskline.domain.arrays import Float32s, Float64s, Indices
from riskline.domain.decisions import (
    Cause,
    Concerns,
    Decision,
    Exposure,
    Grounds,
    Lineage,
    Provenance,
    Reason,
    Route,
    Score,
    Screening,
    Stored,
    Transaction,
    Versions,
)
from riskline.domain.ids import Stamp, prefix_of
from riskline.domain.transfers import Direction, Transfer

# A row's route and causes in one number. They are stored, so these bits keep their meanings.
Codes = NDArray[np.uint16]
ROUTE_SHIFT = 14
ROUTES = (Route.CLEAR, Route.REVIEW, Route.FLAG)
ROUTE_CODE = {route: rank << ROUTE_SHIFT for rank, route in enumerate(ROUTES)}
CAUSE_CODE = {
    Cause.HIGH_MUTUAL_INFORMATION: 1,
    Cause.OUT_OF_RANGE: 2,
    Cause.BORDERLINE_PROBABILITY: 4,
    Cause.HIGH_PROBABILITY: 8,
    Cause.THIN_HISTORY: 16,
    Cause.DENIED: 32,
    Cause.RULE: 64,
    Cause.EXPOSURE: 128,
    Cause.REQUESTED: 256,
    Cause.WAITING: 512,
    Cause.WITHDRAWN: 1024,
    Cause.ADDRESS_EXPOSURE: 2048,
    Cause.PAID_LISTED: 4096,
    Cause.LOOK_ALIKE: 8192,
}


@functools.cache
def route_and_causes(code: int) -> tuple[Route, tuple[Cause, ...]]:
    return ROUTES[code >> ROUTE_SHIFT], tuple(c for c, bit in CAUSE_CODE.items() if code & bit)


def code_of(score: Score) -> int:
    return ROUTE_CODE[score.route] + sum(CAUSE_CODE[cause] for cause in score.causes)


def concerns_of(code: int, grounds: Grounds | None, screening: Screening | None) -> Concerns:
    is_denied = code & CAUSE_CODE[Cause.DENIED]
    paid = screening and screening.transfer
    exposure = screening.exposure if screening else Exposure()
    return Concerns(
        code=code,
        rule=grounds.rule if grounds and code & CAUSE_CODE[Cause.RULE] else "",
        denying_list=grounds.list_name if grounds and is_denied else "",
        money=f"{paid.id} {paid.amount} {paid.failed}" if paid else "",
        shares={"denied": exposure.share, "address": exposure.address_share}
        | {f"from {own.category}": own.share for own in exposure.categories}
        | {f"paid {own.category}": 1.0 for own in exposure.paid},
    )


class Details(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What only some rows have. It is stored as JSON, so these names must not change."""

    # From the caller.
    event_time: int | None = None
    attributes: dict[str, str] | None = None
    parent_ids: tuple[str, ...] = ()
    request_review: bool = False
    # From the request path.
    lineage: Lineage | None = None
    screening: Screening | None = None
    grounds: Grounds | None = None
    reasons: tuple[Reason, ...] = ()
    sweep: tuple[float, ...] = ()

    @classmethod
    def of(cls, stored: Stored) -> "Details":
        made, score = stored.decision, stored.decision.score
        _, _, event_time, attributes, parent_ids, request_review = stored.transaction
        found = made.lineage, made.screening, made.grounds, score.reasons, score.sweep
        return cls(event_time, attributes, parent_ids, request_review, *found)

    def transaction(self, transaction_id: str, subject_id: str) -> Transaction:
        given = self.event_time, self.attributes, self.parent_ids, self.request_review
        return Transaction(transaction_id, subject_id, *given)


NO_DETAILS = Details()


class Question(NamedTuple):
    """A row whose features the ledger gives: a transfer's party, or an address by itself."""

    address: str
    transfer: Transfer | None = None
    direction: Direction = Direction.DEPOSIT
    # For an address by itself. Empty is the first chain that it has a history on.
    chain: str = ""
    # What the caller says that the transfer is worth.
    value_usd: Decimal | None = None
    # A withdrawal that has not been sent.
    planned: bool = False

    @classmethod
    def of(cls, then: Screening) -> "Question":
        """The one that an earlier decision answered. It keeps its dollars."""
        if then.transfer is None:
            return cls(then.address, chain=then.chain)
        transfer = released.upgraded(then.transfer)
        address, usd = transfer.screened_address(then.direction), then.value and then.value.usd
        return cls(address, transfer, then.direction, value_usd=usd, planned=then.planned)


@dataclass(slots=True)
class Call:
    request_id: str
    model: str
    transaction_ids: list[str]
    subject_ids: list[str]
    # It has no columns where the rows are `questions`.
    features: Float32s
    details: dict[int, Details] = field(default_factory=dict)
    explain: bool = False
    # Makes it a whole graph: (paying, spending) rows, which the `parent_ids` repeat by id.
    edges: Indices | None = None
    questions: Sequence[Question] = ()
    # Their transfers and addresses in the caller's own spelling, which is what a retry repeats.
    as_sent: Sequence[Transfer | str] = ()
    # The caller left the choice of model to the service, which may have changed it since.
    any_model: bool = False
    # Whether it would rather wait than be answered on stale exposure or a missing history.
    may_wait: bool = True
    # For how many seconds. None is the usual.
    patience: float | None = None
    # Nobody called, so an event tells of its decisions.
    announced: bool = False
    # Identifies the payload, where there is a request id.
    digest: bytes = b""
    # By time.perf_counter: when it was read, and the start and end of each stage since.
    arrived: float = field(default_factory=time.perf_counter)
    stages: Sequence[tuple[str, float, float]] = ()

    def __len__(self) -> int:
        return len(self.transaction_ids)


@dataclass(slots=True)
class Decisions:
    """Those of one call."""

    stamp: Stamp
    provenance: Provenance
    versions: Versions
    transaction_ids: list[str]
    subject_ids: list[str]
    features: Float32s
    # (rows, 4), in the order of a `Score`'s fields.
    numbers: Float64s
    codes: list[int]
    details: dict[int, Details]
    case_ids: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, stored: Sequence[Stored]) -> "Decisions":
        """The columns of a whole call that was read back."""
        made, first = [one.decision for one in stored], stored[0].decision
        return cls(
            Stamp(first.create_time, prefix_of(first.id)),
            first.provenance,
            first.versions,
            [one.transaction_id for one in made],
            [one.subject_id for one in made],
            np.array([one.features for one in stored]),
            np.array([one.score[:4] for one in made]),
            [code_of(one.score) for one in made],
            dict(enumerate(map(Details.of, stored))),
            {row: one.case_id for row, one in enumerate(made) if one.case_id},
        )

    def __len__(self) -> int:
        return len(self.codes)

    def decision(self, row: int) -> Decision:
        return decision(
            stamp=self.stamp,
            row=row,
            provenance=self.provenance,
            versions=self.versions,
            transaction_id=self.transaction_ids[row],
            subject_id=self.subject_ids[row],
            numbers=self.numbers[row].tolist(),
            code=self.codes[row],
            details=self.details.get(row, NO_DETAILS),
            case_id=self.case_ids.get(row),
        )


def decision(
    stamp: Stamp,
    row: int,
    provenance: Provenance,
    versions: Versions,
    transaction_id: str,
    subject_id: str,
    numbers: Sequence[float],
    code: int,
    details: Details,
    case_id: str | None,
) -> Decision:
    return Decision(
        stamp.id(row),
        stamp.moment,
        transaction_id,
        subject_id,
        Score._make((*numbers, *route_and_causes(code), details.reasons, details.sweep)),
        provenance,
        case_id,
        details.lineage,
        details.screening,
        details.grounds,
        versions,
    )
