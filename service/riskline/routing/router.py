"""Gives rows their routes: a denied party, then rules, an allowed party, exposure, the model."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from riskline.domain import addresses
from riskline.domain.arrays import Bools
from riskline.domain.batches import CAUSE_CODE, NO_DETAILS, ROUTE_CODE, ROUTE_SHIFT, Details
from riskline.domain.decisions import Cause, Grounds, Route, Screening, Versions
from riskline.domain.policy import Listing, ListKind
from riskline.routing.facts import Facts
from riskline.routing.policy import Policy, Rule, parse
from riskline.store.backends.database import Connection
from riskline.store.ledger import policies

_REVIEW = ROUTE_CODE[Route.REVIEW]
_DENIED = ROUTE_CODE[Route.FLAG] | CAUSE_CODE[Cause.DENIED]
_EXPOSED = CAUSE_CODE[Cause.EXPOSURE]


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
    # The deny or allow list that bears on each row.
    listed: dict[int, Listing]


class Router:
    """A policy's version never changes, so the last one that was asked for is kept."""

    def __init__(self) -> None:
        self._last = 0, Policy()

    def policy_at(self, connection: Connection, version: int) -> Policy:
        if (last := self._last)[0] != version:
            self._last = last = version, parse(policies.text_of(connection, version))
        return last[1]

    def in_force(self, connection: Connection, rows: Named) -> InForce:
        versions = policies.versions(connection)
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
        if bearing := bearing or [listing for listing in judged if listing.kind is ListKind.ALLOW]:
            listed[row] = bearing[0]
    return listed


def route(policy: Policy, facts: Facts, listed: Mapping[int, Listing]) -> Routes:
    codes, grounds = facts.model_codes.tolist(), {}
    ruled, doubted = _first_rules(policy, facts)
    pressing = [r for r, own in facts.details.items() if own.screening or own.request_review]
    for row in {*listed, *ruled, *doubted, *pressing}:
        model_code, details = codes[row], facts.details.get(row, NO_DETAILS)
        list_name, kind, _ = listed.get(row, ("", None, ""))
        rule = None if kind is ListKind.DENY else ruled.get(row)
        if kind is ListKind.DENY:
            code = _DENIED
        elif rule:
            code = _code_of(rule)
        elif kind is ListKind.ALLOW:
            code = ROUTE_CODE[Route.CLEAR]
        elif details.screening:
            code = _with_exposure(policy, model_code, details.screening.exposure.share)
        else:
            code = model_code
        if row in doubted and _code_of(doubted[row]) >> ROUTE_SHIFT > code >> ROUTE_SHIFT:
            rule = doubted[row]
            code = _code_of(rule)
        if details.request_review:
            code = (code or _REVIEW) | CAUSE_CODE[Cause.REQUESTED]
        if details.screening:
            code = _unless_unsettled(code, details.screening)
        if rule or kind or code != model_code:
            codes[row] = code
            grounds[row] = Grounds(model_code, rule.name if rule else "", list_name, kind)
    return Routes(codes, grounds)


def _first_rules(policy: Policy, facts: Facts) -> tuple[dict[int, Rule], dict[int, Rule]]:
    """By row, the first rule that matches, and the gravest before it that may.

    A rule may match where an amount or a value is unknown. That can hold a row, and never clear it.
    """
    ruled: dict[int, Rule] = {}
    doubted: dict[int, Rule] = {}
    for rule in policy.rules:
        surely, possibly = _matching_rows(rule, facts)
        for row in possibly:
            if row in ruled:
                continue
            if row in surely:
                ruled[row] = rule
            elif row not in doubted or _code_of(rule) > _code_of(doubted[row]):
                doubted[row] = rule
    return ruled, doubted


def _matching_rows(rule: Rule, facts: Facts) -> tuple[set[int], list[int]]:
    """Those that surely match, and all that may."""
    possibly: Bools | None = None
    unknown: set[int] = set()
    for condition in rule.conditions:
        if (met := facts.meet(condition)) is None:
            return set(), []
        possibly = met if possibly is None else possibly & met
        if not np.count_nonzero(possibly):
            return set(), []
        unknown.update(facts.unknown(condition))
    assert possibly is not None
    rows = possibly.nonzero()[0].tolist()
    return set(rows) - unknown, rows


def _code_of(rule: Rule) -> int:
    return ROUTE_CODE[rule.route] and ROUTE_CODE[rule.route] | CAUSE_CODE[Cause.RULE]


def _with_exposure(policy: Policy, model_code: int, share: float) -> int:
    """Exposure never lowers the model's route."""
    if share < policy.review_exposure:
        return model_code
    own = ROUTE_CODE[Route.FLAG if share >= policy.flag_exposure else Route.REVIEW]
    if own >> ROUTE_SHIFT == model_code >> ROUTE_SHIFT:
        return model_code | _EXPOSED
    return max(model_code, own | _EXPOSED)


def _unless_unsettled(code: int, screening: Screening) -> int:
    """Nothing clears a transfer that left the chain, or one whose exposure may be stale."""
    if screening.withdrawn:
        return (code or _REVIEW) | CAUSE_CODE[Cause.WITHDRAWN]
    if screening.is_stale and not code:
        return _REVIEW | CAUSE_CODE[Cause.WAITING]
    return code
