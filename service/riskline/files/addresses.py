"""Lists of addresses: one on each line, a table or JSON, each perhaps with a reason."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from riskline.domain import limits
from riskline.domain.addresses import parse_listed
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.policy import REASON_BYTES
from riskline.files import headers, json_source, numbers, sheet_sources
from riskline.files.decimal_mark import DecimalMark
from riskline.files.sheet_sources import DelimitedSource, Sheet
from riskline.files.source import Records, Source, format_suffix
from riskline.files.table import check_readable, open_source

# As `headers.key` spells them, likeliest first.
_ADDRESSES = ("address", "addresses", "walletaddress", "wallet", "wallets", "addr", "ethaddress")
_LISTED = (*_ADDRESSES, "account", "subjectid", "customerid", "transactionid", "id")
_REASONS = (
    "reason",
    "label",
    "etherscantag",
    "tag",
    "nametag",
    "name",
    "note",
    "notes",
    "comment",
    "description",
    "category",
)
_EVM = re.compile(r"0x[0-9a-fA-F]{40}")
_ADDRESS = re.compile(
    r"\b(?:(?:0[xX]|41)[0-9a-fA-F]{40}|(?i:bc1[0-9a-z]{38,87})|"
    r"(?![0-9a-fA-F]+\b)[T13][1-9A-HJ-NP-Za-km-z]{32,33})\b"
)
_ON_A_CHAIN = re.compile(r"\s*(?:0[xX]\w+|[0-9A-Za-z]{25,})(?:\s.*)?")
_REMARKED = re.compile(r"(\S+)\s+#\s*(.*)")

# Where an entry is, its address, and its reason.
_Entries = Iterator[tuple[str, str, str]]


def read_addresses(path: Path, tell: Callable[[str], None] | None = None) -> dict[str, str]:
    """Each address, as a list keeps it, with its reason; in the file's order.

    Published lists have addresses whose capitals fail the checksum. With `tell`, such a one is
    taken, with a warning. Without it, the file is refused.
    """
    reasons: dict[str, str] = {}
    for place, text, reason in _entries(path):
        try:
            address = _listed(text.strip(), f"{path} {place}", tell)
            reason = limits.check_text("the reason", reason.strip(), REASON_BYTES)
        except InvalidInputError as error:
            raise InvalidInputError(f"{path} {place}: {error}") from None
        reasons[address] = reasons.get(address) or reason
    return reasons


def _listed(text: str, place: str, tell: Callable[[str], None] | None) -> str:
    try:
        return parse_listed(numbers.check_unrounded("the address", text)).written
    except InvalidInputError:
        if tell is None or not _EVM.fullmatch(text):
            raise
    tell(f"Warning: {place}: the capitals of {text} fail its checksum, so check its digits.")
    return parse_listed(text.lower()).written


def _check_taken(place: str, column: str, text: str, reason: str, others: Iterable[str]) -> None:
    """Refuses to list a row's id while its address, in another column, would go unlisted."""
    is_named = headers.key(column) in _ADDRESSES
    if _ADDRESS.fullmatch(text.strip()) or (is_named and _ON_A_CHAIN.fullmatch(text)):
        return
    for other in others:
        # A reason may well mention an address.
        find = _ADDRESS.fullmatch if other == reason else _ADDRESS.search
        if other != text and (found := find(other.strip())):
            raise InvalidInputError(
                f"{place}: {quoted(column)} is {quoted(text)}, but the address {found[0]} is "
                'elsewhere in it; put what is to be listed under "address", or leave out the rest'
            )


def _entries(path: Path) -> _Entries:
    check_readable(path)
    if format_suffix(path) in json_source.SUFFIXES:
        return _json(path)
    source = open_source(path, _CommentedSource)
    return _sheet(source) if isinstance(source, Sheet) else _columns(source)


class _CommentedSource(DelimitedSource):
    def _lines(self) -> Iterator[str]:
        return ("\n" if line.lstrip().startswith("#") else line for line in super()._lines())


def _sheet(source: Sheet) -> _Entries:
    """The header is optional. Without one, the address comes first and any reason next."""
    records = source.records()
    top = list(islice(records, sheet_sources.TOP_ROWS))
    address, reason, start = 0, None, 0
    for row, (_, cells) in enumerate(top):
        if any(map(_ON_A_CHAIN.fullmatch, cells)):
            reason = 1
            if row or not _ON_A_CHAIN.fullmatch(cells[0]):
                _refuse_as_header(source, *top[0])
            break
        if (found := _find(_LISTED, cells)) is not None:
            address, reason, start = found, _find(_REASONS, cells), row + 1
            break
    else:
        if top and any(map(str.strip, top[0][1][1:])):
            _refuse_as_header(source, *top[0])
    rows: Records = chain(top[start:], records)
    if start:
        place, advice = f"{source.path} {source.unit}", "put a reason with commas in quotes"
        names = top[start - 1][1]
        padded = ((at, cells + [""] * (len(names) - len(cells))) for at, cells in rows)
        rows = sheet_sources.aligned(source.without_total(padded), names, place, advice)
    for position, cells in rows:
        place = f"{source.unit} {position}"
        if remarked := _REMARKED.fullmatch(cells[address].strip()):
            yield place, remarked[1], ", ".join([remarked[2], *cells[address + 1 :]])
            continue
        if not start and any(map(_ON_A_CHAIN.fullmatch, cells[1:2])) and " " not in cells[1]:
            raise InvalidInputError(f"{source.path} {place} has several addresses; give one a line")
        why = "" if reason is None else "".join(cells[reason : reason + 1])
        column = top[start - 1][1][address] if start else "address"
        _check_taken(f"{source.path} {place}", column, cells[address], why, cells)
        yield place, cells[address], why


def _refuse_as_header(source: Source, position: int, cells: list[str]) -> None:
    raise InvalidInputError(
        f"{source.path} {source.unit} {position}: {quoted(cells[0])} is not like the addresses "
        'below it; start a remark with #, or add a header that names the column "address"'
    )


def _columns(source: Source) -> _Entries:
    address, reason = _find(_LISTED, source.headers), _find(_REASONS, source.headers)
    if address is None:
        raise InvalidInputError(f'{source.path} has no column "address"; name one so')
    for chunk in source.chunks(range(len(source.headers)), DecimalMark.POINT):
        columns = map(numbers.to_cells, chunk.columns)
        for position, *cells in zip(chunk.positions, *columns, strict=True):
            place = f"{source.unit} {position}"
            why = "" if reason is None else cells[reason]
            _check_taken(
                f"{source.path} {place}", source.headers[address], cells[address], why, cells
            )
            yield place, cells[address], why


def _json(path: Path) -> _Entries:
    for item in json_source.file_items(path):
        yield from _json_entries(item, path)


def _json_entries(item: json_source.Item, path: Path) -> _Entries:
    place = f"{item.unit} {item.position}"
    if isinstance(item.value, str):
        yield place, item.texts([item.value], path)[0], ""
        return
    fields = item.fields(path)
    names, values = list(fields), list(fields.values())
    address, reason = _find(_LISTED, names), _find(_REASONS, names)
    if address is not None and isinstance(listed := values[address], list):
        others = item.texts((value for value in values if value is not listed), path)
        for position, value in enumerate(listed, 1):
            if isinstance(value, str):
                _check_taken(f"{path} {place}", names[address], value, "", others)
            yield from _json_entries(json_source.Item("item", position, value), path)
    elif address is not None:
        text, why = item.texts([values[address], None if reason is None else values[reason]], path)
        _check_taken(f"{path} {place}", names[address], text, why, item.texts(values, path))
        yield place, text, why
    elif all(map(_ON_A_CHAIN.fullmatch, names)):
        for name, why in zip(names, item.texts(values, path), strict=True):
            yield place, name, why
    else:
        raise item.error(path, 'it has no "address"; give addresses, or objects that have one')


def _find(usual: Sequence[str], names: Sequence[str]) -> int | None:
    keys = list(map(headers.key, names))
    return next((keys.index(key) for key in usual if key in keys), None)
