"""Lists of addresses: one on each line, a table or JSON, each perhaps with a reason."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from riskline.domain import limits
from riskline.domain.addresses import Address, parse_listed
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.policy import REASON_BYTES
from riskline.files import headers, json_source, numbers, sheet_sources
from riskline.files.decimal_mark import DecimalMark
from riskline.files.sheet_sources import DelimitedSource, Sheet
from riskline.files.source import Records, Source, format_suffix
from riskline.files.spreadsheet import from_text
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
    "note",
    "notes",
    "comment",
    "description",
)
# The columns of a row's reason, category and name.
_DETAILS = (_REASONS, ("category",), ("name", "customer", "customerid"))
_EVM = re.compile(r"0x[0-9a-fA-F]{40}")
_ADDRESS = re.compile(
    r"\b(?:(?:0[xX]|41)[0-9a-fA-F]{40}|(?i:bc1[0-9a-z]{38,87})|"
    r"(?![0-9a-fA-F]+\b)[T13][1-9A-HJ-NP-Za-km-z]{32,33})\b"
)
_ON_A_CHAIN = re.compile(r"\s*(?:0[xX]\w+|[0-9A-Za-z]{25,})(?:\s.*)?")
_REMARKED = re.compile(r"(\S+)\s+#\s*(.*)")

_OPENS_A_CELL = re.compile(r'(?:^|[,;\t|]) *"')


class Row(NamedTuple):
    """As the file has it."""

    place: str
    address: str
    reason: str = ""
    category: str = ""
    name: str = ""


def read_addresses(path: Path, tell: Callable[[str], None] | None = None) -> dict[str, str]:
    """Each address, as a list keeps it, with its reason; in the file's order."""
    reasons: dict[str, str] = {}
    for row in address_rows(path):
        place = f"{path} {row.place}"
        try:
            address = listed_address(row.address, place, tell).written
            reason = limits.check_text("the reason", row.reason.strip(), REASON_BYTES)
        except InvalidInputError as error:
            raise InvalidInputError(f"{place}: {error}") from None
        reasons[address] = reasons.get(address) or reason
    return reasons


def address_rows(path: Path) -> Iterator[Row]:
    check_readable(path)
    if format_suffix(path) in json_source.SUFFIXES:
        return _json(path)
    source = open_source(path, _CommentedSource)
    return _sheet(source) if isinstance(source, Sheet) else _columns(source)


def listed_address(text: str, place: str, tell: Callable[[str], None] | None) -> Address:
    """Published lists have addresses whose capitals fail the checksum.

    With `tell`, such a one is taken, with a warning. Without it, it is refused.
    """
    text = text.strip()
    try:
        return parse_listed(numbers.check_unrounded("the address", text))
    except InvalidInputError:
        if tell is None or not _EVM.fullmatch(text):
            raise
    tell(f"Warning: {place}: the capitals of {text} fail its checksum, so check its digits.")
    return parse_listed(text.lower())


def _check_taken(path: Path, row: Row, column: str, others: Iterable[str]) -> None:
    """Refuses to list a row's id while its address, in another column, would go unlisted."""
    text = row.address
    is_named = headers.key(column) in _ADDRESSES
    if _ADDRESS.fullmatch(text.strip()) or (is_named and _ON_A_CHAIN.fullmatch(text)):
        return
    for other in others:
        # A reason may well mention an address.
        find = _ADDRESS.fullmatch if other in (row.reason, row.name) else _ADDRESS.search
        if other != text and (found := find(other.strip())):
            raise InvalidInputError(
                f"{path} {row.place}: {quoted(column)} is {quoted(text)}, but the address "
                f'{found[0]} is elsewhere in it; put what is to be listed under "address", '
                "or leave out the rest"
            )


class _CommentedSource(DelimitedSource):
    def _lines(self) -> Iterator[str]:
        # A reason in quotes may span lines, and one of them may start with #.
        in_quotes = False
        for line in super()._lines():
            if not in_quotes and line.lstrip().startswith("#"):
                yield "\n"
                continue
            if line.count('"') % 2:
                in_quotes = not in_quotes and bool(_OPENS_A_CELL.search(line))
            yield line


def _sheet(source: Sheet) -> Iterator[Row]:
    """The header is optional. Without one, the address comes first and any reason next."""
    records = source.records()
    top = list(islice(records, sheet_sources.TOP_ROWS))
    address = start = 0
    details: list[int | None] = []
    for above, (_, cells) in enumerate(top):
        if any(map(_ON_A_CHAIN.fullmatch, cells)):
            details = [1]
            if above or not _ON_A_CHAIN.fullmatch(cells[0]):
                _refuse_as_header(source, *top[0])
            break
        if (found := _find(_LISTED, cells)) is not None:
            address = found
            details = _find_details(cells)
            start = above + 1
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
            row = Row(place, remarked[1], *_cells_at(details, cells))
            rest = [row.reason] if start else cells[address + 1 :]
            yield row._replace(reason=", ".join(filter(None, [remarked[2], *rest])))
            continue
        if not start and any(map(_ON_A_CHAIN.fullmatch, cells[1:2])) and " " not in cells[1]:
            raise InvalidInputError(f"{source.path} {place} has several addresses; give one a line")
        row = Row(place, cells[address], *map(from_text, _cells_at(details, cells)))
        column = top[start - 1][1][address] if start else "address"
        _check_taken(source.path, row, column, cells)
        yield row


def _refuse_as_header(source: Source, position: int, cells: list[str]) -> None:
    raise InvalidInputError(
        f"{source.path} {source.unit} {position}: {quoted(cells[0])} is not like the addresses "
        'below it; start a remark with #, or add a header that names the column "address"'
    )


def _columns(source: Source) -> Iterator[Row]:
    address = _find(_LISTED, source.headers)
    details = _find_details(source.headers)
    if address is None:
        raise InvalidInputError(f'{source.path} has no column "address"; name one so')
    for chunk in source.chunks(range(len(source.headers)), DecimalMark.POINT):
        columns = map(numbers.to_cells, chunk.columns)
        for position, *cells in zip(chunk.positions, *columns, strict=True):
            row = Row(f"{source.unit} {position}", cells[address], *_cells_at(details, cells))
            _check_taken(source.path, row, source.headers[address], cells)
            yield row


def _json(path: Path) -> Iterator[Row]:
    for item in json_source.file_items(path):
        yield from _json_rows(item, path)


def _json_rows(item: json_source.Item, path: Path) -> Iterator[Row]:
    place = f"{item.unit} {item.position}"
    if isinstance(item.value, str):
        yield Row(place, item.texts([item.value], path)[0])
        return
    fields = item.fields(path)
    names, values = list(fields), list(fields.values())
    address = _find(_LISTED, names)
    if address is not None and isinstance(listed := values[address], list):
        others = item.texts((None if value is listed else value for value in values), path)
        shared = Row(place, "", *_cells_at(_find_details(names), others))
        for position, value in enumerate(listed, 1):
            if isinstance(value, str):
                _check_taken(path, Row(place, value), names[address], others)
            for row in _json_rows(json_source.Item("item", position, value), path):
                yield row._replace(category=row.category or shared.category)
    elif address is not None:
        cells = item.texts(values, path)
        row = Row(place, cells[address], *_cells_at(_find_details(names), cells))
        _check_taken(path, row, names[address], cells)
        yield row
    elif all(map(_ON_A_CHAIN.fullmatch, names)):
        for name, why in zip(names, item.texts(values, path), strict=True):
            yield Row(place, name, why)
    else:
        raise item.error(path, 'it has no "address"; give addresses, or objects that have one')


def _find_details(names: Sequence[str]) -> list[int | None]:
    return [_find(usual, names) for usual in _DETAILS]


def _cells_at(columns: Sequence[int | None], cells: Sequence[str]) -> list[str]:
    return ["" if column is None or column >= len(cells) else cells[column] for column in columns]


def _find(usual: Sequence[str], names: Sequence[str]) -> int | None:
    keys = list(map(headers.key, names))
    return next((keys.index(key) for key in usual if key in keys), None)
