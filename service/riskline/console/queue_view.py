"""The part of the queue that a page's address asks for."""

import csv
import io
from collections.abc import Iterator, Mapping
from datetime import date
from enum import Enum
from typing import NamedTuple, TypeVar

from riskline.console.rendering import address, clock, words
from riskline.domain import ids, limits
from riskline.domain.cases import (
    DAY,
    Agreement,
    Case,
    CaseFilter,
    CaseState,
    Order,
    Priority,
    Verdict,
)
from riskline.domain.decisions import Decision
from riskline.domain.errors import InvalidInputError, quoted
from riskline.files.spreadsheet import as_text
from riskline.review import case_account
from riskline.review.desk import ReviewDesk
from riskline.store.cases.queue import Bookmark

_PARAMETERS = """state order model priority verdict transaction holder overdue reviewer audit
    agreement reopening opened resolved days approver after""".split()  # noqa: SIM905
_CSV_HEADER = """case transaction subject model state priority opened due probability mi_percentile
    causes verdict reviewer approver note route audit resolved""".split()  # noqa: SIM905
_GROUPS = {
    "unresolved": (CaseState.OPEN, CaseState.AWAITING_APPROVAL),
    "any": tuple(CaseState),
}

_Choice = TypeVar("_Choice", bound=Enum)


class QueueView(NamedTuple):
    wanted: CaseFilter
    parameters: dict[str, str]

    def link(self, path: str, **changes: str) -> str:
        """Carries the view along, so that an analyst goes on in the order that they chose."""
        return address(path, **self.parameters | changes)

    def without_search(self) -> "QueueView":
        """A search is for one case, and ends with the work on it."""
        return read_view(self.parameters | {"transaction": ""})


def read_view(query: Mapping[str, str]) -> QueueView:
    given = {name: limits.check_text(name, query.get(name, "")) for name in _PARAMETERS}
    state = given["state"]
    wanted = CaseFilter(
        _GROUPS.get(state) or (_choice(CaseState, "state", state) or CaseState.OPEN,),
        given["model"],
        _choice(Order, "order", given["order"]) or Order.MUTUAL_INFORMATION,
        _choice(Priority, "priority", given["priority"]),
        given["transaction"].strip(),
        given["holder"],
        bool(given["overdue"]),
        _choice(Verdict, "verdict", given["verdict"]),
        given["reviewer"].strip(),
        given["audit"] != "no" if given["audit"] else None,
        _choice(Agreement, "agreement", given["agreement"]),
        bool(given["reopening"]),
        _day("opened", given["opened"]),
        _day("resolved", given["resolved"]) or _last_days(given["days"]),
        approver=given["approver"],
    )
    return QueueView(wanted, given)


def read_position(text: str) -> Bookmark | None:
    name, _, case_id = limits.check_text("after", text).partition(".")
    priority = _choice(Priority, "after", name)
    return (priority, case_id) if priority else None


def position_of(case: Case) -> str:
    return f"{case.priority.name}.{case.id}"


def read_verdict(text: str) -> Verdict | None:
    return _choice(Verdict, "verdict", text)


def as_csv(desk: ReviewDesk, wanted: CaseFilter) -> Iterator[str]:
    # The mark tells Excel that the text is UTF-8.
    yield "\ufeff" + ",".join(_CSV_HEADER) + "\r\n"
    after = None
    while cases := desk.queue(wanted, after, limits.PAGE_SIZE):
        with desk.database.read() as connection:
            leading = case_account.leading(connection, cases)
        page = io.StringIO()
        csv.writer(page, quoting=csv.QUOTE_ALL).writerows(
            map(as_text, _cells(c, leading[c.id])) for c in cases
        )
        yield page.getvalue()
        after = cases[-1].priority, cases[-1].id


def _cells(case: Case, decision: Decision) -> list[str]:
    score, resolution = decision.score, case.resolution
    return [
        case.id,
        decision.transaction_id,
        decision.subject_id,
        decision.provenance.model,
        words(case.state),
        words(case.priority.name),
        clock(case.create_time),
        clock(case.due_time),
        f"{score.illicit_probability:.6f}",
        f"{score.mutual_information_percentile:.1f}",
        ", ".join(map(words, score.causes)),
        *(
            (words(resolution.verdict), resolution.reviewer, resolution.approver, resolution.note)
            if resolution
            else [""] * 4
        ),
        words(score.route),
        "yes" if case.audit else "no",
        clock(resolution.resolve_time) if resolution and resolution.resolve_time else "",
    ]


def _day(field: str, text: str) -> tuple[int, int] | None:
    """In UTC."""
    if not text:
        return None
    try:
        start = (date.fromisoformat(text) - date(1970, 1, 1)).days * DAY
    except ValueError:
        raise InvalidInputError(f"{field} is {quoted(text)}; give a day as YYYY-MM-DD") from None
    return start, start + DAY


def _last_days(text: str) -> tuple[int, int] | None:
    if text and not (text.isdecimal() and len(text) <= 4):
        raise InvalidInputError(f"days is {quoted(text)}; give a number up to 9999")
    return (ids.now() - int(text) * DAY, ids.now() + DAY) if text else None


def _choice(choices: type[_Choice], field: str, text: str) -> _Choice | None:
    if text and text.upper() not in choices.__members__:
        known = ", ".join(choices.__members__).lower()
        raise InvalidInputError(f"{field} is {quoted(text)}; give one of {known}")
    return choices[text.upper()] if text else None
