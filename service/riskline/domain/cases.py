"""The nouns of review. Times are microseconds since the Unix epoch."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

from riskline.domain.decisions import Decision, Route

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
_LOW_PRIORITY_PATIENCE = 7


class CaseState(StrEnum):
    OPEN = "OPEN"
    AWAITING_APPROVAL = "AWAITING_APPROVAL"
    RESOLVED = "RESOLVED"


class Verdict(StrEnum):
    LICIT = "LICIT"
    ILLICIT = "ILLICIT"
    INCONCLUSIVE = "INCONCLUSIVE"


class Priority(IntEnum):
    ESCALATED = 1
    NORMAL = 2
    LOW = 3


class Order(StrEnum):
    MUTUAL_INFORMATION = "MUTUAL_INFORMATION"
    PROBABILITY = "PROBABILITY"
    OLDEST = "OLDEST"


class EventKind(StrEnum):
    FLAGGED = "FLAGGED"
    CASE_OPENED = "CASE_OPENED"
    DECISION_ATTACHED = "DECISION_ATTACHED"
    CASE_RESOLVED = "CASE_RESOLVED"
    CASE_CLAIMED = "CASE_CLAIMED"
    LEASE_RENEWED = "LEASE_RENEWED"
    LEASE_RELEASED = "LEASE_RELEASED"
    COMMENTED = "COMMENTED"
    CASE_ESCALATED = "CASE_ESCALATED"
    VERDICT_PROPOSED = "VERDICT_PROPOSED"
    CASE_REOPENED = "CASE_REOPENED"
    MODEL_REGISTERED = "MODEL_REGISTERED"
    MODEL_SHADOWED = "MODEL_SHADOWED"
    MODEL_PROMOTED = "MODEL_PROMOTED"
    MODEL_ROLLED_BACK = "MODEL_ROLLED_BACK"
    KEY_CREATED = "KEY_CREATED"
    KEY_REVOKED = "KEY_REVOKED"
    DECISIONS_PRUNED = "DECISIONS_PRUNED"
    LIST_CHANGED = "LIST_CHANGED"
    POLICY_APPLIED = "POLICY_APPLIED"


@dataclass(frozen=True)
class ReviewPolicy:
    """Which decisions get a case, and what it takes to close one."""

    review_flags: bool = False
    audit_share: float = 0.0
    due_hours: float = 24.0
    four_eyes: bool = False

    @property
    def case_routes(self) -> frozenset[Route]:
        return frozenset([Route.REVIEW, Route.FLAG] if self.review_flags else [Route.REVIEW])

    def due_time(self, now: int, priority: Priority) -> int:
        patience = _LOW_PRIORITY_PATIENCE if priority is Priority.LOW else 1
        return now + round(self.due_hours * HOUR * patience)


class Lease(NamedTuple):
    id: str
    holder: str
    expire_time: int


class Resolution(NamedTuple):
    verdict: Verdict
    reviewer: str
    note: str
    approver: str = ""
    # None until the verdict is final.
    resolve_time: int | None = None


class Case(NamedTuple):
    id: str
    state: CaseState
    decision: Decision
    priority: Priority
    audit: bool
    create_time: int
    due_time: int
    # Kept after it expires, so that its holder can be told why a verdict is refused.
    lease: Lease | None
    resolution: Resolution | None

    def lease_at(self, now: int) -> Lease | None:
        return self.lease if self.lease and self.lease.expire_time > now else None


class CaseFilter(NamedTuple):
    state: CaseState = CaseState.OPEN
    model: str = ""
    order: Order = Order.MUTUAL_INFORMATION
    priority: Priority | None = None
    transaction_id: str = ""
    holder: str = ""
    overdue: bool = False
    verdict: Verdict | None = None


class Command(NamedTuple):
    """A person's request to change a case."""

    case_id: str
    actor: str
    request_id: str = ""
    note: str = ""
    lease_id: str = ""
    verdict: Verdict | None = None
    lease_seconds: float | None = None


class Event(NamedTuple):
    kind: EventKind
    create_time: int
    actor: str = ""
    note: str = ""
    model: str = ""
    transaction_id: str = ""
    decision_id: str = ""
    case_id: str = ""
    verdict: Verdict | None = None
    # Its place in commit order, once it is stored.
    id: int = 0
    # JSON values that only some kinds have.
    details: dict[str, Any] | None = None


def leaning(decision: Decision) -> Verdict:
    """The verdict that would agree with the model."""
    flagged = decision.score.illicit_probability >= decision.provenance.thresholds.flag_probability
    return Verdict.ILLICIT if flagged else Verdict.LICIT
