"""Whose each row is, and when it happened: stored with its decision, and never scored."""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import TypeVar

from riskline.domain import limits
from riskline.domain.errors import InvalidInputError, quoted
from riskline.files import headers, numbers, times
from riskline.files.table import Table
from riskline.files.transfers.layouts import USUAL_CUSTOMERS, USUAL_TIMES

_Value = TypeVar("_Value")

# The years 1971 to 9999. Smaller numbers are steps or durations.
_LIKELY_TIMES = range(365 * 86_400 * 10**6, 253_402_300_800 * 10**6)


def customers_and_times(
    table: Table,
    features: tuple[str, ...],
    customer_column: str | None,
    time_column: str | None,
    tell: Callable[[str], None],
) -> Iterator[tuple[str, int | None]]:
    """Checks both columns at once, and returns a pair for each row.

    A column that was found by its name alone is left out, with a note, if it cannot be read.
    """
    taken = set(map(headers.key, features))

    def column(
        chosen: str | None, usual: list[str], parse: Callable[[str], _Value], blank: _Value
    ) -> Iterator[_Value]:
        name = chosen or next((key for key in usual if table.has(key) and key not in taken), None)
        if name is None:
            return repeat(blank)
        try:
            for _ in _parsed(table, name, parse, blank):
                pass
        except InvalidInputError as error:
            if chosen:
                raise
            tell(f"Column {quoted(name)} is not stored. {error}")
            return repeat(blank)
        return _parsed(table, name, parse, blank)

    customers = column(customer_column, USUAL_CUSTOMERS, _customer, "")
    return zip(customers, column(time_column, USUAL_TIMES, _time, None), strict=False)


def _parsed(
    table: Table, name: str, parse: Callable[[str], _Value], blank: _Value
) -> Iterator[_Value]:
    for positions, [column] in table.chunks([name]):
        for position, cell in zip(positions, numbers.to_cells(column), strict=True):
            try:
                yield parse(cell) if cell else blank
            except InvalidInputError as error:
                raise table.error(position, str(error)) from None


def _customer(cell: str) -> str:
    return limits.check_text("the customer", numbers.check_unrounded("the customer", cell))


def _time(cell: str) -> int | None:
    if (time := times.instant(cell)) not in _LIKELY_TIMES:
        raise InvalidInputError(f"time {quoted(cell)} is not in the years 1971 to 9999")
    return time
