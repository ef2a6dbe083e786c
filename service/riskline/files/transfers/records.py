"""A file or a stream as rows of cells, each with its layout."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Protocol, TextIO

from riskline.domain.errors import InvalidInputError
from riskline.files import headers, json_source, numbers, sheet_sources
from riskline.files.decimal_mark import DecimalMark
from riskline.files.source import Fraction, format_suffix, lines
from riskline.files.table import Table, check_readable
from riskline.files.transfers import layouts
from riskline.files.transfers.cells import Layout, Origin, Row
from riskline.files.transfers.families import etl, trongrid

STANDARD_INPUT = "standard input"

_NUMBERS = ("amount", "amount_out", "value_usd")
# Tron's explorers keep a token's facts in an object of their own.
_NESTED = ("token_info", "tokenInfo")

# A row's position in its file, its layout, and its cells.
Record = tuple[int, Layout, Row]


class Records(Protocol):
    name: object
    # What positions count: "line", "row" or "item".
    unit: str
    # For the user, once the rows are read.
    notes: set[str]

    @property
    def mark(self) -> DecimalMark | None:
        """None where each cell must settle it."""

    def __iter__(self) -> Iterator[Record]: ...


def of_file(path: Path, decimal: DecimalMark | None) -> Records:
    check_readable(path)
    if format_suffix(path) not in json_source.SUFFIXES:
        return _Table(path, decimal)
    notes: set[str] = set()
    return _Objects(path, json_source.file_items(path, notes), decimal, notes)


def of_stream(file: TextIO, decimal: DecimalMark | None, name: str) -> Records:
    """JSON Lines or CSV. Reads no further than the row that it yields."""
    text, top = lines(file, name), []
    for line in text:
        top.append(line)
        if line.strip():
            break
    if not "".join(top).lstrip().startswith(("{", "[")):
        return _Delimited(chain(top, text), sheet_sources.delimiter_of(top), decimal)
    notes: set[str] = set()
    items = json_source.items(chain(top, text), name, notes)
    return _Objects(name, items, decimal, notes)


class _Table:
    def __init__(self, path: Path, decimal: DecimalMark | None) -> None:
        self.name: object = path
        self._table = table = Table(path, None, decimal)
        self.unit, self.notes = table.source.unit, table.source.notes
        try:
            self._layout = layout = _table_layout(table.source.headers)
        except InvalidInputError as error:
            headers.check_present(table.source)
            raise InvalidInputError(f"{path}: {error}") from None
        for name in layout.columns.values():
            if f"{headers.canonical(name)}_1" in table.renamed:
                raise InvalidInputError(f"{path} has two columns called {name}; remove one")

    @property
    def mark(self) -> DecimalMark | None:
        layout = self._layout
        if not layout.has_transfers:
            return None
        # Etherscan writes 1,100 for eleven hundred, unless a spreadsheet has saved the file since.
        resaved = layout.origin is Origin.PLAIN or self._table.source.may_use_decimal_comma
        names = [layout.columns[part] for part in _NUMBERS if part in layout.columns]
        return self._table.decimal_mark(names, None if resaved else DecimalMark.POINT)

    def __iter__(self) -> Iterator[Record]:
        layout = self._layout
        for chunk in self._table.chunks(list(layout.columns.values())):
            columns = dict(zip(layout.columns, chunk.columns, strict=True))
            cells = {part: numbers.to_cells(column) for part, column in columns.items()}
            for part in columns.keys() & _NUMBERS:
                if numbers.mark_of(columns[part], DecimalMark.COMMA) is DecimalMark.POINT:
                    cells[part] = list(map(Fraction, cells[part]))
            rows = zip(*(cells.get(part) or repeat("") for part in Row._fields), strict=False)
            yield from zip(chunk.positions, repeat(layout), map(Row._make, rows), strict=False)


class _Objects:
    """Each object has a layout of its own, since a stream mixes them."""

    def __init__(
        self,
        name: object,
        items: Iterator[json_source.Item],
        mark: DecimalMark | None,
        notes: set[str],
    ) -> None:
        self.name = name
        self.unit = "line"
        self.mark = mark
        self.notes = notes
        self._items = items
        self._known: dict[tuple[str, ...], tuple[Layout, list[str]]] = {}

    def __iter__(self) -> Iterator[Record]:
        for item in self._items:
            self.unit = item.unit
            fields = _flat(item.fields(self.name))
            try:
                if trongrid.is_transaction(fields):
                    for row in trongrid.rows(json_source.as_dicts(item.value)):
                        yield item.position, trongrid.TRANSACTIONS, row
                    continue
                layout, wanted = self._layout(fields)
            except InvalidInputError as error:
                raise item.error(self.name, str(error)) from None
            # A token's name may be any bytes at all.
            if isinstance(name := fields.get(key := layout.columns.get("token_name", "")), str):
                fields[key] = name.encode(errors="replace").decode()
            yield item.position, layout, Row._make(item.texts(map(fields.get, wanted), self.name))

    def _layout(self, fields: Mapping[str, object]) -> tuple[Layout, list[str]]:
        """Also each part's key, which for a missing part is one that no object has."""
        if (keys := tuple(fields)) not in self._known:
            try:
                layout = layouts.recognise(keys)
            except InvalidInputError:
                if not etl.is_other_item(fields):
                    raise
                layout = etl.OTHER_ITEM
            self._known[keys] = layout, [layout.columns.get(part, "\0") for part in Row._fields]
        return self._known[keys]


class _Delimited:
    def __init__(self, text: Iterator[str], delimiter: str, mark: DecimalMark | None) -> None:
        self.name: object = STANDARD_INPUT
        self.unit = "line"
        self.mark = mark
        self.notes: set[str] = set()
        self._lines = sheet_sources.delimited(text, delimiter, STANDARD_INPUT)
        self._advice = sheet_sources.quoting_advice(delimiter)

    def __iter__(self) -> Iterator[Record]:
        place = f"{STANDARD_INPUT} line"
        for line, header in islice(self._lines, 1):
            names = sheet_sources.without_numbering(header)
            try:
                layout = _table_layout(names)
                _check_unique(layout, names)
            except InvalidInputError as error:
                raise InvalidInputError(f"{place} {line}: {error}") from None
            found = {part: names.index(name) for part, name in layout.columns.items()}
            for line, cells in sheet_sources.aligned(self._lines, names, place, self._advice):
                row = Row._make(cells[found[p]].strip() if p in found else "" for p in Row._fields)
                yield line, layout, row


def _table_layout(names: list[str]) -> Layout:
    layout = layouts.recognise(names)
    if layout.mapper is layouts.NFTS.mapper:
        raise InvalidInputError("it lists NFTs, which have no amounts to follow; leave it out")
    return layout


def _check_unique(layout: Layout, names: list[str]) -> None:
    keys = list(map(headers.key, names))
    for name in layout.columns.values():
        if keys.count(headers.key(name)) > 1:
            raise InvalidInputError(f"it has two columns called {name}; remove one")


def _flat(fields: dict[str, object]) -> dict[str, object]:
    for key in _NESTED:
        if isinstance(pairs := fields.get(key), tuple) and pairs:
            del fields[key]
            fields.update((f"{key}.{inner}", value) for inner, value in pairs)
    return fields
