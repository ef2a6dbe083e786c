"""A policy: its TOML, and its rules as tests on columns. docs/policy.md gives the format."""

import difflib
import operator
import tomllib
import unicodedata
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from riskline.domain import addresses, assets, chains, limits
from riskline.domain.addresses import folded
from riskline.domain.decisions import Route
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import Direction, Kind

POLICY_BYTES = 256 * 1024
_MOST_RULES = 500

ATTRIBUTES, FEATURES = "attributes", "features"
_NUMBERS = (
    "amount",
    "value_usd",
    "exposure",
    "history_length",
    "illicit_probability",
    "mutual_information",
    "mutual_information_percentile",
)
_SHARES = ("exposure", "illicit_probability")
_ADDRESSES = ("asset", "sender", "recipient", "address")
_IDS = ("transaction_id", "subject_id")
_TEXTS = (*_IDS, *_ADDRESSES, "model", "chain")
_CHOICES: dict[str, Collection[str]] = {
    "kind": list(Kind),
    "direction": list(Direction),
    "model_route": list(Route),
}
_FIELDS = (*_NUMBERS, *_TEXTS, *_CHOICES, "failed", ATTRIBUTES, FEATURES)
_COMPARISONS = {
    "at_least": operator.ge,
    "at_most": operator.le,
    "above": operator.gt,
    "below": operator.lt,
}
_NAME_CHARACTERS = 63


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


class Rule(NamedTuple):
    name: str
    route: Route
    conditions: tuple[Condition, ...]


class Policy(NamedTuple):
    flag_exposure: float = 0.5
    review_exposure: float = 0.1
    rules: tuple[Rule, ...] = ()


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
    exposure = _check_table(document.get("exposure", {}), "exposure", ("flag", "review"))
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
    return Policy(flag, review, tuple(rules.values()))


def _share(table: Mapping[str, Any], name: str, default: float) -> float:
    share = float(_number(table[name], f"exposure.{name}")) if name in table else default
    if not 0 < share <= 1:
        raise _at(f"exposure.{name}", "must be above 0 and at most 1")
    return share


def _rule(table: Any, place: str, feature_names: Collection[str] | None) -> Rule:
    name = _check_table(table, place, ("name", "route", "when")).get("name")
    if not isinstance(name, str) or not _is_a_name(name):
        raise _at(f"{place}: name", "must be up to 63 letters, digits, spaces and . _ -")
    place = f"{place} ({quoted(name)}):"
    route = Route(_choice(table.get("route"), f"{place} route", list(Route)))
    tests: dict[str, Any] = {}
    for field, test in _check_table(table.get("when", {}), f"{place} when", _FIELDS).items():
        if field in (ATTRIBUTES, FEATURES):
            known = feature_names if field == FEATURES else None
            named = _check_table(test, f"{place} when.{field}", known)
            tests |= {f"{field}.{key}": own for key, own in named.items()}
        else:
            tests[field] = test
    if not tests:
        raise _at(f"{place} when", "has no condition; give at least one")
    for column, test in tests.items() if feature_names is not None else ():
        _check_texts(column, test, f"{place} when.{column}")
    found = (_conditions(column, test, f"{place} when.{column}") for column, test in tests.items())
    return Rule(name, route, tuple(condition for own in found for condition in own))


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
    numeric = column in _NUMBERS or column.startswith(FEATURES)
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
    if low is not None and low > 1 and column in _SHARES:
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
    wanted, words = (bool, "true or false") if column == "failed" else (str, "text in quotes")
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
        return frozenset([*map(addresses.key, values), *map(assets.symbol, values)]) - {""}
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


def only_tightens(old: Policy, new: Policy) -> bool:
    return False
