"""Reads many accounts' histories in one query, each from the last state that was saved for it.

A moment is all of an account's transfers that have one time. A page holds whole moments.
"""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from riskline.domain.transfers import END_OF_TIME, Transfer
from riskline.store.backends import bulk

BEFORE_TIME = -1

# Finds each page's ends through the indexes alone, and only then reads its rows.
_PAGES = """, started AS MATERIALIZED (
    SELECT account, through, coalesce((SELECT max(time) FROM {saved} s
        WHERE s.account = wanted.account AND time >= after AND time < before), after) AS start
    FROM wanted
), ended AS MATERIALIZED (
    SELECT account, start, {{least}}(through,
        coalesce((SELECT time FROM transfers WHERE sender = account AND time > start
            ORDER BY time LIMIT 1 OFFSET ?), through),
        coalesce((SELECT time FROM transfers WHERE payee = account AND time > start
            ORDER BY time LIMIT 1 OFFSET ?), through)) AS stop
    FROM started
)
SELECT account, start, stop,
    (SELECT content FROM {saved} s WHERE s.account = ended.account AND time = start),
    (SELECT {{joined}}({row}, ',') FROM transfers t
        WHERE sender = account AND time > start AND time <= stop),
    (SELECT {{joined}}({row}, ',') FROM transfers t
        WHERE payee = account AND time > start AND time <= stop AND sender <> payee)
FROM ended"""
_OUTDATED = (
    "SELECT account, since FROM wanted WHERE (SELECT max(time) FROM {saved} s "
    "WHERE s.account = wanted.account) >= since"
)

_decode_transfers = msgspec.json.Decoder(list[Transfer]).decode


class Wanted(NamedTuple):
    account: str
    # The page starts at the last saved state before this time,
    before: int = END_OF_TIME
    # or here, if that is later.
    after: int = BEFORE_TIME
    through: int = END_OF_TIME


class Page(NamedTuple):
    """The transfers after `start` and up to `stop`, still as text."""

    account: str
    start: int
    stop: int
    # The state at `start`, if one was saved.
    saved: str | None
    sent: str | None
    received: str | None

    @property
    def rows(self) -> str:
        return f"[{','.join(filter(None, (self.sent, self.received)))}]"


class Histories:
    """The transfers of accounts, beside one table of saved states."""

    def __init__(self, saved: sa.Table, row: str = "content") -> None:
        """`row` is SQL for the JSON of the transfer `t`."""
        self._table = saved
        self._pages = bulk.EachQuery(
            _PAGES.format(saved=saved.name, row=row),
            len(Page._fields),
            account=str,
            before=int,
            after=int,
            through=int,
        )
        self._outdated = bulk.EachQuery(
            _OUTDATED.format(saved=saved.name), 2, account=str, since=int
        )
        self._drop = bulk.Query(f"DELETE FROM {saved.name} WHERE account = ? AND time >= ?")

    def pages(self, connection: sa.Connection, wanted: Sequence[Wanted], size: int) -> list[Page]:
        """A page ends with the moment of its `size`th payment or receipt."""
        return list(map(Page._make, self._pages.rows(connection, wanted, size - 1, size - 1)))

    def save(self, connection: sa.Connection, states: Sequence[tuple[str, int, str]]) -> None:
        """Takes accounts, times and contents."""
        columns = self._table.c.keys()
        bulk.insert_rows(connection, self._table, columns, list(states), on_conflict="DO NOTHING")

    def forget(self, connection: sa.Connection, since: Mapping[str, int]) -> None:
        """Drops each account's states from a time on."""
        for account, time in self._outdated.rows(connection, list(since.items())):
            self._drop.rows(connection, account, time)


def in_order(page: Page) -> list[Transfer]:
    transfers = _decode_transfers(page.rows)
    # The full order costs a hash for each transfer.
    tied = len({transfer.time for transfer in transfers}) < len(transfers)
    transfers.sort(key=attrgetter("order" if tied else "time"))
    return transfers


def whole(
    connection: sa.Connection, histories: Histories, account: str, size: int
) -> Iterator[Transfer]:
    """Oldest first."""
    after = BEFORE_TIME
    while after < END_OF_TIME:
        [page] = histories.pages(connection, [Wanted(account, BEFORE_TIME, after)], size)
        yield from in_order(page)
        after = page.stop
