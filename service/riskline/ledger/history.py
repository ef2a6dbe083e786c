"""The totals and habits behind each of a batch's rows, from the latest summaries that will do."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import chain
from typing import NamedTuple

from riskline.domain.features import FeatureSet
from riskline.domain.transfers import Transfer
from riskline.ledger.profile import Marks, Profile
from riskline.ledger.viewpoint import Viewpoint
from riskline.store.backends.database import Connection
from riskline.store.ledger import pages, summaries
from riskline.store.ledger.pages import BEFORE_TIME, Page, Wanted
from riskline.store.ledger.summaries import HISTORIES, Sighting

_PAGE = 512
# Reading fewer transfers again costs less than saving a summary does.
_WORTH_A_SUMMARY = 4


class Summary(NamedTuple):
    """A profile that is worth saving, with the page that it was made from."""

    page: Page
    time: int
    content: str
    sightings: list[Sighting]
    # Marks of receipts that were dust. Before late history came, they may have counted.
    passed_over: list[str]


class Found(NamedTuple):
    # How many transfers they rest on.
    length: int
    funded: bool
    # Each in the order of its names, and empty unless it was asked for.
    totals: list[float]
    habits: list[float]


class Reading(NamedTuple):
    # None for a row that lies too far past its account's last summary.
    rows: list[Found | None]
    summaries: list[Summary]


def read(
    connection: Connection,
    rows: Sequence[Viewpoint],
    sets: Collection[FeatureSet],
    *,
    to_the_end: bool,
) -> Reading:
    """Unless `to_the_end`, it reads at most a page for each row."""
    reading = Reading([None] * len(rows), [])
    indices: dict[str, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        indices[row.account].append(index)
    walks = {account: _Walk(rows, own, sets, reading) for account, own in indices.items()}
    while walks:
        wanted = [walk.wanted() for walk in walks.values()]
        found = HISTORIES.pages(connection, wanted, _PAGE)
        asked = [mark for page in found for mark in walks[page.account].open(page)]
        for account, mark, _ in summaries.seen(connection, asked):
            walks[account].profile.seen.add(mark)
        going_on = [account for account, walk in walks.items() if walk.read_page() or to_the_end]
        walks = {account: walks[account] for account in going_on if walks[account].waiting}
    return reading


def keep(connection: Connection, made: Sequence[Summary]) -> None:
    """Saves those whose pages are as they were when read. The caller holds the ledger."""
    wanted = [Wanted(own.page.account, own.page.start + 1, through=own.page.stop) for own in made]
    now = set(HISTORIES.pages(connection, wanted, _PAGE))
    good = [own for own in made if own.page in now]
    for own in good:
        if own.passed_over:
            summaries.drop_until(connection, own.page.account, own.passed_over, own.time)
    summaries.add_sightings(connection, (one for own in good for one in own.sightings))
    HISTORIES.save(connection, [(own.page.account, own.time, own.content) for own in good])


class _Walk:
    """One account's way through its history, a page at a time."""

    profile: Profile
    _page: Page
    _transfers: list[Transfer]
    _marks: list[Marks]

    def __init__(
        self,
        rows: Sequence[Viewpoint],
        own: list[int],
        sets: Collection[FeatureSet],
        reading: Reading,
    ) -> None:
        self._totals, self._habits = FeatureSet.TOTALS in sets, FeatureSet.HABITS in sets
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
            self.profile = Profile.restored(self._first.address, self._first.chain, page.saved)
            self._began = page.start
        self._marks = list(map(self.profile.marks, self._transfers))
        if self._began == BEFORE_TIME:
            return []
        rows = (self._rows[index] for index in self.waiting)
        absent = (row.transfer for row in rows if row.unrecorded or row.withdrawn)
        marks = chain(*self._marks, *map(self.profile.marks, filter(None, absent)))
        return [(page.account, mark, self._began) for mark in set(chain.from_iterable(marks))]

    def read_page(self) -> bool:
        """Returns whether it reached any of its rows."""
        page, profile, waiting, rows = self._page, self.profile, self.waiting, self._rows
        before, sightings, passed_over = len(waiting), [], set()
        for transfer, marks in zip(self._transfers, self._marks, strict=True):
            while waiting and _comes_before(rows[waiting[-1]], transfer):
                self._answer()
            while waiting and rows[waiting[-1]].transfer == transfer:
                self._answer(is_next=True)
            for mark in profile.add(transfer, marks):
                sightings.append((page.account, mark, transfer.time))
            if mark := profile.passed_over(transfer, marks):
                passed_over.add(mark)
        while waiting and rows[waiting[-1]].time <= page.stop:
            self._answer()
        # A later page rests on this one, which may change before either is saved.
        if page.start == self._began and len(self._transfers) >= _WORTH_A_SUMMARY:
            end = self._transfers[-1].time
            made = Summary(page, end, profile.saved(), sightings, [*passed_over])
            self._reading.summaries.append(made)
        self._through = page.stop
        return len(waiting) < before

    def _answer(self, *, is_next: bool = False) -> None:
        """Habits are read before the row's own transfer, and totals with it."""
        row, profile = self._rows[index := self.waiting.pop()], self.profile
        totals, own = profile.totals, row.transfer if is_next or row.unrecorded else None
        self._reading.rows[index] = Found(
            length=totals.length + bool(own and totals.counts(own)),
            funded=profile.is_funded(row.transfer),
            totals=(totals.after(own) if own else totals).values() if self._totals else [],
            habits=profile.habits.values(row.transfer) if self._habits else [],
        )

    def _order(self, index: int) -> bytes:
        transfer = self._rows[index].transfer
        return transfer.order if transfer else b"\xff"


def _comes_before(row: Viewpoint, transfer: Transfer) -> bool:
    if row.time != transfer.time or row.transfer is None:
        return row.time < transfer.time
    return row.transfer != transfer and row.transfer.order < transfer.order
