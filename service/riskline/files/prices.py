"""A day's price in dollars on each row: CoinGecko's export, Etherscan's chart, or a plain table."""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path

from riskline.domain.errors import InvalidInputError, quoted
from riskline.files import headers, numbers, times
from riskline.files.decimal_mark import DecimalMark
from riskline.files.table import Table
from riskline.files.transfers import amounts

# As `headers.key` spells them, likeliest first.
_DAYS = ("unixtimestamp", "snappedat", "date", "dateutc", "day", "timestamp", "time", "datetime")
_PRICES = ("priceusd", "usdprice", "price", "closeusd", "close", "closeprice", "usd", "value")


def read_prices(path: Path, decimal: DecimalMark | None = None) -> dict[date, Decimal]:
    """By day in UTC."""
    table = Table(path, (), decimal)
    when, what = _column(table, "date", _DAYS), _column(table, "price", _PRICES)
    mark = table.decimal_mark([what])

    def dates() -> Iterator[str]:
        return (
            cell for chunk in table.chunks([when]) for cell in numbers.to_cells(chunk.columns[0])
        )

    clock = times.Clock(dates)
    prices: dict[date, Decimal] = {}
    for positions, (days, closes) in table.chunks([when, what]):
        rows = zip(positions, numbers.to_cells(days), numbers.to_cells(closes), strict=True)
        for position, time, text in rows:
            try:
                day = times.moment(clock.instant(time)).date()
                price = _price(text, numbers.mark_of(closes, mark))
            except InvalidInputError as error:
                raise table.error(position, str(error)) from None
            if prices.setdefault(day, price) != price:
                problem = f"{day} has two prices, {prices[day]:f} and {price:f}; keep one a day"
                raise table.error(position, problem)
    if not prices:
        raise InvalidInputError(f"{path} has a header but no prices; export it again")
    return prices


def _column(table: Table, part: str, usual: tuple[str, ...]) -> str:
    if found := next(filter(table.has, usual), None):
        return found
    headers.check_present(table.source)
    raise InvalidInputError(f'{table.path} has no column for the {part}; name one "{part}"')


def _price(text: str, mark: DecimalMark) -> Decimal:
    price = amounts.number(text.removeprefix("$"), mark)
    if price is None or price <= 0:
        raise InvalidInputError(f"price is {quoted(text)}; give dollars above 0, or remove the row")
    return price
