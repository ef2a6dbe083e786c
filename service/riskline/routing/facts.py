"""What rules can test about a batch, as columns that are made when a rule first asks."""

import contextlib
from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from riskline.domain.addresses import folded
from riskline.domain.arrays import Bools, Float32s, Float64s
from riskline.domain.batches import ROUTE_SHIFT, ROUTES, Codes, Details
from riskline.domain.decisions import Score, Screening
from riskline.routing.policy import ATTRIBUTES, FEATURES, Among, Comparison, Condition

_OF_SCREENING: dict[str, Callable[[Screening], object]] = {
    "address": lambda s: s.address,
    "history_length": lambda s: s.history_length,
    "exposure": lambda s: Decimal(repr(s.exposure.share)),
    "direction": lambda s: s.transfer and s.direction,
    "amount": lambda s: s.transfer and s.transfer.units,
    "asset": lambda s: s.transfer and s.transfer.asset,
    "kind": lambda s: s.transfer and s.transfer.kind,
    "sender": lambda s: s.transfer and s.transfer.sender,
    "recipient": lambda s: s.transfer and s.transfer.payee,
    "failed": lambda s: s.transfer and s.transfer.failed,
}


class Facts:
    def __init__(
        self,
        model: str,
        transaction_ids: list[str],
        subject_ids: list[str],
        details: dict[int, Details],
        features: tuple[Sequence[str], Float32s],
        numbers: Float64s,
        model_codes: Codes,
    ) -> None:
        """`features` are the names and the values. `numbers` are as in `Decisions`."""
        self.details, self.model_codes = details, model_codes
        self._model, self._numbers, (self._names, self._features) = model, numbers, features
        self._ids = {"transaction_id": transaction_ids, "subject_id": subject_ids}
        self._made: dict[tuple[str, bool], dict[int, Any]] = {}

    def meet(self, condition: Condition) -> Bools | None:
        """None where no row does. A row that lacks the column meets no condition on it."""
        if (
            isinstance(condition, Comparison)
            and (dense := self._dense(condition.column)) is not None
        ):
            found: Bools = condition.holds(dense, float(condition.limit))
            return found
        key = condition.column, isinstance(condition, Comparison)
        if key not in self._made:
            self._made[key] = self._sparse(*key)
        cells = self._made[key].items()
        if isinstance(condition, Among):
            rows = [row for row, cell in cells if (cell in condition.values) != condition.negated]
        else:
            rows = [row for row, cell in cells if condition.holds(cell, condition.limit)]
        if not rows:
            return None
        found = np.zeros(len(self.model_codes), bool)
        found[rows] = True
        return found

    def _dense(self, column: str) -> Float32s | Float64s | None:
        if column in Score._fields:
            return self._numbers[:, Score._fields.index(column)]
        group, _, name = column.partition(".")
        has = group == FEATURES and name in self._names
        return self._features[:, self._names.index(name)] if has else None

    def _sparse(self, column: str, numeric: bool) -> dict[int, Any]:
        """The cells of the rows that have this column."""
        group, _, name = column.partition(".")
        if column in self._ids:
            return {row: folded(text) for row, text in enumerate(self._ids[column]) if text}
        if column == "model":
            return dict.fromkeys(range(len(self.model_codes)), self._model)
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
        return {row: cell for row, cell in cells.items() if cell is not None}


def _number(text: str) -> Decimal | None:
    with contextlib.suppress(InvalidOperation):
        if not (number := Decimal(text)).is_nan():
            return number
    return None
