"""The files of one list, in any mix of layouts, as its entries."""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path

from riskline.domain import limits
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.policy import NAME_BYTES, REASON_BYTES, SANCTIONS, Entry, read_category
from riskline.files import ofac
from riskline.files.addresses import address_rows, listed_address
from riskline.files.source import format_suffix, open_bytes
from riskline.files.table import check_readable
from riskline.files.tagpacks import read_tagpack

_START_BYTES = 4_096
_WEB_PAGE = re.compile(r"<(?:!doctype\s+html|html|head|body|title|h1|script)\b", re.IGNORECASE)
_TAGPACK_FIELD = re.compile(r"^(?:title|creator|header|tags):\s", re.MULTILINE)
# An id, a name, and nine more cells before the remarks. OFAC writes a blank as -0-.
_SDN_ROW = re.compile(r'\d+,".*?",(?:(?:-0- ?|"[^"]*"),){9}(?:-0-|")')
_SDN_COMMENT = re.compile(r'\d+,"')
_OTHER_OFAC_ROW = re.compile(r"\d+\b.*[,|@ ]-0-(?![^\s,|@])")


class _Layout(Enum):
    PLAIN = auto()
    TAGPACK = auto()
    SDN_XML = auto()
    SDN_CSV = auto()
    SDN_COMMENTS = auto()


def read_list(
    paths: Sequence[Path],
    *,
    category: str = "",
    tell: Callable[[str], None],
    trusting: bool = False,
) -> dict[str, Entry]:
    """Entries by `Address.key`, in the files' order.

    `category` is that of entries which name none. Of a TagPack, it chooses the tags.
    `trusting` is for a list that clears what it holds, where a doubtful address is refused.
    """
    layouts = {path: _layout(path) for path in paths}
    comments = [path for path, layout in layouts.items() if layout is _Layout.SDN_COMMENTS]
    if comments and _Layout.SDN_CSV not in layouts.values():
        raise InvalidInputError(
            f"{comments[0]} holds only the ends of OFAC's remarks; give SDN.CSV with it"
        )
    entries: dict[str, Entry] = {}
    for path, layout in layouts.items():
        if trusting and layout in (_Layout.SDN_XML, _Layout.SDN_CSV):
            raise InvalidInputError(
                f"{path} is OFAC's list of sanctioned parties; import it as a deny or watch list"
            )
        match layout:
            case _Layout.PLAIN:
                found = _read_plain(path, category, None if trusting else tell)
            case _Layout.TAGPACK:
                found = read_tagpack(path, category, tell, trusting=trusting)
            case _Layout.SDN_XML:
                found = ofac.read_xml(path, tell)
            case _Layout.SDN_CSV:
                found = ofac.read_csv(path, comments, tell)
            case _Layout.SDN_COMMENTS:
                continue
        for key, entry in found:
            entries[key] = _merged(entries[key], entry) if key in entries else entry
    return entries


def as_lists(paths: Sequence[Path]) -> list[list[Path]]:
    """Each file is a list, but OFAC's two CSV files are one."""
    pair = [own for own in paths if _layout(own) in (_Layout.SDN_CSV, _Layout.SDN_COMMENTS)]
    return [[own] for own in paths if own not in pair] + [pair] * bool(pair)


def _layout(path: Path) -> _Layout:
    """By content where it can be, since a download may have any name."""
    check_readable(path)
    if path.is_dir():
        return _Layout.PLAIN
    with open_bytes(path) as file:
        start = file.read(_START_BYTES).decode("utf-8-sig", "replace").lstrip()
    if start.startswith("<"):
        if _WEB_PAGE.search(start):
            raise InvalidInputError(f"{path} is a web page, not a list; download the file itself")
        return _Layout.SDN_XML
    if _SDN_ROW.match(start):
        return _Layout.SDN_CSV
    if "comments" in path.name.lower() and (not start or _SDN_COMMENT.match(start)):
        return _Layout.SDN_COMMENTS
    if _OTHER_OFAC_ROW.match(start):
        raise InvalidInputError(
            f"{path} line 1 is from OFAC, but is no row of SDN.CSV; {ofac.WHAT_TO_GIVE}"
        )
    if format_suffix(path) in (".yaml", ".yml") or _starts_a_tagpack(start):
        return _Layout.TAGPACK
    return _Layout.PLAIN


def _starts_a_tagpack(start: str) -> bool:
    first = next((line for line in start.splitlines() if line[:1].isalpha()), "")
    return bool(re.match(r"\w+:(?: |$)", first) and _TAGPACK_FIELD.search(start))


def _read_plain(
    path: Path, category: str, tell: Callable[[str], None] | None
) -> Iterator[tuple[str, Entry]]:
    if "," in category:
        raise InvalidInputError(
            f"{path} is no TagPack, so it takes one category, not {quoted(category)}; give one"
        )
    otherwise = read_category(category) if category else ""
    for row in address_rows(path):
        place = f"{path} {row.place}"
        try:
            address = listed_address(row.address, place, tell)
            entry = Entry(
                written=address.written,
                reason=limits.check_text("the reason", row.reason.strip(), REASON_BYTES),
                category=read_category(row.category) if row.category.strip() else otherwise,
                name=limits.check_text("the name", row.name.strip(), NAME_BYTES),
            )
        except InvalidInputError as error:
            raise InvalidInputError(f"{place}: {error}") from None
        yield address.key, entry


def _merged(first: Entry, second: Entry) -> Entry:
    """The first stands, unless only the second is of sanctions. The other fills its blanks."""
    if second.category == SANCTIONS != first.category:
        first, second = second, first
    return Entry(
        written=first.written,
        reason=first.reason or second.reason,
        category=first.category or second.category,
        name=first.name or second.name,
    )
