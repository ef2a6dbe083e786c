"""Cells as instants, in microseconds since the Unix epoch. One without a zone is in UTC."""

import re
from collections.abc import Callable, Iterable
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
_SLASHED = re.compile(r"(\d\d?)[/-](\d\d?)[/-](\d{4})\b,?", re.ASCII)
_TWELVE_HOURS = re.compile(r" (0?[1-9]|1[0-2])(:[\d:.]+) ?([AP])M", re.IGNORECASE)
_MONTHS = 12


class Clock:
    """Reads one file's times. 01/03/2024 is read where only one order fits all of its dates."""

    def __init__(self, cells: Callable[[], Iterable[str]] = tuple) -> None:
        """`cells` gives the whole column, if it is needed. A pipe has only what came before."""
        self._cells = cells
        # By whether the day is first, a date that can be read only that way.
        self._proofs: dict[bool, str] = {}

    def instant(self, text: str) -> int:
        if not (slashed := _SLASHED.match(text)):
            return instant(text)
        for cell in self._cells():
            self._learn(cell)
        self._cells = tuple
        self._learn(text)
        if len(self._proofs) > 1:
            raise InvalidInputError(
                f"time {quoted(self._proofs[True])} starts with the day, and "
                f"{quoted(self._proofs[False])} with the month; write all as 2024-03-01 14:30:00"
            )
        first, second, year = map(int, slashed.groups())
        if not self._proofs and first != second:
            return instant(text)
        month, day = (second, first) if True in self._proofs else (first, second)
        try:
            return date(f"{year:04}-{month:02}-{day:02}{text[slashed.end() :]}")
        except ValueError:
            raise _unreadable(text, "cannot be read") from None

    def _learn(self, text: str) -> None:
        if (slashed := _SLASHED.match(text)) and max(int(slashed[1]), int(slashed[2])) > _MONTHS:
            self._proofs.setdefault(int(slashed[1]) > _MONTHS, text)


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
        raise _unreadable(text, problem or "cannot be read") from None


def moment(time: int) -> datetime:
    try:
        return _EPOCH + time * _MICROSECOND
    except OverflowError:
        raise InvalidInputError("time is past the year 9999; correct it") from None


def date(text: str) -> int:
    """Raises ValueError for what is not a date."""
    # Warehouses and block explorers append the zone by name.
    text = text.removesuffix(" UTC")
    for pattern, form in _DATE_FORMS:
        if day := pattern.match(text):
            start = datetime.strptime(day[0], form).replace(tzinfo=UTC)
            text = start.date().isoformat() + text[day.end() :]
    if text[-1:] in ("M", "m"):
        text = _TWELVE_HOURS.sub(_of_twenty_four, text)
    parsed = datetime.fromisoformat(_SHORT_HOUR.sub(" 0", text))
    return (parsed.replace(tzinfo=parsed.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def _of_twenty_four(time: re.Match[str]) -> str:
    return f" {int(time[1]) % 12 + 12 * (time[3].upper() == 'P')}{time[2]}"


def _unreadable(text: str, problem: str) -> InvalidInputError:
    return InvalidInputError(
        f"time {quoted(text)} {problem}; write it as 2024-03-01 14:30:00, or in Unix seconds"
    )
