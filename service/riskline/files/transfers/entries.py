"""Reads one file, or one stream, row by row, and tells what was left out or may be missing."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TextIO

from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import Direction
from riskline.files import times
from riskline.files.decimal_mark import DecimalMark
from riskline.files.transfers import joins, records
from riskline.files.transfers.blind_spots import BlindSpots
from riskline.files.transfers.cells import Origin, Skip
from riskline.files.transfers.chain_choice import ChainChoice
from riskline.files.transfers.families import etl
from riskline.files.transfers.joins import Joins
from riskline.files.transfers.records import STANDARD_INPUT, Records
from riskline.files.transfers.rows import ReadRow, RowReader

# Explorers stop at these. The first is a page of Etherscan's API with a free key.
_ROW_LIMITS = (1_000, 5_000, 10_000)


@dataclass
class EntryReader:
    tell: Callable[[str], None]
    wei: bool = False
    decimal: DecimalMark | None = None
    chain: str = ""
    direction: Direction | None = None

    def __post_init__(self) -> None:
        self._chains = ChainChoice(self.chain)
        # None where no file needs another, so that each has only its own recent rows.
        self._joins: Joins | None = None

    def join(self, paths: Sequence[Path]) -> None:
        """Reads ahead what ethereum-etl's files leave to one another, if any of them does."""
        firsts = [
            (path, layout, row)
            for path in paths
            for _, layout, row in islice(records.of_file(path, self.decimal), 1)
        ]
        lacking = [(layout, row) for _, layout, row in firsts if joins.needs_others(row, layout)]
        own = [path for path, layout, _ in firsts if layout.origin is Origin.ETL]
        untimed = any(not row.time for _, row in lacking)
        traced = any(layout.mapper is etl.trace for layout, _ in lacking)
        if not (untimed or traced or (lacking and len(own) > 1)):
            return
        hashless = any(joins.lacks_hash(row, layout) for layout, row in lacking)
        known = Joins(recent_only=False, keep_hashes=hashless)
        for path in paths:
            if path in own:
                self._learn(records.of_file(path, self.decimal), known)
            elif untimed:
                for entry in replace(self, tell=lambda _: None).file(path):
                    time = times.moment(entry.transfer.time).isoformat()
                    known.learn_time(entry.transfer.chain, entry.transfer.block, time)
        self._joins = known

    def file(self, path: Path) -> Iterator[ReadRow]:
        def dates() -> Iterator[str]:
            return (row.day or row.time for _, _, row in records.of_file(path, self.decimal))

        return self._entries(records.of_file(path, self.decimal), times.Clock(dates))

    def stream(self, file: TextIO, name: str = STANDARD_INPUT) -> Iterator[ReadRow]:
        """JSON Lines or CSV. Reads no further than the row that it yields."""
        try:
            yield from self._entries(records.of_stream(file, self.decimal, name), times.Clock())
        except UnicodeDecodeError as error:
            raise InvalidInputError(f"{name} is not UTF-8 text") from error

    def _learn(self, rows: Records, known: Joins) -> None:
        for position, layout, row in rows:
            if layout.origin is Origin.ETL:
                try:
                    known.learn(row, layout, self._chains.stated(row, layout))
                except InvalidInputError as error:
                    raise _placed(error, rows, position) from None

    def _entries(self, rows: Records, clock: times.Clock) -> Iterator[ReadRow]:
        reader = RowReader(rows.name, self._chains, clock, rows.mark, self.wei, self.direction)
        known = self._joins or Joins(recent_only=True, keep_hashes=True)
        tally, blind_spots = _Tally(rows.name), BlindSpots(rows.name)
        for position, layout, row in rows:
            try:
                if layout.origin is Origin.ETL:
                    chain = self._chains.stated(row, layout)
                    if known is not self._joins:
                        known.learn(row, layout, chain)
                    row = known.completed(row, layout, chain)
                entry = reader.entry(row, layout)
            except InvalidInputError as error:
                raise _placed(error, rows, position) from None
            tally.add(position, layout.origin, entry)
            if not isinstance(entry, Skip):
                blind_spots.add(entry.transfer)
                yield entry
        for note in (*sorted(rows.notes), *tally.notes(), *blind_spots.notes()):
            self.tell(note)


class _Tally:
    def __init__(self, name: object) -> None:
        self._name = name
        self._rows = self._explorers_rows = self._assumed = self._position = 0
        self._skipped: Counter[Skip] = Counter()

    def add(self, position: int, origin: Origin, entry: ReadRow | Skip) -> None:
        # One row of a reply may hold several payments.
        if position != self._position:
            self._position = position
            self._rows += 1
            self._explorers_rows += origin not in (Origin.PLAIN, Origin.ETL)
        if isinstance(entry, Skip):
            self._skipped[entry] += 1
        elif entry.transfer.decimals_assumed:
            self._assumed += 1

    def notes(self) -> Iterator[str]:
        if not self._rows:
            yield f"{self._name} holds no transfers."
        if self._skipped:
            counts = (f"{skip.value}, {count:,}" for skip, count in self._skipped.most_common())
            yield f"{self._name} has rows that give no transfer: {'; '.join(counts)}."
        if self._explorers_rows in _ROW_LIMITS:
            yield (
                f"Warning: {self._name} has exactly {self._explorers_rows:,} rows, an explorer's "
                "limit, so the history is cut. Get the later pages, or export shorter periods, "
                "and give every file."
            )
        if self._assumed:
            yield (
                f"{self._name} does not give every token's decimals, so 18 are assumed where no "
                f"other file of this command does. Such rows: {self._assumed:,}."
            )


def _placed(error: InvalidInputError, rows: Records, position: int) -> InvalidInputError:
    return InvalidInputError(f"{rows.name} {rows.unit} {position}: {error}")
