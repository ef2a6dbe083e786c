"""What every explorer offers, and its rows as the file readers map them."""

import io
import json
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import msgspec

from riskline.domain.coverage import Point
from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import Source, Transfer
from riskline.files.transfers.entries import EntryReader
from riskline.files.transfers.rows import ReadRow
from riskline.sources.wire import Wire

# Of one listing of one address, in one fetch. The next fetch goes on from there.
MOST_ROWS = 10_000

Record = dict[str, Any]


class Page(NamedTuple):
    rows: list[ReadRow]
    # Set on a listing's last page if it stops short: the last block that it has whole.
    cut_after: Point | None = None


class Explorer(Protocol):
    wire: Wire

    async def final(self) -> Point:
        """The newest block that is final enough."""

    async def transaction(self, name: str) -> list[Transfer]: ...

    async def block_hash(self, block: int) -> str:
        """Empty where its transfers name none."""

    def history(self, address: str, after: Point | None, through: Point) -> AsyncIterator[Page]:
        """Each of its listings in turn, the oldest rows first."""

    def before(self, payment: Transfer) -> AsyncIterator[list[ReadRow]]:
        """Its sender's listings of that asset, a page at a time, backward from the payment."""


def decoded(content: bytes) -> Any:
    """A token's name may be any bytes at all, and must not spoil its holder's history."""
    try:
        return json.loads(content.decode(errors="replace"))
    except ValueError:
        raise msgspec.DecodeError from None


def read_rows(chain: str, records: Iterable[Mapping[str, Any]]) -> list[ReadRow]:
    if not (text := "".join(f"{json.dumps(record)}\n" for record in records)):
        return []
    rows = list(EntryReader(lambda _: None, chain=chain).stream(io.StringIO(text), "its reply"))
    # With a field missing, a row would pass for one of a plain table, in other units.
    if any(row.transfer.source is Source.TABLE for row in rows):
        raise InvalidInputError("a row lacks a field that its listing always has")
    return rows


def with_fields(record: Record, names: Iterable[str]) -> Record:
    """A file's unknown column is refused, but a field that an explorer adds must stop nothing."""
    return {name: record[name] for name in names if name in record}
