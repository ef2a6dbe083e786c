"""An admin's change to a list's entries. Every refusal shows the form as it was sent."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from starlette.responses import RedirectResponse, Response

from riskline.console.governance import comparing, fields
from riskline.console.governance.showing import show
from riskline.console.rendering import address
from riskline.console.visitors import Visitor
from riskline.domain import addresses, limits
from riskline.domain.errors import InvalidInputError, RisklineError, quoted
from riskline.domain.policy import (
    NAME_BYTES,
    REASON_BYTES,
    AddressList,
    Entry,
    ListKind,
    list_warnings,
    read_category,
)
from riskline.routing import changes, list_edits
from riskline.store.backends.database import Database
from riskline.store.ledger import policies
from riskline.store.ledger.list_reading import Line
from riskline.store.proposals import AwaitsApprovalError

_FIELDS = ("list", "kind", "add", "remove", "category", "holder", "reason")


class _Preview(NamedTuple):
    lines: list[Line]
    # The entries that they replace, by key.
    present: Mapping[str, Entry]
    summary: str
    # The part that would await a second admin.
    awaiting: str
    warnings: list[str]


class ListEditor:
    def __init__(self, database: Database, *, four_eyes: bool) -> None:
        self._database, self._four_eyes = database, four_eyes

    def show(self, visitor: Visitor) -> Response:
        fields.admin_name(visitor)
        query = visitor.request.query_params
        given = {"list": query.get("list", ""), "remove": query.get("remove", "")}
        if given["list"]:
            key = limits.check_text("entry", query.get("entry", ""))
            with self._database.read() as connection:
                own = list_edits.find_list(connection, given["list"], None)
                entry = policies.entries_among(connection, own.name, [key]).get(key)
            if entry:
                given |= {"add": entry.written, "category": entry.category}
                given |= {"holder": entry.name, "reason": entry.reason}
        return self._form(visitor, given)

    def take(self, visitor: Visitor) -> Response:
        form = visitor.form
        try:
            with self._database.read() as connection:
                own = list_edits.find_list(connection, form.get("list", "").strip(), _kind(form))
            seen = own._replace(version=fields.version(form))
            add, remove = _entries(form)
            if form.get("action") != "apply":
                list_edits.check_version(f"list {own.name}", seen.version, own.version)
                return self._form(visitor, form, preview=self._preview(own, add, remove))
            author = fields.author(visitor, four_eyes=self._four_eyes)
            change = changes.change_seen_list(self._database, seen, add, remove, author)
        except AwaitsApprovalError as waiting:
            return RedirectResponse(f"/proposals/{waiting.digest}", 303)
        except RisklineError as refusal:
            return self._form(visitor, form, refusal)
        done = "nothing" if change.list.version == seen.version else "applied"
        return RedirectResponse(address(f"/lists/{own.name}", done=done), 303)

    def _form(
        self,
        visitor: Visitor,
        given: Mapping[str, str],
        refusal: RisklineError | None = None,
        preview: _Preview | None = None,
    ) -> Response:
        with self._database.read() as connection:
            own = policies.every_list(connection).get(given.get("list", "").strip())
        return show(
            visitor,
            "list_editor.html",
            refusal,
            own=own,
            given={name: given.get(name, "") for name in _FIELDS},
            preview=preview,
            four_eyes=self._four_eyes,
        )

    def _preview(self, own: AddressList, add: dict[str, Entry], remove: list[str]) -> _Preview:
        with self._database.read() as connection:
            edit = changes.try_list_change(connection, own, add, remove)
            present = policies.entries_among(connection, own.name, [*add])
            elsewhere = policies.listings(connection, add)
        warnings = list_warnings(add)
        warnings += (
            f"{quoted(key)} is not on this list" for key in remove if key not in edit.removed
        )
        warnings += (
            f"{quoted(add[key].written)} is also on the {other.kind.lower()} list {other.list}"
            for key, listings in elsewhere.items()
            for other in listings
            if other.kind is not own.kind
        )
        _, loosening = edit.split(own.kind)
        return _Preview(
            lines=[
                Line(key, entry, action)
                for action, entries in edit._asdict().items()
                for key, entry in entries.items()
            ],
            present=present,
            summary=edit.describe(0),
            awaiting=loosening.describe(0) if self._four_eyes and not loosening.is_empty else "",
            warnings=warnings,
        )


def _kind(form: Mapping[str, str]) -> ListKind:
    if (text := form.get("kind", "")).upper() not in ListKind.__members__:
        raise InvalidInputError(
            f"kind is {quoted(text)}; give one of {', '.join(ListKind).lower()}"
        )
    return ListKind(text.upper())


def _entries(form: Mapping[str, str]) -> tuple[dict[str, Entry], list[str]]:
    """Those to add, by key, and the keys to remove."""
    reason = limits.check_text("the reason", form.get("reason", "").strip(), REASON_BYTES)
    name = limits.check_text("the name", form.get("holder", "").strip(), NAME_BYTES)
    category = form.get("category", "").strip()
    category = category and read_category(category)
    add = {}
    for place, text in _addresses(form, "add"):
        listed = addresses.parse_listed(text, place)
        add[listed.key] = Entry(listed.written, reason, category, name)
    remove = [addresses.key(text) for _, text in _addresses(form, "remove")]
    if (count := len(add) + len(remove)) > limits.ROWS_PER_CALL:
        raise InvalidInputError(
            f"there are {count:,} addresses, and the limit is {limits.ROWS_PER_CALL:,}; "
            "use riskline lists import"
        )
    if not count:
        raise InvalidInputError("there is no address to add or remove; give one on each line")
    return add, remove


def _addresses(form: Mapping[str, str], field: str) -> Iterator[tuple[str, str]]:
    """Each with its place."""
    for number, line in enumerate(comparing.lines(form.get(field, "")), 1):
        if text := line.strip():
            place = f"line {number} to {field}:"
            yield place, limits.check_text(place, text)
