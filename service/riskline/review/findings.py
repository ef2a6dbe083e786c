"""What a change means for decisions that were made before it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from riskline.domain import addresses
from riskline.domain.batches import ROUTES
from riskline.domain.cases import Case, CaseState, Verdict
from riskline.domain.decisions import FROM_LISTS, Cause, Decision, Route, Stored
from riskline.domain.policy import TRACED_KINDS, Listing, ListKind
from riskline.review.again import Redecider
from riskline.routing.rulings import party_keys
from riskline.store.backends.database import Connection
from riskline.store.cases import queue, recheck_cases
from riskline.store.ledger import policies
from riskline.store.log import decisions, events


class Worse(NamedTuple):
    # As it would be decided now.
    decision: Decision
    why: str
    # The key of the listed address behind it, if there is one.
    origin: str
    # The lists' version at which a party was put on a deny list since it was decided, or 0.
    denied_since: int


class Findings(NamedTuple):
    worse: list[Worse]
    # The cases that only a listing opened, which is gone.
    groundless: list[Case]


def of_decisions(connection: Connection, redecider: Redecider, found: list[Stored]) -> Findings:
    then = decisions.with_late_cases(connection, found)
    pairs = list(zip((s.decision for s in then), redecider.today(connection, then), strict=True))
    listed = policies.listings(connection, {key for _, now in pairs for key in party_keys(now)})
    cases = {c.id: c for c in queue.among(connection, {d.case_id for d, _ in pairs if d.case_id})}
    worse, cleared = [], {}
    for before, now in pairs:
        case = cases.get(before.case_id or "")
        by_the_service = case and case.resolution and case.resolution.verdict is Verdict.CLEARED
        if by_the_service and before.only_waits:
            # The decision that was made after it stands for it.
            continue
        was = Route.CLEAR if by_the_service else before.score.route
        denied_since, denied = _newly_denied(before, listed)
        if denied or ROUTES.index(now.score.route) > ROUTES.index(was):
            origin = denied or _origin(now, listed)
            worse.append(Worse(now, _why(was, before, now), origin, denied_since))
        elif case and case.state is CaseState.OPEN and now.score.route is Route.CLEAR:
            cleared[case.id] = case
    groundless = [case for case in cleared.values() if _is_groundless(connection, redecider, case)]
    return Findings(worse, groundless)


def _newly_denied(before: Decision, listed: Mapping[str, Sequence[Listing]]) -> tuple[int, str]:
    """The lists' version at which a party last joined a deny list since, and its key."""
    joined = (
        (own.since, key)
        for key in party_keys(before)
        for own in listed.get(key, ())
        if own.kind is ListKind.DENY and own.since > before.versions.lists
    )
    return max(joined, default=(0, ""))


def _origin(decision: Decision, listed: Mapping[str, Sequence[Listing]]) -> str:
    for key in party_keys(decision):
        if key in listed and listed[key][0].kind is ListKind.DENY:
            return key
    return next(iter(_sources(decision)), "")


def _sources(decision: Decision) -> list[str]:
    """The keys that its exposure's paths start at, the weightiest first."""
    if decision.screening is None:
        return []
    exposure = decision.screening.exposure
    paths = (exposure.path, *(own.path for own in exposure.categories))
    return [addresses.key(path[0].sender) for path in paths if path]


def _is_groundless(connection: Connection, redecider: Redecider, case: Case) -> bool:
    """Nobody has touched it, a listing that is gone opened it, and nothing else holds it."""
    if any(event.actor for event in events.of_case(connection, case.id, None)):
        return False
    opening, origin = case.decision, recheck_cases.origin_of(connection, case.id)
    if origin is None and not (
        FROM_LISTS.intersection(opening.score.causes)
        or (Cause.RULE in opening.score.causes and _sources(opening))
    ):
        return False
    own = list(decisions.load(connection, queue.decision_ids(connection, case.id)).values())
    today = redecider.today(connection, own)
    if any(
        now.score.route is not Route.CLEAR or (now.grounds and now.grounds.alerts) for now in today
    ):
        return False
    if today[0].versions.lists == opening.versions.lists:
        return False
    if origins := [origin] if origin else _sources(opening)[:1]:
        listings = policies.listings(connection, origins).get(origins[0], ())
        return not any(listing.kind in TRACED_KINDS for listing in listings)
    # With no path to go by, it is groundless only once no exposure is left at all.
    denied = Cause.DENIED in opening.score.causes
    exposures = (now.screening.exposure for now in today if now.screening)
    return denied or not any(own.share or own.address_share or own.paid for own in exposures)


def _why(was: Route, before: Decision, now: Decision) -> str:
    return f"It was {was}, and would now be {now.score.route}: {_cause(before, now)}."


def _cause(before: Decision, now: Decision) -> str:
    causes, grounds, screening = now.score.causes, now.grounds, now.screening
    new_policy = now.versions.policy != before.versions.policy
    under = f", under version {now.versions.policy} of the policy" * new_policy
    if grounds and Cause.DENIED in causes:
        return f"a party is on the list {grounds.list_name}"
    if grounds and Cause.RULE in causes:
        return f"rule {grounds.rule} matches{under}"
    if screening and Cause.EXPOSURE in causes:
        return f"its exposure is {screening.exposure.share:.1%}{under}"
    if screening and Cause.ADDRESS_EXPOSURE in causes:
        return f"its address's exposure is {screening.exposure.address_share:.1%}{under}"
    if screening and Cause.PAID_LISTED in causes:
        paid = " and ".join(own.category for own in screening.exposure.paid)
        return f"its address has paid {paid}{under}"
    if Cause.WITHDRAWN in causes:
        return "its transfer has left the chain"
    if before.grounds and before.grounds.rule:
        return f"rule {before.grounds.rule} no longer decides it{under}"
    if before.grounds and before.grounds.list_name:
        return f"the list {before.grounds.list_name} no longer spares it"
    return f"it is held as {' and '.join(cause.lower().replace('_', ' ') for cause in causes)}"
