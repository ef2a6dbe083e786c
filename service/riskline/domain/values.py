"""What a transfer is worth, and how amounts are written for people."""

import re
from collections.abc import Collection
from datetime import date
from decimal import Context, Decimal
from typing import NamedTuple

from riskline.domain import assets, released
from riskline.domain.chains import ETHEREUM
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import Transfer

_EXACT = Context(prec=120)
_CENT = Decimal("0.01")
_DOLLARS = re.compile(r"\d{1,18}(?:\.\d{1,30})?", re.ASCII)


class Value(NamedTuple):
    """It is stored by position, so a new field goes last and has a default."""

    # Empty for an unknown token.
    symbol: str = ""
    # In whole coins or tokens.
    units: Decimal | None = None
    usd: Decimal | None = None
    # None for a peg, and for the caller's own value.
    price_date: date | None = None


def read_dollars(field: str, text: str) -> Decimal:
    if not _DOLLARS.fullmatch(text):
        raise InvalidInputError(f'{field} is {quoted(text)}; give dollars as in "1250.50"')
    return Decimal(text)


def times(units: Decimal, price: Decimal) -> Decimal:
    return _EXACT.multiply(units, price).normalize(_EXACT)


def total(dollars: Collection[Decimal | None]) -> Decimal | None:
    """Unknown if any of them is."""
    known = [usd for usd in dollars if usd is not None]
    return sum(known, Decimal(0)) if len(known) == len(dollars) else None


def tainted_usd(share: float, value: Value | None) -> Decimal | None:
    """To the cent. A share of nothing is worth nothing, whatever the price."""
    if not share:
        return Decimal(0)
    if value is None or value.usd is None:
        return None
    return _EXACT.multiply(value.usd, Decimal(repr(share))).quantize(_CENT, context=_EXACT)


def percent(share: float) -> str:
    """Never claims a certainty that rounding made."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}"


def plain(number: Decimal | None) -> str:
    """Every digit, and no exponent. Empty for what is unknown."""
    return "" if number is None else f"{number:f}"


def written_amount(transfer: Transfer, value: Value | None = None) -> str:
    """Exact, since it may end up in a report to the police."""
    transfer = released.upgraded(transfer)
    known = assets.shipped(transfer.chain, transfer.asset)
    symbol, units = (value[:2]) if value else (known.symbol if known else "", transfer.units)
    # Anyone can name a token USDT, so an unknown one is always shown with its contract.
    called = f" ({quoted(transfer.token_name, 40)})" * bool(transfer.token_name)
    asset = symbol or f"of unknown token {transfer.asset}{called}"
    amount = f"{transfer.amount:,} raw units" if units is None else f"{units:,f}"
    dollars = f" (${value.usd:,.2f})" if value and value.usd is not None else ""
    chain = f" on {transfer.chain}" * (transfer.chain != ETHEREUM)
    return f"{amount} {asset}{chain}{dollars}"
