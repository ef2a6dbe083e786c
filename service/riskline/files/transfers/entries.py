"""Reads one file, or one stream, row by row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from pathlib import Path
from typing import TextIO

from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import Kind
from riskline.files import headers, json_source, numbers, sheet_sources, times
from riskline.files.decimal_mark import DecimalMark
from riskline.files.source import format_suffix, lines
from riskline.files.table import Table, open_source
from riskline.files.transfers import layouts
from riskline.files.transfers.layouts import Layout, Origin, Row
from riskline.files.transfers.rows import ReadRow, RowReader

STANDARD_INPUT = "standard input"

# Etherscan's site and its API stop at these.
_ROW_LIMITS = (5_000, 10_000)


@dataclass
class EntryReader:
    tell: Callable[[str], None]
    wei: bool = False
    decimal: DecimalMark | None = None
    # For ethereum-etl's CSV files of tokens and traces, which have no times.
    block_times: dict[int, int] = field(default_factory=dict)

    def file(self, path: Path) -> Iterator[tuple[Origin, ReadRow]]:
        if _is_json(path):
            rows = self._objects(json_source.file_items(path), path)
        else:
            rows = self._table(Table(path, None, self.decimal))
        count, layout = 0, None
        for count, (layout, entry) in enumerate(rows, 1):  # noqa: B007
            if entry:
                yield layout.origin, entry
        if layout is None:
            self.tell(f"{path} holds no transfers.")
            return
        if layout.origin in (Origin.WEB, Origin.API) and count in _ROW_LIMITS:
            self.tell(
                f"Warning: {path} has exactly {count:,} rows, Etherscan's limit, so history is "
                "probably missing. Export it in shorter periods, and give every file."
            )
        if layout.origin is Origin.WEB and layout.kind is Kind.TOKEN:
            self.tell(
                f"{path} does not give its tokens' decimals, so 18 are assumed where no other "
                "file of this command does."
            )

    def stream(self, file: TextIO) -> Iterator[ReadRow]:
        """JSON Lines or CSV. Reads no further than the row that it yields."""
        text = lines(file, STANDARD_INPUT)
        try:
            top = []
            for line in text:
                top.append(line)
                if line.strip():
                    break
            if "".join(top).lstrip().startswith(("{", "[")):
                items = json_source.items(chain(top, text), STANDARD_INPUT)
                rows = self._objects(items, STANDARD_INPUT)
            else:
                rows = self._delimited(chain(top, text), sheet_sources.delimiter_of(top))
            yield from (entry for _, entry in rows if entry)
        except UnicodeDecodeError as error:
            raise InvalidInputError(f"{STANDARD_INPUT} is not UTF-8 text") from error

    def learn_times(self, paths: Sequence[Path]) -> list[Path]:
        """Returns the files that hold transfers: not ethereum-etl's files of blocks."""
        keys = {path: set(map(headers.key, open_source(path).headers)) for path in paths}
        blocks = [path for path in paths if keys[path] >= {"number", "timestamp", "parenthash"}]
        untimed = [path for path in paths if keys[path].isdisjoint(layouts.USUAL_TIMES)]
        if any("blocknumber" in keys[path] for path in untimed):
            for path in paths:
                if path in blocks and not _is_json(path):
                    self._learn_blocks(Table(path))
                elif path not in untimed:
                    quiet = EntryReader(lambda _: None, self.wei, self.decimal)
                    for _, (transfer, *_) in quiet.file(path):
                        if transfer.block is not None:
                            self.block_times[transfer.block] = transfer.time
        return [path for path in paths if path not in blocks or _is_json(path)]

    def _learn_blocks(self, table: Table) -> None:
        for chunk in table.chunks(["number", "timestamp"]):
            cells = map(numbers.to_cells, chunk.columns)
            for position, number, time in zip(chunk.positions, *cells, strict=True):
                try:
                    self.block_times[int(number)] = times.instant(time)
                except (ValueError, InvalidInputError):
                    raise table.error(position, "its number or timestamp cannot be read") from None

    def _table(self, table: Table) -> Iterator[tuple[Layout, ReadRow | None]]:
        try:
            layout = layouts.recognise(table.source.headers)
        except InvalidInputError as error:
            headers.check_present(table.source)
            raise InvalidInputError(f"{table.path}: {error}") from None
        names = list(layout.columns.values())
        if repeated := [name for name in names if f"{headers.canonical(name)}_1" in table.renamed]:
            raise InvalidInputError(
                f"{table.path} has two columns called {repeated[0]}; remove one"
            )
        # Etherscan writes 1,100 for eleven hundred, unless a spreadsheet has saved the file since.
        as_written = layout.origin is not Origin.PLAIN and not table.source.may_use_decimal_comma
        mark = table.decimal_mark(layout.amounts, DecimalMark.POINT if as_written else None)
        for chunk in table.chunks(names):
            columns = dict(zip(layout.columns, chunk.columns, strict=True))
            reader = self._reader(layout, numbers.mark_of(columns["amount"], mark))
            cells = {part: numbers.to_cells(column) for part, column in columns.items()}
            rows = zip(*(cells.get(part) or repeat("") for part in Row._fields), strict=False)
            for position, row in zip(chunk.positions, map(Row._make, rows), strict=True):
                try:
                    yield layout, reader.entry(row)
                except InvalidInputError as error:
                    raise table.error(position, str(error)) from None
        for note in sorted(table.source.notes):
            self.tell(note)

    def _objects(
        self, items: Iterator[json_source.Item], name: object
    ) -> Iterator[tuple[Layout, ReadRow | None]]:
        """Each object has a layout of its own, since a stream mixes them."""
        known: dict[tuple[str, ...], tuple[RowReader, list[str | None]]] = {}
        for item in items:
            fields = item.fields(name)
            if layouts.is_other_item(fields):
                continue
            try:
                if (keys := tuple(fields)) not in known:
                    layout = layouts.recognise(keys)
                    wanted = [layout.columns.get(part) for part in Row._fields]
                    known[keys] = self._reader(layout, self.decimal), wanted
                reader, wanted = known[keys]
            except InvalidInputError as error:
                raise item.error(name, str(error)) from None
            row = Row._make(item.texts(map(fields.get, wanted), name))  # type: ignore[arg-type]
            try:
                yield reader.layout, reader.entry(row)
            except InvalidInputError as error:
                raise item.error(name, str(error)) from None

    def _delimited(
        self, text: Iterator[str], delimiter: str
    ) -> Iterator[tuple[Layout, ReadRow | None]]:
        records = sheet_sources.delimited(text, delimiter, STANDARD_INPUT)
        place, advice = f"{STANDARD_INPUT} line", sheet_sources.quoting_advice(delimiter)
        for line, names in islice(records, 1):
            try:
                reader = self._reader(layouts.recognise(names), self.decimal)
            except InvalidInputError as error:
                raise InvalidInputError(f"{place} {line}: {error}") from None
            found = {part: names.index(name) for part, name in reader.layout.columns.items()}
            for line, cells in sheet_sources.aligned(records, names, place, advice):
                row = Row._make(cells[found[p]].strip() if p in found else "" for p in Row._fields)
                try:
                    yield reader.layout, reader.entry(row)
                except InvalidInputError as error:
                    raise InvalidInputError(f"{place} {line}: {error}") from None

    def _reader(self, layout: Layout, mark: DecimalMark | None) -> RowReader:
        return RowReader(layout, mark, self.block_times, wei=self.wei)


def _is_json(path: Path) -> bool:
    return format_suffix(path) in json_source.SUFFIXES
