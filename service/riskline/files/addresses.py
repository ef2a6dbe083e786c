"""Lists of addresses: one on each line, a table or JSON, each perhaps with a reason."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from riskline.domain import limits
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.policy import REASON_BYTES, listable
from riskline.files import headers, json_source, numbers, sheet_sources
from riskline.files.decimal_mark import DecimalMark
from riskline.files.sheet_sources import DelimitedSource, Sheet
from riskline.files.source import Records, Source, format_suffix
from riskline.files.table import check_readable, open_source

# As `headers.key` spells them, likeliest first.
_ADDRESSES = (
    *("address", "addresses", "walletaddress", "wallet", "wallets", "addr", "ethaddress"),
    *("account", "subjectid", "customerid", "transactionid", "id"),
)
_REASONS = (
    *("reason", "label", "etherscantag", "tag", "nametag", "name", "note", "notes", "comment"),
    *("description", "category"),
)
_UNPREFIXED = re.compile(r"[0-9a-fA-F]{40}")
_ON_A_CHAIN = re.compile(r"\s*(?:0[xX]\w+|[0-9A-Za-z]{25,})(?:\s.*)?")
_REMARKED = re.compile(r"(\S+)\s+#\s*(.*)")

# Where an entry is, its address, and its reason.
_Entries = Iterator[tuple[str, str, str]]


def read_addresses(path: Path) -> dict[str, str]:
    """Each address, as a list keeps it, with its reason; in the file's order."""
    reasons: dict[str, str] = {}
    for place, text, reason in _entries(path):
        try:
            address = checked_address(text)
            reason = limits.check_text("the reason", reason.strip(), REASON_BYTES)
        except InvalidInputError as error:
            raise InvalidInputError(f"{path} {place}: {error}") from None
        reasons[address] = reasons.get(address) or reason
    return reasons


def checked_address(text: str) -> str:
    if _UNPREFIXED.fullmatch(text := text.strip()):
        raise InvalidInputError(f"{quoted(text)} would match nothing; put 0x before it")
    return listable(numbers.check_unrounded("the address", text))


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
        if (found := _find(_ADDRESSES, cells)) is not None:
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
        yield place, cells[address], "" if reason is None else "".join(cells[reason : reason + 1])


def _refuse_as_header(source: Source, position: int, cells: list[str]) -> None:
    raise InvalidInputError(
        f"{source.path} {source.unit} {position}: {quoted(cells[0])} is not like the addresses "
        'below it; start a remark with #, or add a header that names the column "address"'
    )


def _columns(source: Source) -> _Entries:
    found = _find(_ADDRESSES, source.headers), _find(_REASONS, source.headers)
    if found[0] is None:
        raise InvalidInputError(f'{source.path} has no column "address"; name one so')
    for chunk in source.chunks([c for c in found if c is not None], DecimalMark.POINT):
        cells = map(numbers.to_cells, chunk.columns)
        for position, address, *reason in zip(chunk.positions, *cells, strict=True):
            yield f"{source.unit} {position}", address, "".join(reason)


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
    address, reason = _find(_ADDRESSES, names), _find(_REASONS, names)
    if address is not None and isinstance(listed := values[address], list):
        for position, value in enumerate(listed, 1):
            yield from _json_entries(json_source.Item("item", position, value), path)
    elif address is not None:
        text, why = item.texts([values[address], None if reason is None else values[reason]], path)
        yield place, text, why
    elif all(map(_ON_A_CHAIN.fullmatch, names)):
        for name, why in zip(names, item.texts(values, path), strict=True):
            yield place, name, why
    else:
        raise item.error(path, 'it has no "address"; give addresses, or objects that have one')


def _find(usual: Sequence[str], names: Sequence[str]) -> int | None:
    keys = list(map(headers.key, names))
    return next((keys.index(key) for key in usual if key in keys), None)
