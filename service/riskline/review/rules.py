"""What each command does to a case, or why it may not."""

import dataclasses
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from riskline.domain.cases import (
    SECOND,
    Case,
    CaseState,
    Command,
    Event,
    EventKind,
    Lease,
    Priority,
    Resolution,
    ReviewSettings,
    Verdict,
)
from riskline.domain.errors import ConflictError, InvalidInputError, quoted

USUAL_LEASE_SECONDS = 15 * 60
_LONGEST_LEASE_SECONDS = 24 * 3600

Change = tuple[Case, EventKind]
Action = Callable[[Case, Command, ReviewSettings, int], Change]


def claim(case: Case, command: Command, _: ReviewSettings, now: int) -> Change:
    _require_open(case)
    _refuse_if_held_by_another(case, command, now)
    lease = Lease(str(uuid.uuid4()), command.actor, now + lease_length(command))
    return case._replace(lease=lease), EventKind.CASE_CLAIMED


def renew(case: Case, command: Command, _: ReviewSettings, now: int) -> Change:
    lease = _require_lease(case, command, now)._replace(expire_time=now + lease_length(command))
    return case._replace(lease=lease), EventKind.LEASE_RENEWED


def release(case: Case, command: Command, _: ReviewSettings, now: int) -> Change:
    _require_lease(case, command, now)
    return case._replace(lease=None), EventKind.LEASE_RELEASED


def free(case: Case, command: Command, _: ReviewSettings, now: int) -> Change:
    """Ends anyone's lease, or only the one that is named. Fronts offer it to admins only."""
    if not (lease := case.lease_at(now)):
        raise ConflictError(f"nobody holds case {case.id}")
    if command.lease_id not in ("", lease.id):
        raise ConflictError(f"case {case.id} has been claimed again, by {quoted(lease.holder)}")
    return case._replace(lease=None), EventKind.LEASE_RELEASED


def comment(case: Case, command: Command, _: ReviewSettings, now: int) -> Change:
    if not command.note.strip():
        raise InvalidInputError("note is empty; a comment needs one")
    return case, EventKind.COMMENTED


def escalate(case: Case, command: Command, settings: ReviewSettings, now: int) -> Change:
    _require_free_or_own(case, command, now)
    due_time = min(case.due_time, settings.due_time(now, Priority.ESCALATED))
    escalated = case._replace(priority=Priority.ESCALATED, due_time=due_time, lease=None)
    return escalated, EventKind.CASE_ESCALATED


def resolve(case: Case, command: Command, settings: ReviewSettings, now: int) -> Change:
    if command.verdict is None:
        raise InvalidInputError("verdict is unspecified; give licit, illicit or inconclusive")
    if command.verdict is Verdict.CLEARED:
        raise InvalidInputError("only the service clears; give licit, illicit or inconclusive")
    _require_free_or_own(case, command, now)
    if not command.revision and case.revision > 1:
        raise ConflictError(
            f"case {case.id} has changed since it opened; look at it, and send its revision"
        )
    case = case._replace(lease=None)
    resolution = Resolution(command.verdict, command.actor, command.note)
    if settings.four_eyes:
        proposed = case._replace(state=CaseState.AWAITING_APPROVAL, resolution=resolution)
        return proposed, EventKind.VERDICT_PROPOSED
    return _close(case, resolution, now)


def clear(case: Case, command: Command, _: ReviewSettings, now: int) -> Change:
    """The service's own, and no front offers it."""
    return _close(case, Resolution(Verdict.CLEARED, "", command.note), now)


def enqueue(case: Case, command: Command, _: ReviewSettings, now: int) -> Change:
    """Hands a waiting case to the analysts."""
    return case._replace(state=CaseState.OPEN), EventKind.CASE_QUEUED


def approve(case: Case, command: Command, _: ReviewSettings, now: int) -> Change:
    if case.state is not CaseState.AWAITING_APPROVAL or case.resolution is None:
        raise ConflictError(f"case {case.id} awaits no approval: {_standing(case)}")
    if case.resolution.reviewer == command.actor:
        raise ConflictError(f"case {case.id} has your own verdict; another person must approve it")
    if command.verdict not in (None, case.resolution.verdict):
        raise ConflictError(f"case {case.id} has another verdict now: {_standing(case)}")
    return _close(case, case.resolution._replace(approver=command.actor), now)


def reopen(case: Case, command: Command, settings: ReviewSettings, now: int) -> Change:
    """Under four-eyes a final verdict stands until two people have asked for this."""
    if case.state is CaseState.OPEN:
        raise ConflictError(f"case {case.id} is already open")
    if case.state is CaseState.RESOLVED:
        guarded = settings.four_eyes and bool(case.resolution and case.resolution.reviewer)
        if guarded and not case.reopener:
            if not command.note.strip():
                raise InvalidInputError("note is empty; say why this verdict should be reopened")
            return case._replace(reopener=command.actor), EventKind.REOPENING_PROPOSED
        if guarded and case.reopener == command.actor:
            raise ConflictError(f"you asked to reopen case {case.id}; another person must agree")
        case = case._replace(due_time=settings.due_time(now, case.priority))
    reopened = case._replace(state=CaseState.OPEN, resolution=None, reopener="")
    return reopened, EventKind.CASE_REOPENED


def reopen_for_the_service(
    case: Case, command: Command, settings: ReviewSettings, now: int
) -> Change:
    """A new finding needs no second person."""
    return reopen(case, command, dataclasses.replace(settings, four_eyes=False), now)


def uphold(case: Case, command: Command, _: ReviewSettings, now: int) -> Change:
    if not case.reopener:
        raise ConflictError(f"nobody has asked to reopen case {case.id}")
    return case._replace(reopener=""), EventKind.VERDICT_UPHELD


def moved_on(case: Case, unseen: Sequence[Event]) -> ConflictError:
    """The refusal of a change whose author saw another revision."""

    def told(event: Event) -> str:
        verdict = f" as {event.verdict.lower()}" if event.verdict else ""
        actor = f" by {quoted(event.actor)}" if event.actor else ""
        return f"{event.kind.replace('_', ' ').lower()}{verdict}{actor}"

    what = ", then ".join(map(told, unseen)) or f"it is at revision {case.revision}"
    return ConflictError(f"case {case.id} has changed since you saw it: {what}; look at it again")


def lease_length(command: Command) -> int:
    seconds = USUAL_LEASE_SECONDS if command.lease_seconds is None else command.lease_seconds
    if not 0 < seconds <= _LONGEST_LEASE_SECONDS:
        raise InvalidInputError("a lease must last more than 0 seconds and at most 24 hours")
    return round(seconds * SECOND)


def _close(case: Case, resolution: Resolution, now: int) -> Change:
    final = resolution._replace(resolve_time=now)
    return case._replace(state=CaseState.RESOLVED, resolution=final), EventKind.CASE_RESOLVED


def _require_open(case: Case, context: str = "") -> None:
    if case.state is not CaseState.OPEN:
        raise ConflictError(f"{context}case {case.id} is not open: {_standing(case)}")


def _refuse_if_held_by_another(case: Case, command: Command, now: int, context: str = "") -> None:
    lease = case.lease_at(now)
    if lease and lease.holder != command.actor:
        raise ConflictError(
            f"{context}case {case.id} is held by {quoted(lease.holder)} "
            f"until {_clock(lease.expire_time)}"
        )


def _require_free_or_own(case: Case, command: Command, now: int) -> None:
    lease = case.lease
    lost = bool(command.lease_id) and (lease is None or lease.id != command.lease_id)
    context = "your lease is lost, and " if lost else ""
    _require_open(case, context)
    _refuse_if_held_by_another(case, command, now, context)
    if lost:
        raise ConflictError(
            f"your lease on case {case.id} is lost: it was released or replaced; claim it again"
        )
    if lease and lease.expire_time <= now and (command.lease_id or lease.holder == command.actor):
        raise ConflictError(
            f"your lease on case {case.id} expired at {_clock(lease.expire_time)}; claim it again"
        )


def _require_lease(case: Case, command: Command, now: int) -> Lease:
    _require_free_or_own(case, command, now)
    if lease := case.lease_at(now):
        return lease
    raise ConflictError(f"you hold no lease on case {case.id}; claim it first")


def _standing(case: Case) -> str:
    if case.state is CaseState.WAITING:
        return "it waits to be decided again; reopen it to take it now"
    if case.resolution is None:
        return "it has no verdict"
    if case.resolution.verdict is Verdict.CLEARED:
        return "the service cleared it"
    verb = "resolved it as" if case.state is CaseState.RESOLVED else "proposed"
    return f"{quoted(case.resolution.reviewer)} {verb} {case.resolution.verdict.lower()}"


def _clock(moment: int) -> str:
    return f"{datetime.fromtimestamp(moment // SECOND, UTC):%Y-%m-%d %H:%M:%S} UTC"
