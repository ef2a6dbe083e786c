"""Cells as instants, in microseconds since the Unix epoch. One without a zone is in UTC."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from riskline.domain.errors import InvalidInputError, quoted

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# 1.54E+09 is not among these: it is what a spreadsheet left of a time.
_UNIX = re.compile(r"\d{1,19}(?:[.,]\d+)?|\d[.,]\d{9,}[eE]\+?\d\d?", re.ASCII)
_COMPACT = re.compile(r"(20\d\d[01]\d[0-3]\d)(\d{6})?")
# A spreadsheet's count of days, for the years 2009 to 2036.
_DAYS = re.compile(r"4\d{4}(?:[.,]\d+)?")
# Beside ISO 8601. 01/03/2024 is not among them, since either number may be the month.
_DATE_FORMS = (
    (re.compile(r"\d{4}/\d\d?/\d\d?"), "%Y/%m/%d"),
    (re.compile(r"\d\d?\.\d\d?\.\d{4}"), "%d.%m.%Y"),
    (re.compile(r"\d\d? [A-Za-z]{3} \d{4}"), "%d %b %Y"),
)
_SHORT_HOUR = re.compile(r" (?=\d:)")
_EITHER_WAY = re.compile(r"\d\d?[/-]\d\d?[/-]\d\d")


def instant(text: str) -> int:
    """Reads a date, or Unix time in the unit that its size implies."""
    if len(text) == 10 and text.isascii() and text.isdigit():
        return int(text) * 10**6
    try:
        if compact := _COMPACT.fullmatch(text):
            return date("T".join(filter(None, compact.groups())))
        if _UNIX.fullmatch(text) and not _DAYS.fullmatch(text):
            count = Decimal(text.replace(",", "."))
            # Seconds have up to 11 digits, milliseconds up to 14, and so on.
            thousands = max(0, (count.adjusted() - 8) // 3)
            return int(count.scaleb(6 - 3 * thousands))
        return date(text)
    except ValueError:
        problem = "could start with the day or the month" if _EITHER_WAY.match(text) else ""
        raise InvalidInputError(
            f"time {quoted(text)} {problem or 'cannot be read'}; "
            "write it as 2024-03-01 14:30:00, or in Unix seconds"
        ) from None


def date(text: str) -> int:
    """Raises ValueError for what is not a date."""
    # Warehouses and block explorers append the zone by name.
    text = text.removesuffix(" UTC")
    for pattern, form in _DATE_FORMS:
        if day := pattern.match(text):
            start = datetime.strptime(day[0], form).replace(tzinfo=UTC)
            text = start.date().isoformat() + text[day.end() :]
    moment = datetime.fromisoformat(_SHORT_HOUR.sub(" 0", text))
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND
