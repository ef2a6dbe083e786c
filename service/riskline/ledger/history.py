"""The totals behind each of a batch's rows, from the latest summaries that will do."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from riskline.domain.transfers import Transfer
from riskline.ledger.totals import Totals
from riskline.ledger.viewpoint import Viewpoint
from riskline.store.backends.database import Connection
from riskline.store.ledger import pages, summaries
from riskline.store.ledger.pages import BEFORE_TIME, Page, Wanted
from riskline.store.ledger.summaries import HISTORIES, Sighting

_PAGE = 512
# Reading fewer transfers again costs less than saving a summary does.
_WORTH_A_SUMMARY = 4


class Summary(NamedTuple):
    """Totals that are worth saving, with the page that they were made from."""

    page: Page
    time: int
    content: str
    sightings: list[Sighting]


class Found(NamedTuple):
    # How many transfers they rest on.
    length: int
    # In the order of `domain.totals.NAMES`.
    values: list[float]


class Reading(NamedTuple):
    # None for a row that lies too far past its account's last summary.
    rows: list[Found | None]
    summaries: list[Summary]


def read(connection: Connection, rows: Sequence[Viewpoint], *, to_the_end: bool) -> Reading:
    """Unless `to_the_end`, it reads at most a page for each row."""
    reading = Reading([None] * len(rows), [])
    indices: dict[str, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        indices[row.account].append(index)
    walks = {account: _Walk(rows, own, reading) for account, own in indices.items()}
    while walks:
        wanted = [walk.wanted() for walk in walks.values()]
        found = HISTORIES.pages(connection, wanted, _PAGE)
        asked = [mark for page in found for mark in walks[page.account].open(page)]
        for account, mark, _ in summaries.seen(connection, asked):
            walks[account].totals.seen.add(mark)
        going_on = [account for account, walk in walks.items() if walk.read_page() or to_the_end]
        walks = {account: walks[account] for account in going_on if walks[account].waiting}
    return reading


def keep(connection: Connection, made: Sequence[Summary]) -> None:
    """Saves those whose pages are as they were when read. The caller holds the ledger."""
    wanted = [Wanted(own.page.account, own.page.start + 1, through=own.page.stop) for own in made]
    now = set(HISTORIES.pages(connection, wanted, _PAGE))
    good = [own for own in made if own.page in now]
    summaries.add_sightings(connection, (one for own in good for one in own.sightings))
    HISTORIES.save(connection, [(own.page.account, own.time, own.content) for own in good])


class _Walk:
    """One account's way through its history, a page at a time."""

    totals: Totals
    _page: Page
    _transfers: list[Transfer]
    _marks: list[list[str]]

    def __init__(self, rows: Sequence[Viewpoint], own: list[int], reading: Reading) -> None:
        self._rows, self._reading = rows, reading
        # The latest first.
        self.waiting = sorted(own, key=self._order, reverse=True) if len(own) > 1 else own
        self._first = rows[self.waiting[-1]]
        # The times that it has read through, and of the summary that it began at.
        self._through = self._began = BEFORE_TIME

    def wanted(self) -> Wanted:
        first, last = self._rows[self.waiting[-1]], self._rows[self.waiting[0]]
        return Wanted(first.account, first.time, self._through, last.time)

    def open(self, page: Page) -> list[Sighting]:
        """Returns the marks that it needs to know were seen before."""
        self._page, self._transfers = page, pages.in_order(page)
        if page.saved or self._through == BEFORE_TIME:
            self.totals = Totals.restored(self._first.address, self._first.chain, page.saved)
            self._began = page.start
        self._marks = list(map(self.totals.marks, self._transfers))
        if self._began == BEFORE_TIME:
            return []
        rows = (self._rows[index] for index in self.waiting)
        own = (self.totals.marks(row.transfer) for row in rows if row.transfer and row.unrecorded)
        return [(page.account, mark, self._began) for mark in set(chain(*self._marks, *own))]

    def read_page(self) -> bool:
        """Returns whether it reached any of its rows."""
        page, totals, waiting, rows = self._page, self.totals, self.waiting, self._rows
        before, sightings = len(waiting), []
        for transfer, marks in zip(self._transfers, self._marks, strict=True):
            while waiting and _comes_before(rows[waiting[-1]], transfer):
                self._answer()
            for mark in totals.add(transfer, marks):
                sightings.append((page.account, mark, transfer.time))
        while waiting and rows[waiting[-1]].time <= page.stop:
            self._answer()
        # A later page rests on this one, which may change before either is saved.
        if page.start == self._began and len(self._transfers) >= _WORTH_A_SUMMARY:
            made = Summary(page, self._transfers[-1].time, totals.saved(), sightings)
            self._reading.summaries.append(made)
        self._through = page.stop
        return len(waiting) < before

    def _answer(self) -> None:
        row, totals = self._rows[index := self.waiting.pop()], self.totals
        if row.transfer and row.unrecorded:
            totals = totals.after(row.transfer)
        self._reading.rows[index] = Found(totals.length, totals.values())

    def _order(self, index: int) -> bytes:
        transfer = self._rows[index].transfer
        return transfer.order if transfer else b"\xff"


def _comes_before(row: Viewpoint, transfer: Transfer) -> bool:
    if row.time != transfer.time or row.transfer is None:
        return row.time < transfer.time
    return row.transfer != transfer and row.transfer.order < transfer.order
