"""Amounts go from text to integers and decimals, never through a float."""

import re
from decimal import Context, Decimal

from riskline.domain import values
from riskline.domain.errors import InvalidInputError, quoted
from riskline.files import numbers
from riskline.files.decimal_mark import DecimalMark
from riskline.files.source import Fraction

_EXACT = Context(prec=200, traps=[])
_MOST_DIGITS = 400
_MOST_DECIMALS = 255
_DOLLAR_PLACES = 30
_UNIT = re.compile(r"\s*([a-z]+)\Z", re.IGNORECASE)
_GROUPED = re.compile(r"\d{1,3}(?:\D\d{3}){1,4}|\d{1,19}[.,]00?", re.ASCII)
_NO_VALUE = ("", "n/a", "nan", "null", "-")


def in_smallest_unit(text: str, mark: DecimalMark | None, advice: str) -> int:
    if text.isascii() and text.isdigit() and len(text) < _MOST_DIGITS:
        return int(text)
    exact = _amount(numbers.check_unrounded("amount", text), mark)
    if (amount := round(exact)) != exact:
        raise InvalidInputError(f"amount {quoted(text)} is not a whole number of wei; {advice}")
    return amount


def scaled(text: str, mark: DecimalMark | None, places: int, coin: str = "") -> int:
    """Whole units, perhaps followed by the name of ether or of `coin`, times 10^places."""
    if text.isascii() and text.isdigit() and len(text) < _MOST_DIGITS:
        return int(text) * int(10**places)
    unit = _UNIT.search(text) if text[-1:].isalpha() else None
    if unit and unit[1].upper() in ("ETH", "ETHER", coin):
        text = text[: unit.start()]
    # A float's shortest form can have digits below one wei.
    return round(_amount(text, mark).scaleb(places, _EXACT))


def dollars(text: str, mark: DecimalMark | None) -> Decimal | None:
    if text.lower() in _NO_VALUE:
        return None
    exact = number(text.removeprefix("$") if "$" in text else text, mark)
    if exact is None:
        raise InvalidInputError(f'value_usd is {quoted(text)}; give dollars as in "1250.50"')
    whole, point, cents = values.plain(exact).partition(".")
    return values.read_dollars("value_usd", whole + point + cents[:_DOLLAR_PLACES])


def number(text: str, mark: DecimalMark | None) -> Decimal | None:
    """None for what is no finite number of a likely size."""
    mark = DecimalMark.POINT if isinstance(text, Fraction) else mark or _mark_of(text)
    exact = _EXACT.create_decimal(numbers.plain(text, mark) or "NaN")
    return exact if exact.is_finite() and abs(exact.adjusted()) < _MOST_DIGITS else None


def whole(field: str, text: str) -> int | None:
    if not text:
        return None
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    if not _GROUPED.fullmatch(text):
        raise InvalidInputError(f"{field} {quoted(text)} is not a whole number")
    return int(re.sub(r"[.,]0{1,2}\Z|\D", "", text))


def token_decimals(text: str) -> int | None:
    """None too where a token claims more than any can have."""
    if len(text) >= 20 and text.isdecimal():
        return None
    decimals = whole("decimals", text)
    return None if decimals and decimals > _MOST_DECIMALS else decimals


def _amount(text: str, mark: DecimalMark | None) -> Decimal:
    if not text:
        raise InvalidInputError("amount is blank; give a number")
    if (exact := number(text, mark)) is None:
        raise InvalidInputError(f"amount {quoted(text)} is not a number that can be sent")
    return exact


def _mark_of(text: str) -> DecimalMark:
    """Where no look at the whole file has settled it."""
    marks = numbers.possible_marks(text) if "," in text else []
    if len(marks) > 1:
        raise InvalidInputError(numbers.doubt_about(text))
    return marks[0] if marks else DecimalMark.POINT
