"""The nouns of review. Times are microseconds since the Unix epoch."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

from riskline.domain import released
from riskline.domain.addresses import folded
from riskline.domain.decisions import Decision, Route

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
_LOW_PRIORITY_PATIENCE = 7


class CaseState(StrEnum):
    OPEN = "OPEN"
    AWAITING_APPROVAL = "AWAITING_APPROVAL"
    RESOLVED = "RESOLVED"
    # Off the queue, until the service can decide on it again.
    WAITING = "WAITING"


class Verdict(StrEnum):
    LICIT = "LICIT"
    ILLICIT = "ILLICIT"
    INCONCLUSIVE = "INCONCLUSIVE"
    # The service's own, where nothing holds a case any more. It is no label.
    CLEARED = "CLEARED"


CONCLUSIVE = (Verdict.LICIT, Verdict.ILLICIT)
PEOPLES_VERDICTS = (*CONCLUSIVE, Verdict.INCONCLUSIVE)


class Priority(IntEnum):
    ESCALATED = 1
    NORMAL = 2
    LOW = 3


class Order(StrEnum):
    MUTUAL_INFORMATION = "MUTUAL_INFORMATION"
    PROBABILITY = "PROBABILITY"
    OLDEST = "OLDEST"
    # Whatever their priority.
    NEWEST = "NEWEST"


class Agreement(StrEnum):
    """Of a licit or illicit verdict with the model."""

    AGREES = "AGREES"
    DISAGREES = "DISAGREES"
    EITHER = "EITHER"


class Outcome(StrEnum):
    PENDING = "PENDING"
    RELEASE = "RELEASE"
    HOLD = "HOLD"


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
    REOPENING_PROPOSED = "REOPENING_PROPOSED"
    VERDICT_UPHELD = "VERDICT_UPHELD"
    LABEL_ADDED = "LABEL_ADDED"
    CASE_QUEUED = "CASE_QUEUED"
    BLOCK_WITHDRAWN = "BLOCK_WITHDRAWN"
    BLOCK_RESTORED = "BLOCK_RESTORED"
    ASSET_ADDED = "ASSET_ADDED"
    PRICES_IMPORTED = "PRICES_IMPORTED"
    CHANGE_PROPOSED = "CHANGE_PROPOSED"
    LIST_URLS_CHANGED = "LIST_URLS_CHANGED"
    DEPOSIT_DECIDED = "DEPOSIT_DECIDED"
    TRANSFER_WITHDRAWN = "TRANSFER_WITHDRAWN"
    DECISION_GOVERNED = "DECISION_GOVERNED"
    ADDRESS_DENIED = "ADDRESS_DENIED"
    DENIAL_REMOVED = "DENIAL_REMOVED"
    EVIDENCE_EXPORTED = "EVIDENCE_EXPORTED"
    CUSTOMER_ERASED = "CUSTOMER_ERASED"
    CHANGE_DECLINED = "CHANGE_DECLINED"
    SIGNED_IN = "SIGNED_IN"


# The events by which a decision becomes part of a case.
JOINING = (EventKind.CASE_OPENED, EventKind.DECISION_ATTACHED)
# Each of these raises a case's revision by one. Leases and comments settle nothing, and do not.
REVISING = (
    EventKind.DECISION_ATTACHED,
    EventKind.CASE_ESCALATED,
    EventKind.VERDICT_PROPOSED,
    EventKind.CASE_RESOLVED,
    EventKind.REOPENING_PROPOSED,
    EventKind.VERDICT_UPHELD,
    EventKind.CASE_REOPENED,
    EventKind.LABEL_ADDED,
    EventKind.CASE_QUEUED,
)


@dataclass(frozen=True)
class ReviewSettings:
    """Which decisions get a case, and what it takes to close one."""

    review_flags: bool = False
    audit_share: float = 0.0
    due_hours: float = 24.0
    four_eyes: bool = False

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
    # The one that opened it.
    decision: Decision
    priority: Priority
    audit: bool
    create_time: int
    due_time: int
    # Kept after it expires, so that its holder can be told why a verdict is refused.
    lease: Lease | None
    resolution: Resolution | None
    revision: int = 1
    # The most severe of its decisions, once it has several.
    worst: Decision | None = None
    # Who has asked to reopen it, under four-eyes.
    reopener: str = ""

    @property
    def lead(self) -> Decision:
        """The decision that stands for it in the queue and as a label."""
        return self.worst or self.decision

    def event(self, kind: EventKind, now: int, actor: str, note: str) -> "Event":
        own = self.decision
        return Event(
            kind, now, actor, note, own.provenance.model, own.transaction_id, own.id, self.id
        )

    def lease_at(self, now: int) -> Lease | None:
        return self.lease if self.lease and self.lease.expire_time > now else None


class CaseFilter(NamedTuple):
    states: tuple[CaseState, ...] = (CaseState.OPEN,)
    model: str = ""
    order: Order = Order.MUTUAL_INFORMATION
    priority: Priority | None = None
    transaction_id: str = ""
    holder: str = ""
    overdue: bool = False
    verdict: Verdict | None = None
    reviewer: str = ""
    audit: bool | None = None
    agreement: Agreement | None = None
    reopening: bool = False
    # From the first moment up to the second.
    opened: tuple[int, int] | None = None
    resolved: tuple[int, int] | None = None
    # Leaves out what this person has handed on.
    not_escalated_by: str = ""
    approver: str = ""
    # Reads the queue from its end.
    backwards: bool = False


class Command(NamedTuple):
    """A person's request to change a case."""

    case_id: str
    actor: str
    request_id: str = ""
    note: str = ""
    lease_id: str = ""
    verdict: Verdict | None = None
    lease_seconds: float | None = None
    # That of the case as its author saw it. 0 is unchecked.
    revision: int = 0

    def written(self) -> list[object]:
        """What a request's digest covers. Digests are stored, so later fields count only if set."""
        first = self.case_id, self.actor, self.request_id, self.note, self.lease_id
        later = [{"revision": self.revision}] if self.revision else []
        return [*first, self.verdict, self.lease_seconds, *later]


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

    @property
    def covered_ids(self) -> list[str]:
        """The decisions that its verdict covers."""
        return list((self.details or {}).get("decisions", ()))


class LateLabel(NamedTuple):
    """What turned out to be true of a decision, such as by a chargeback."""

    decision_id: str
    model: str
    verdict: Verdict
    create_time: int
    actor: str
    note: str


def case_key(decision: Decision) -> str:
    """What its transaction's cases are kept under. Some transfers' ids changed with chains."""
    paid = decision.screening and decision.screening.transfer
    return folded(
        released.upgraded(paid).id if paid and not paid.chain else decision.transaction_id
    )


def severity(decision: Decision) -> tuple[int, int, float]:
    """Verification recomputes it, so a stored decision's must never change."""
    score = decision.score
    rank = (Route.CLEAR, Route.REVIEW, Route.FLAG).index(score.route)
    return rank, _at_stake(decision), score.illicit_probability


def _at_stake(decision: Decision) -> int:
    """Reports of one transfer can differ, and an analyst must see the one that moves the most."""
    paid = decision.screening and decision.screening.transfer
    # Decisions from before there were chains were ranked without their amounts.
    return paid.amount if paid and paid.chain and not paid.failed else 0


def outcome_of(verdict: Verdict | None) -> Outcome:
    return Outcome.RELEASE if verdict in (Verdict.LICIT, Verdict.CLEARED) else Outcome.HOLD


def outcome(decision: Decision, case: Case | None, barred: bool) -> Outcome:
    """What the caller should do with the funds. `case` is the decision's own."""
    if barred:
        return Outcome.HOLD
    if case and case.resolution and case.state is CaseState.RESOLVED:
        return outcome_of(case.resolution.verdict)
    # Being drawn for the audit sample holds nothing up.
    if decision.score.route is Route.REVIEW or (case and case.priority is not Priority.LOW):
        return Outcome.PENDING
    return Outcome.RELEASE if decision.score.route is Route.CLEAR else Outcome.HOLD


def implied_by(route: Route) -> Verdict:
    """The verdict that would agree with an automatic decision."""
    return Verdict.ILLICIT if route is Route.FLAG else Verdict.LICIT


def leaning(decision: Decision) -> Verdict:
    """The verdict that would agree with the model."""
    flagged = decision.score.illicit_probability >= decision.thresholds.flag_probability
    return Verdict.ILLICIT if flagged else Verdict.LICIT
