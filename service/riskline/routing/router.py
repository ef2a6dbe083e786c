"""Gives rows their routes: a denied party, then rules, an allowed party and the model.

Exposure raises what those give, unless the rule overrides it.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from riskline.domain import addresses
from riskline.domain.batches import (
    CAUSE_CODE,
    NO_DETAILS,
    ROUTE_CODE,
    ROUTE_SHIFT,
    Details,
    concerns_of,
)
from riskline.domain.decisions import (
    EARLIER_VERDICT,
    OPEN_CASE,
    PAID_IN,
    Cause,
    Concerns,
    Grounds,
    Route,
    Screening,
    Versions,
)
from riskline.domain.policy import Listing, ListKind
from riskline.routing.facts import Facts
from riskline.routing.policy import parse
from riskline.routing.rules import Policy, Rule
from riskline.store.backends.database import Connection
from riskline.store.ledger import policies

_REVIEW = ROUTE_CODE[Route.REVIEW]
_WAITING = _REVIEW | CAUSE_CODE[Cause.WAITING]
_DENIED = ROUTE_CODE[Route.FLAG] | CAUSE_CODE[Cause.DENIED]
_SPARED = (ListKind.ALLOW, ListKind.OWN)
_EARLIER_VERDICT = Rule(EARLIER_VERDICT, Route.FLAG, ())
_OPEN_CASE = Rule(OPEN_CASE, Route.REVIEW, ())
_PAID_IN = Rule(PAID_IN, Route.REVIEW, ())
# One of these in place of another is no news to the analyst who released a transfer.
_MODELS_DOUBTS = sum(
    CAUSE_CODE[cause]
    for cause in (
        Cause.HIGH_MUTUAL_INFORMATION,
        Cause.OUT_OF_RANGE,
        Cause.BORDERLINE_PROBABILITY,
        Cause.THIN_HISTORY,
    )
)
_NOTABLE_RISE = 0.05


class Routes(NamedTuple):
    codes: list[int]
    # For the rows where anything but the model had a say.
    grounds: dict[int, Grounds]


class Named(Protocol):
    """What lists are matched against."""

    transaction_ids: list[str]
    subject_ids: list[str]
    details: dict[int, Details]


class InForce(NamedTuple):
    versions: Versions
    policy: Policy
    # The deny, own or allow list that bears on each row.
    listed: dict[int, Listing]


class Router:
    """A policy's version never changes, so the last one that was asked for is kept."""

    def __init__(self) -> None:
        self._last = 0, Policy()

    def policy_at(self, connection: Connection, version: int) -> Policy:
        if (last := self._last)[0] != version:
            self._last = last = version, parse(policies.text_of(connection, version))
        return last[1]

    def in_force(self, connection: Connection, rows: Named, versions: Versions) -> InForce:
        listed = listed_rows(connection, rows) if versions.lists else {}
        return InForce(versions, self.policy_at(connection, versions.policy), listed)


def listed_rows(connection: Connection, rows: Named) -> dict[int, Listing]:
    """Any party can be denied. Only the one being judged can be allowed: every deposit has the
    exchange's own wallet as its other party."""
    screenings = {row: own.screening for row, own in rows.details.items() if own.screening}
    others = {r: (t.sender, t.payee, t.hash) for r, s in screenings.items() if (t := s.transfer)}
    names = {*rows.transaction_ids, *rows.subject_ids, *(s.address for s in screenings.values())}
    keys = {name: addresses.key(name) for name in names.union(*others.values()) - {""}}
    if not (by_key := policies.listings(connection, keys.values())):
        return {}
    found = {name: by_key[key][0] for name, key in keys.items() if key in by_key}
    listed = {}
    for row, ids in enumerate(zip(rows.transaction_ids, rows.subject_ids, strict=True)):
        own = (*ids, screenings[row].address) if row in screenings else ids
        judged = [found[name] for name in own if name in found]
        beside = [found[name] for name in others.get(row, ()) if name in found]
        bearing = [listing for listing in judged + beside if listing.kind is ListKind.DENY]
        if bearing := bearing or [listing for listing in judged if listing.kind in _SPARED]:
            listed[row] = bearing[0]
    return listed


class _Ruled(NamedTuple):
    """By row."""

    # The first rule that matches, and the gravest before it that may, as its value is unknown.
    sure: dict[int, Rule]
    doubted: dict[int, Rule]
    alerts: dict[int, tuple[str, ...]]


def route(policy: Policy, facts: Facts, listed: Mapping[int, Listing]) -> Routes:
    codes, grounds = facts.model_codes.tolist(), {}
    ruled = _apply_rules(policy, facts)
    pressing = [r for r, own in facts.details.items() if own.screening or own.request_review]
    for row in {*listed, *pressing}.union(*ruled):
        details, listing = facts.details.get(row, NO_DETAILS), listed.get(row)
        own = ruled.sure.get(row), ruled.doubted.get(row)
        code, rule, overruled = _route_row(policy, codes[row], listing, own, details.screening)
        if details.request_review:
            code = (code or _REVIEW) | CAUSE_CODE[Cause.REQUESTED]
        if details.screening:
            code = _unless_unsettled(code, details.screening)
        screening = details.screening
        if not code and screening and screening.under_review:
            code, rule = _code_of(_OPEN_CASE), _OPEN_CASE
        if not code and screening and screening.paid_in:
            code, rule = _code_of(_PAID_IN), _PAID_IN
        if (
            rule
            or listing
            or code != codes[row]
            or row in ruled.alerts
            or (screening and screening.ruling)
        ):
            found = Grounds(
                model_code=codes[row],
                rule=rule.name if rule else "",
                list_name=listing.list if listing else "",
                list_kind=listing.kind if listing else None,
                alerts=ruled.alerts.get(row, ()),
                list_overruled=overruled,
            )
            codes[row], grounds[row] = _under_its_verdict(code, found, screening)
    return Routes(codes, grounds)


def _under_its_verdict(
    code: int, found: Grounds, screening: Screening | None
) -> tuple[int, Grounds]:
    """A release stands unless something is worse. Any other verdict stands whatever is new."""
    if screening is None or (ruling := screening.ruling) is None:
        return code, found
    governed = found._replace(governed_by=ruling.case_id, alerts=())
    if not ruling.released and _rank(code) == _rank(_DENIED):
        return code, governed
    if not ruling.released:
        return _code_of(_EARLIER_VERDICT), governed._replace(rule=EARLIER_VERDICT)
    if not code:
        return code, governed
    now = concerns_of(code, found, screening)
    if not screening.withdrawn and any(_covers(seen, now) for seen in ruling.seen):
        return ROUTE_CODE[Route.CLEAR], governed._replace(rule=EARLIER_VERDICT)
    return code, found


def _covers(seen: Concerns, now: Concerns) -> bool:
    new_causes = now.code & ~seen.code & ~_MODELS_DOUBTS & (1 << ROUTE_SHIFT) - 1
    return (
        _rank(now.code) <= _rank(seen.code)
        and not new_causes
        and now.rule in ("", seen.rule)
        and now.denying_list in ("", seen.denying_list)
        and now.money == seen.money
        and all(_is_no_news(share, seen.shares.get(name)) for name, share in now.shares.items())
    )


def _is_no_news(share: float, seen: float | None) -> bool:
    return not share if seen is None else share <= seen + _NOTABLE_RISE


def _route_row(
    policy: Policy,
    model_code: int,
    listing: Listing | None,
    rules: tuple[Rule | None, Rule | None],
    screening: Screening | None,
) -> tuple[int, Rule | None, bool]:
    """Its code, the rule that gave it, and whether exposure went over a list or a rule."""
    if listing and listing.kind is ListKind.DENY:
        return _DENIED, None, False
    if screening and screening.ruled_illicit:
        return _code_of(_EARLIER_VERDICT), _EARLIER_VERDICT, False
    if screening and screening.lacks_history:
        return _WAITING, None, False
    rule, doubted = rules
    code = _code_of(rule) if rule else ROUTE_CODE[Route.CLEAR] if listing else model_code
    exposed = _by_exposure(policy, screening) if screening else 0
    # Before there were chains, every rule and allow list went before exposure.
    as_released = screening and not screening.chain and (rule or listing)
    if as_released or (rule and rule.overrides_exposure):
        exposed = 0
    if doubted and _rank(_code_of(doubted)) > _rank(code):
        rule, code = doubted, _code_of(doubted)
    if _rank(exposed) > _rank(code):
        return exposed, None, bool(listing)
    return code | exposed if _rank(exposed) == _rank(code) else code, rule, False


def _apply_rules(policy: Policy, facts: Facts) -> _Ruled:
    ruled = _Ruled({}, {}, {})
    for rule in policy.rules:
        surely, possibly = facts.matching(rule.conditions)
        for row in possibly:
            if rule.route is None:
                ruled.alerts[row] = (*ruled.alerts.get(row, ()), rule.name)
            elif row in ruled.sure:
                continue
            elif row in surely:
                ruled.sure[row] = rule
            elif row not in ruled.doubted or _code_of(rule) > _code_of(ruled.doubted[row]):
                ruled.doubted[row] = rule
    return ruled


def _code_of(rule: Rule) -> int:
    own = ROUTE_CODE[rule.route or Route.CLEAR]
    return own and own | CAUSE_CODE[Cause.RULE]


def _rank(code: int) -> int:
    return code >> ROUTE_SHIFT


def _by_exposure(policy: Policy, screening: Screening) -> int:
    exposure = screening.exposure
    if exposure.share >= policy.flag_exposure:
        return ROUTE_CODE[Route.FLAG] | CAUSE_CODE[Cause.EXPOSURE]
    causes = 0
    if exposure.share >= policy.review_exposure:
        causes |= CAUSE_CODE[Cause.EXPOSURE]
    if exposure.address_share >= policy.flag_exposure:
        causes |= CAUSE_CODE[Cause.ADDRESS_EXPOSURE]
    if any(paid.category in policy.review_payments_to for paid in exposure.paid):
        causes |= CAUSE_CODE[Cause.PAID_LISTED]
    if screening.looks_like:
        causes |= CAUSE_CODE[Cause.LOOK_ALIKE]
    return causes and _REVIEW | causes


def _unless_unsettled(code: int, screening: Screening) -> int:
    """Nothing clears a transfer that left the chain, or one whose exposure may be stale."""
    if screening.withdrawn:
        return (code or _REVIEW) | CAUSE_CODE[Cause.WITHDRAWN]
    if screening.is_stale and not code:
        return _WAITING
    return code
