"""Reads a policy's TOML. docs/policy.md gives the format."""

import difflib
import hashlib
import operator
import tomllib
import unicodedata
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from riskline.domain import addresses, assets, chains, limits
from riskline.domain.addresses import folded
from riskline.domain.cases import HOUR
from riskline.domain.coverage import History
from riskline.domain.decisions import Route
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.policy import read_category
from riskline.domain.transfers import Direction, Kind
from riskline.routing.rules import (
    ATTRIBUTES,
    BY_CATEGORY,
    COUNT,
    EXPOSURE_SHARE,
    EXPOSURE_USD,
    FEATURES,
    LONGEST_WINDOW_HOURS,
    MOST_IN_A_WINDOW,
    SUM_USD,
    Among,
    Comparison,
    Condition,
    Policy,
    Rule,
    Window,
)

POLICY_BYTES = 256 * 1024
_MOST_RULES = 500

_ALERT = "ALERT"
_NUMBERS = (
    "amount",
    "value_usd",
    "exposure",
    "address_exposure",
    "history_length",
    "traced_share",
    "hub_share",
    "illicit_probability",
    "mutual_information",
    "mutual_information_percentile",
)
_SHARES = (
    "exposure",
    "address_exposure",
    EXPOSURE_SHARE,
    "illicit_probability",
    "traced_share",
    "hub_share",
)
_ADDRESSES = ("asset", "sender", "recipient", "address")
_IDS = ("transaction_id", "subject_id")
_TEXTS = (*_IDS, *_ADDRESSES, "model", "chain")
_CHOICES: dict[str, Collection[str]] = {
    "kind": list(Kind),
    "direction": list(Direction),
    "model_route": list(Route),
    "coverage": [history for history in History if history is not History.MISSING],
}
_FLAGS = "failed", "advisory"
_FIELDS = (*_NUMBERS, *_TEXTS, *_CHOICES, *_FLAGS, ATTRIBUTES, FEATURES, *BY_CATEGORY)
_COMPARISONS = {
    "at_least": operator.ge,
    "at_most": operator.le,
    "above": operator.gt,
    "below": operator.lt,
}
_NAME_CHARACTERS = 63


def parse(text: str, feature_names: Collection[str] | None = None) -> Policy:
    """A new policy comes with `feature_names`, and a rule on any other feature is refused.

    A stored one comes without, and is spared the checks that came after it.
    """
    limits.check_text("the policy", text, POLICY_BYTES)
    try:
        document = tomllib.loads(text.removeprefix("\ufeff"), parse_float=Decimal)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"the policy is not valid TOML: {error}") from error
    _check_table(document, "", ("exposure", "rule"))
    exposure = _check_table(
        document.get("exposure", {}), "exposure", ("flag", "review", "review_payments_to")
    )
    flag = _share(exposure, "flag", Policy().flag_exposure)
    review = _share(exposure, "review", min(Policy().review_exposure, flag))
    if review > flag:
        raise _at("exposure.review", "is above exposure.flag; lower it")

    tables, rules = document.get("rule", []), dict[str, Rule]()
    if not isinstance(tables, list):
        raise _at("rule", "must be written [[rule]], once for each rule")
    if len(tables) > _MOST_RULES:
        raise _at("rule", f"comes {len(tables):,} times; the limit is {_MOST_RULES}")
    for number, table in enumerate(tables, 1):
        rule = _rule(table, f"rule {number}", feature_names)
        if rules.setdefault(rule.name.lower(), rule) is not rule:
            raise _at(f"rule {number}", f"repeats the name {quoted(rule.name)}; give each its own")
    return Policy(flag, review, _reviewed_payments(exposure), tuple(rules.values()))


def _reviewed_payments(exposure: Mapping[str, Any]) -> frozenset[str]:
    given, place = exposure.get("review_payments_to"), "exposure.review_payments_to"
    if given is None:
        return Policy().review_payments_to
    if not isinstance(given, list) or not all(isinstance(name, str) for name in given):
        raise _at(place, 'must be a list of categories, such as ["sanctions"]')
    return frozenset(_category(name, place) for name in given)


def _category(name: str, place: str) -> str:
    try:
        return read_category(name)
    except InvalidInputError as error:
        raise _at(f"{place}:", str(error)) from None


def _share(table: Mapping[str, Any], name: str, default: float) -> float:
    share = float(_number(table[name], f"exposure.{name}")) if name in table else default
    if not 0 < share <= 1:
        raise _at(f"exposure.{name}", "must be above 0 and at most 1")
    return share


def _rule(table: Any, place: str, feature_names: Collection[str] | None) -> Rule:
    fields = "name", "route", "when", "window", "overrides_exposure"
    name = _check_table(table, place, fields).get("name")
    if not isinstance(name, str) or not _is_a_name(name):
        raise _at(f"{place}: name", "must be up to 63 letters, digits, spaces and . _ -")
    place = f"{place} ({quoted(name)}):"
    route = _choice(table.get("route"), f"{place} route", [*Route, _ALERT])
    overrides = table.get("overrides_exposure", False)
    if not isinstance(overrides, bool) or (overrides and route == _ALERT):
        raise _at(f"{place} overrides_exposure", "must be true or false, and an alert has none")
    conditions = _when(table.get("when", {}), f"{place} when", feature_names)
    window = None
    if "window" in table:
        window, on_its_tally = _window(table["window"], f"{place} window", conditions)
        conditions += on_its_tally
    if not conditions:
        raise _at(f"{place} when", "has no condition; give at least one")
    return Rule(name, None if route == _ALERT else Route(route), conditions, window, overrides)


def _when(table: Any, place: str, feature_names: Collection[str] | None) -> tuple[Condition, ...]:
    tests: dict[str, Any] = {}
    for field, test in _check_table(table, place, _FIELDS).items():
        if field in (ATTRIBUTES, FEATURES):
            known = feature_names if field == FEATURES else None
            named = _check_table(test, f"{place}.{field}", known)
            tests |= {f"{field}.{key}": own for key, own in named.items()}
        elif field in BY_CATEGORY:
            tests |= _by_category(field, test, f"{place}.{field}")
        else:
            tests[field] = test
    for column, test in tests.items() if feature_names is not None else ():
        _check_texts(column, test, f"{place}.{column}")
    found = (_conditions(column, test, f"{place}.{column}") for column, test in tests.items())
    return tuple(condition for own in found for condition in own)


def _by_category(field: str, test: Any, place: str) -> dict[str, Any]:
    """`exposure_usd` also stands alone, for all denied money."""
    named = _check_table(test, place, None)
    whole = {name: own for name, own in named.items() if name in _COMPARISONS}
    if not named or (whole and field != EXPOSURE_USD):
        raise _at(place, f"needs a category, as in {field}.sanctions = {{ above = 0 }}")
    tests = {f"{field}.{_category(n, place)}": own for n, own in named.items() if n not in whole}
    return tests | ({field: whole} if whole else {})


def _window(
    table: Any, place: str, counted: tuple[Condition, ...]
) -> tuple[Window, tuple[Condition, ...]]:
    """With the conditions on its tally."""
    hours = _number(
        _check_table(table, place, ("hours", "by", COUNT, SUM_USD)).get("hours"), f"{place}.hours"
    )
    if not 0 < hours <= LONGEST_WINDOW_HOURS:
        raise _at(f"{place}.hours", f"must be above 0 and at most {LONGEST_WINDOW_HOURS}")
    by = _choice(table.get("by"), f"{place}.by", ["CUSTOMER", "ADDRESS"]).lower()
    length = round(hours * HOUR)
    described = repr((length, by, sorted(map(_described, counted))))
    window = Window(hashlib.sha256(described.encode()).hexdigest()[:16], length, by, counted)
    tests = [
        condition
        for group in (COUNT, SUM_USD)
        if group in table
        for condition in _conditions(f"{group}.{window.name}", table[group], f"{place}.{group}")
    ]
    if not tests:
        raise _at(place, f"has no condition; give {COUNT} or {SUM_USD}")
    for own in tests:
        if (
            own.column.startswith(COUNT)
            and isinstance(own, Comparison)
            and own.limit >= MOST_IN_A_WINDOW
        ):
            raise _at(
                f"{place}.{COUNT}", f"must be below {MOST_IN_A_WINDOW:,}, where counting stops"
            )
    return window, tuple(tests)


def _described(condition: Condition) -> str:
    """The same in every process, which a set's order is not."""
    if isinstance(condition, Among):
        return repr((condition.column, sorted(map(str, condition.values)), condition.negated))
    return repr((condition.column, condition.holds.__name__, str(condition.limit)))


def _is_a_name(name: str) -> bool:
    """In any script."""
    spelled = all(c in " ._-" or unicodedata.category(c)[0] in "LMN" for c in name)
    return spelled and name[:1].isalnum() and len(name) <= _NAME_CHARACTERS


def _check_texts(column: str, test: Any, place: str) -> None:
    """A damaged address or an unseen character would keep the rule from ever matching."""
    given = test.get("not", []) if isinstance(test, dict) else test
    texts = [own for own in (given if isinstance(given, list) else [given]) if isinstance(own, str)]
    for text in [*texts, column]:
        unseen = any(unicodedata.category(c) in ("Cf", "Cc") for c in text)
        if unseen or text != text.strip():
            raise _at(place, f"has {quoted(text)}, with an unseen character or space; retype it")
    for text in texts if column in _ADDRESSES else ():
        try:
            addresses.parse(text)
        except InvalidInputError as error:
            raise _at(f"{place}:", str(error)) from None


def _conditions(column: str, test: Any, place: str) -> list[Condition]:
    group = column.partition(".")[0]
    numeric = group in (*_NUMBERS, *BY_CATEGORY, FEATURES, COUNT, SUM_USD)
    if not isinstance(test, dict):
        if numeric or (column.startswith(ATTRIBUTES) and type(test) in (int, Decimal)):
            return [Comparison(column, operator.eq, _number(test, place))]
        return [Among(column, _values(column, test, place))]
    allowed = [*_COMPARISONS] if numeric else ["not"]
    allowed += _COMPARISONS if column.startswith(ATTRIBUTES) else ()
    if not _check_table(test, place, allowed):
        raise _at(place, f"is empty; give one of {', '.join(allowed)}")
    bounds = {name: _number(test[name], f"{place}.{name}") for name in test if name != "not"}
    low = max((bounds[name] for name in ("at_least", "above") if name in bounds), default=None)
    if low is not None and low > 1 and group in _SHARES:
        raise _at(place, "can never match, since it runs from 0 to 1")
    if low is not None and any(bounds.get(name, low) < low for name in ("at_most", "below")):
        raise _at(place, "can never match, since its lower bound is above its upper one")
    return [
        Among(column, _values(column, value, f"{place}.not"), negated=True)
        if name == "not"
        else Comparison(column, _COMPARISONS[name], bounds[name])
        for name, value in test.items()
    ]


def _values(column: str, given: Any, place: str) -> frozenset[object]:
    values = given if isinstance(given, list) else [given]
    wanted, words = (bool, "true or false") if column in _FLAGS else (str, "text in quotes")
    if not values or not all(isinstance(value, wanted) for value in values):
        raise _at(place, f"must be {words}, or a list of such")
    if column in _CHOICES:
        return frozenset(_choice(value, place, _CHOICES[column]) for value in values)
    if column == "chain":
        try:
            return frozenset(map(chains.parse, values))
        except InvalidInputError as error:
            raise _at(f"{place}:", str(error)) from None
    if column == "asset":
        return frozenset(map(addresses.key, values)).union(*map(assets.symbols_meant, values)) - {
            ""
        }
    if column in (*_IDS, *_ADDRESSES):
        return frozenset(map(addresses.key, values))
    return frozenset(values if wanted is bool else map(folded, values))


def _number(value: Any, place: str) -> Decimal:
    if type(value) not in (int, Decimal) or not Decimal(value).is_finite():
        raise _at(place, "must be a finite number, without quotes")
    return Decimal(value)


def _choice(value: Any, place: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value.upper() not in choices:
        raise _at(place, f"must be one of {', '.join(choices)}, in quotes")
    return value.upper()


def _check_table(table: Any, place: str, known: Collection[str] | None) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise _at(place, "must be a table, such as { name = value }")
    for name in table:
        if known is not None and name not in known:
            close = difflib.get_close_matches(name[: limits.ID_BYTES], known, n=1)
            advice = f"did you mean {close[0]}?" if close else f"use {', '.join([*known][:20])}"
            raise _at(place or "its top level", f"has the unknown field {quoted(name)}; {advice}")
    return table


def _at(place: str, problem: str) -> InvalidInputError:
    return InvalidInputError(f"the policy is refused: {place} {problem}")
