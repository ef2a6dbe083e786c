"""A policy, and its rules as tests on columns."""

from collections.abc import Callable, Collection
from decimal import Decimal
from itertools import combinations
from typing import Any, NamedTuple

from riskline.domain.decisions import Route
from riskline.domain.policy import SANCTIONS

MOST_IN_A_WINDOW = 10_000
LONGEST_WINDOW_HOURS = 31 * 24

# Columns that are named by a group, a dot and a name.
ATTRIBUTES, FEATURES = "attributes", "features"
EXPOSURE_SHARE, EXPOSURE_USD, PAID_USD = "exposure_share", "exposure_usd", "paid_usd"
BY_CATEGORY = (EXPOSURE_SHARE, EXPOSURE_USD, PAID_USD)
COUNT, SUM_USD = "count", "sum_usd"


class Comparison(NamedTuple):
    """A comparison of a column with a number."""

    column: str
    holds: Callable[[Any, Any], Any]
    limit: Decimal


class Among(NamedTuple):
    column: str
    values: frozenset[object]
    negated: bool = False


Condition = Comparison | Among


class Window(NamedTuple):
    """It counts the transfers that meet its conditions, up to and including the one at hand."""

    # A digest of the rest, so that an unchanged window keeps its counts in the next policy.
    name: str
    # In microseconds.
    length: int
    by: str
    conditions: tuple[Condition, ...]


class Rule(NamedTuple):
    name: str
    # None for an alert, which opens a low-priority case and leaves the route as it is.
    route: Route | None
    # With those on its window's tally.
    conditions: tuple[Condition, ...]
    window: Window | None = None
    overrides_exposure: bool = False


class Policy(NamedTuple):
    flag_exposure: float = 0.5
    review_exposure: float = 0.1
    # An address that has paid one of these categories is reviewed.
    review_payments_to: frozenset[str] = frozenset([SANCTIONS])
    rules: tuple[Rule, ...] = ()

    @property
    def windows(self) -> list[Window]:
        return list({rule.window.name: rule.window for rule in self.rules if rule.window}.values())

    @property
    def features(self) -> set[str]:
        """Those that its rules name."""
        return self._names_under([FEATURES])

    @property
    def categories(self) -> set[str]:
        """Those that its rules name."""
        return self._names_under(BY_CATEGORY)

    def _names_under(self, groups: Collection[str]) -> set[str]:
        columns = (own.column.partition(".") for rule in self.rules for own in rule.conditions)
        return {name for group, _, name in columns if group in groups and name}


def only_tightens(old: Policy, new: Policy) -> bool:
    """Whether the new one surely clears nothing that the old one holds, and drops no alert."""
    remaining = iter(new.rules)
    kept_in_order = all(rule in remaining for rule in old.rules)
    added = [rule for rule in new.rules if rule not in old.rules]
    # The first rule that matches decides, so a new review can hide a later flag.
    hides_a_flag = any(
        first in added and first.route is Route.REVIEW and later.route is Route.FLAG
        for first, later in combinations(new.rules, 2)
    )
    return (
        kept_in_order
        and not hides_a_flag
        and not any(rule.route is Route.CLEAR or rule.overrides_exposure for rule in added)
        and new.flag_exposure <= old.flag_exposure
        and new.review_exposure <= old.review_exposure
        and new.review_payments_to >= old.review_payments_to
    )
