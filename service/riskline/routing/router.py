"""Gives rows their routes: a denied party, then rules, an allowed party, exposure, the model."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from riskline.domain.addresses import folded
from riskline.domain.batches import CAUSE_CODE, ROUTE_CODE, ROUTE_SHIFT, Details
from riskline.domain.decisions import Cause, Grounds, Route, Versions
from riskline.domain.policy import Listing, ListKind
from riskline.routing.facts import Facts
from riskline.routing.policy import Policy, Rule, parse
from riskline.store.backends.database import Connection
from riskline.store.ledger import policies

_DENIED = ROUTE_CODE[Route.FLAG] | CAUSE_CODE[Cause.DENIED]
_EXPOSED = CAUSE_CODE[Cause.EXPOSURE]


class Routes(NamedTuple):
    codes: list[int]
    # For the rows where anything but the model had a say.
    grounds: dict[int, Grounds]


class Policies:
    """A version never changes, so the last one that was asked for is kept."""

    def __init__(self) -> None:
        self._last = 0, Policy()

    def at(self, connection: Connection, version: int) -> Policy:
        if (last := self._last)[0] != version:
            self._last = last = version, parse(policies.text_of(connection, version))
        return last[1]


def listed_rows(
    connection: Connection,
    versions: Versions,
    transaction_ids: list[str],
    subject_ids: list[str],
    details: Mapping[int, Details],
) -> dict[int, Listing]:
    """The deny or allow list that bears on each row.

    Any party can be denied. Only the one being judged can be allowed: every deposit has the
    exchange's own wallet as its other party.
    """
    if not versions.lists:
        return {}
    screenings = {row: own.screening for row, own in details.items() if own.screening}
    own = {row: [screening.address] for row, screening in screenings.items()}
    others = {r: [t.sender, t.payee, t.hash] for r, s in screenings.items() if (t := s.transfer)}
    names = {*transaction_ids, *subject_ids}.union(*own.values(), *others.values()) - {""}
    if not (found := policies.listings(connection, list(map(folded, names)))):
        return {}
    listed = {}
    for row, ids in enumerate(zip(transaction_ids, subject_ids, strict=True)):
        judged = [found[key][0] for key in (*map(folded, ids), *own.get(row, ())) if key in found]
        beside = [found[key][0] for key in others.get(row, ()) if key in found]
        bearing = [listing for listing in judged + beside if listing.kind is ListKind.DENY]
        if bearing := bearing or [listing for listing in judged if listing.kind is ListKind.ALLOW]:
            listed[row] = bearing[0]
    return listed


def route(policy: Policy, facts: Facts, listed: Mapping[int, Listing]) -> Routes:
    codes, grounds = facts.model_codes.tolist(), {}
    ruled = _first_rules(policy, facts)
    pressing = [r for r, own in facts.details.items() if own.screening or own.request_review]
    for row in {*listed, *ruled, *pressing}:
        model_code, details = codes[row], facts.details.get(row)
        list_name, kind, _ = listed.get(row, ("", None, ""))
        rule = None if kind is ListKind.DENY else ruled.get(row)
        if kind is ListKind.DENY:
            code = _DENIED
        elif rule:
            code = ROUTE_CODE[rule.route] and ROUTE_CODE[rule.route] | CAUSE_CODE[Cause.RULE]
        elif kind is ListKind.ALLOW:
            code = ROUTE_CODE[Route.CLEAR]
        elif details and details.screening:
            code = _with_exposure(policy, model_code, details.screening.exposure.share)
        else:
            code = model_code
        if details and details.request_review:
            code = (code or ROUTE_CODE[Route.REVIEW]) | CAUSE_CODE[Cause.REQUESTED]
        if rule or kind or code != model_code:
            codes[row] = code
            grounds[row] = Grounds(model_code, rule.name if rule else "", list_name, kind)
    return Routes(codes, grounds)


def _first_rules(policy: Policy, facts: Facts) -> dict[int, Rule]:
    ruled: dict[int, Rule] = {}
    for rule in reversed(policy.rules):
        matches = None
        for condition in rule.conditions:
            if (met := facts.meet(condition)) is None:
                break
            matches = met if matches is None else matches & met
            if not np.count_nonzero(matches):
                break
        else:
            assert matches is not None
            ruled |= dict.fromkeys(matches.nonzero()[0].tolist(), rule)
    return ruled


def _with_exposure(policy: Policy, model_code: int, share: float) -> int:
    """Exposure never lowers the model's route."""
    if share < policy.review_exposure:
        return model_code
    own = ROUTE_CODE[Route.FLAG if share >= policy.flag_exposure else Route.REVIEW]
    if own >> ROUTE_SHIFT == model_code >> ROUTE_SHIFT:
        return model_code | _EXPOSED
    return max(model_code, own | _EXPOSED)
