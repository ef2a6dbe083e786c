"""What rules can test about a batch, as columns that are made when a rule first asks."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import numpy as np

from riskline.domain import addresses
from riskline.domain.addresses import folded
from riskline.domain.arrays import Bools, Float32s, Float64s
from riskline.domain.assets import USUAL_DECIMALS
from riskline.domain.batches import ROUTE_SHIFT, ROUTES, Codes, Details
from riskline.domain.decisions import Score, Screening, Tally
from riskline.domain.transfers import whole_units
from riskline.domain.values import tainted_usd
from riskline.routing.rules import (
    ATTRIBUTES,
    COUNT,
    EXPOSURE_SHARE,
    EXPOSURE_USD,
    FEATURES,
    PAID_USD,
    SUM_USD,
    Among,
    Comparison,
    Condition,
)

# A number that the row has, and that nobody knows.
_UNKNOWN = object()


def _amount(screening: Screening) -> object:
    if screening.value:
        return _UNKNOWN if screening.value.units is None else screening.value.units
    # Before there were assets, a decision took 18 decimals where it was given none.
    own = screening.transfer
    return own and whole_units(own.amount, USUAL_DECIMALS if own.decimals is None else own.decimals)


def _dollars(screening: Screening) -> object:
    return screening.transfer and _or_unknown(screening.value and screening.value.usd)


def _tainted_dollars(screening: Screening, category: str = "") -> object:
    share = screening.exposure.share_of(category) if category else screening.exposure.share
    return screening.transfer and _or_unknown(tainted_usd(share, screening.value))


def _paid_dollars(screening: Screening, category: str) -> object:
    paid = (own.usd for own in screening.exposure.paid if own.category == category)
    return _or_unknown(next(paid, Decimal(0)))


def _tally(screening: Screening, window: str) -> Tally | None:
    return (screening.tallies or {}).get(window)


def _total(screening: Screening, name: str) -> Decimal | None:
    value = (screening.totals or {}).get(name)
    return None if value is None else Decimal(repr(value))


def _traced(screening: Screening, share: float | None) -> object:
    return _UNKNOWN if screening.covered_by.traced is None else Decimal(repr(share))


def _or_unknown(number: Decimal | None) -> object:
    return _UNKNOWN if number is None else number


def _asset(screening: Screening) -> frozenset[str] | None:
    """Its contract, and its symbol if it is known. The name that it gives itself never counts."""
    if screening.transfer is None:
        return None
    return frozenset([addresses.key(screening.transfer.asset), *(screening.value or ())[:1]])


_OF_SCREENING: dict[str, Callable[[Screening], object]] = {
    "address": lambda s: addresses.key(s.address),
    "chain": lambda s: s.chain or None,
    "history_length": lambda s: s.history_length,
    "exposure": lambda s: Decimal(repr(s.exposure.share)),
    "address_exposure": lambda s: Decimal(repr(s.exposure.address_share)),
    EXPOSURE_USD: _tainted_dollars,
    "direction": lambda s: s.transfer and s.direction,
    "amount": _amount,
    "value_usd": _dollars,
    "asset": _asset,
    "kind": lambda s: s.transfer and s.transfer.kind,
    "sender": lambda s: s.transfer and addresses.key(s.transfer.sender),
    "recipient": lambda s: s.transfer and addresses.key(s.transfer.payee),
    "failed": lambda s: s.transfer and s.transfer.failed,
    "advisory": lambda s: s.advisory,
    "coverage": lambda s: s.covered_by.history,
    "traced_share": lambda s: _traced(s, s.covered_by.traced),
    "hub_share": lambda s: _traced(s, s.covered_by.at_hubs),
}
# These take the name after the dot too.
_BY_NAME: dict[str, Callable[[Screening, str], object]] = {
    EXPOSURE_SHARE: lambda s, category: Decimal(repr(s.exposure.share_of(category))),
    EXPOSURE_USD: _tainted_dollars,
    PAID_USD: _paid_dollars,
    FEATURES: _total,
    COUNT: lambda s, window: (own := _tally(s, window)) and own.transfers,
    SUM_USD: lambda s, window: (own := _tally(s, window)) and _or_unknown(own.usd),
}


class Matches(NamedTuple):
    """Rows. One whose amount or value is unknown possibly matches, and never surely."""

    surely: set[int]
    possibly: list[int]


@dataclass
class Facts:
    model: str
    transaction_ids: list[str]
    subject_ids: list[str]
    details: dict[int, Details]
    feature_names: Sequence[str]
    features: Float32s
    # As in `Decisions`.
    numbers: Float64s
    model_codes: Codes
    _made: dict[tuple[str, bool], dict[int, Any]] = field(default_factory=dict)

    def matching(self, conditions: Sequence[Condition]) -> Matches:
        possibly: Bools | None = None
        unknown: set[int] = set()
        for condition in conditions:
            if (met := self._meet(condition)) is None:
                return Matches(set(), [])
            possibly = met if possibly is None else possibly & met
            if not np.count_nonzero(possibly):
                return Matches(set(), [])
            unknown.update(self._unknown(condition))
        rows = (
            list(range(len(self.model_codes)))
            if possibly is None
            else possibly.nonzero()[0].tolist()
        )
        return Matches(set(rows) - unknown, rows)

    def _meet(self, condition: Condition) -> Bools | None:
        """None where no row does. A row that lacks the column meets no condition on it, and one
        whose number is unknown meets every one."""
        if isinstance(condition, Among):
            cells = self._sparse(condition.column, numeric=False).items()
            rows = [row for row, cell in cells if _is_among(cell, condition) != condition.negated]
        elif (dense := self._dense(condition.column)) is not None:
            found: Bools = condition.holds(dense, float(condition.limit))
            return found
        else:
            holds, limit = condition.holds, condition.limit
            cells = self._sparse(condition.column, numeric=True).items()
            rows = [row for row, cell in cells if cell is _UNKNOWN or holds(cell, limit)]
        if not rows:
            return None
        found = np.zeros(len(self.model_codes), bool)
        found[rows] = True
        return found

    def _unknown(self, condition: Condition) -> list[int]:
        if not isinstance(condition, Comparison) or self._dense(condition.column) is not None:
            return []
        cells = self._sparse(condition.column, numeric=True).items()
        return [row for row, cell in cells if cell is _UNKNOWN]

    def _dense(self, column: str) -> Float32s | Float64s | None:
        if column in Score._fields:
            return self.numbers[:, Score._fields.index(column)]
        group, _, name = column.partition(".")
        has = group == FEATURES and name in self.feature_names
        return self.features[:, self.feature_names.index(name)] if has else None

    def _sparse(self, column: str, *, numeric: bool) -> dict[int, Any]:
        """The cells of the rows that have this column."""
        if (column, numeric) not in self._made:
            self._made[column, numeric] = self._cells(column, numeric)
        return self._made[column, numeric]

    def _cells(self, column: str, numeric: bool) -> dict[int, Any]:
        group, _, name = column.partition(".")
        if column in ("transaction_id", "subject_id"):
            ids = self.transaction_ids if column == "transaction_id" else self.subject_ids
            return {row: addresses.key(text) for row, text in enumerate(ids) if text}
        if column == "model":
            return dict.fromkeys(range(len(self.model_codes)), self.model)
        if column == "model_route":
            return {
                row: ROUTES[c >> ROUTE_SHIFT] for row, c in enumerate(self.model_codes.tolist())
            }
        cells: dict[int, Any] = {}
        for row, own in self.details.items():
            if group == ATTRIBUTES and own.attributes and name in own.attributes:
                cells[row] = (_number if numeric else folded)(own.attributes[name])
            elif column in _OF_SCREENING and own.screening:
                cells[row] = _OF_SCREENING[column](own.screening)
            elif group in _BY_NAME and own.screening:
                cells[row] = _BY_NAME[group](own.screening, name)
        return {row: cell for row, cell in cells.items() if cell is not None}


def _is_among(cell: object, condition: Among) -> bool:
    if isinstance(cell, frozenset):
        return not cell.isdisjoint(condition.values)
    return cell in condition.values


def _number(text: str) -> Decimal | None:
    with contextlib.suppress(InvalidOperation):
        if not (number := Decimal(text)).is_nan():
            return number
    return None
