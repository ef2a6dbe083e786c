"""The exposure behind each of a batch's rows. It costs the same for any length of history."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction

from riskline.domain import assets
from riskline.domain.addresses import NOBODY
from riskline.domain.decisions import Exposure
from riskline.domain.policy import ListKind
from riskline.domain.transfers import END_OF_TIME, Direction
from riskline.ledger.exposure import following, paths, relays
from riskline.ledger.exposure.holdings import Holdings, Moment, Share, moments
from riskline.ledger.exposure.staleness import Staleness
from riskline.ledger.viewpoint import Viewpoint
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, policies, taints
from riskline.store.ledger.pages import Page, Wanted
from riskline.store.ledger.state import State

_CLEAN = Exposure()


def exposures(connection: Connection, rows: Sequence[Viewpoint], state: State) -> list[Exposure]:
    if not state.lists_version:
        return [_CLEAN] * len(rows)
    return _Reading(connection, rows, state).exposures()


class _Reading:
    def __init__(self, connection: Connection, rows: Sequence[Viewpoint], state: State) -> None:
        self._connection, self._rows, self._state = connection, rows, state
        self._shares: dict[int, Share] = {}
        # The rows that a listing settles, and those that their own account's backlog can change.
        self._settled: set[int] = set()
        self._relayed: set[int] = set()
        self._behind: set[int] = set()

    def exposures(self) -> list[Exposure]:
        own = {row.account for row in self._rows}
        traced = taints.traced(self._connection, own)
        self._settle_by_lists(own if self._state.backlog_time is not None else set(traced))
        self._read_holdings(set(traced))
        stale = self._behind | self._stale()
        sources = {share.source for share in self._shares.values()} - {""}
        ways = paths.ending_in(self._connection, sources)
        found = [_CLEAN] * len(self._rows)
        for index in stale | self._shares.keys():
            part, source = self._shares.get(index, Share())
            path, hops = ways.get(source, ((), 0))
            found[index] = Exposure(min(float(part), 1.0), path, hops, index in stale)
        return found

    def _settle_by_lists(self, own: set[str]) -> None:
        """A listed sender passes on 1 or 0, whatever it has received."""
        listed = policies.listings(self._connection, list(map(accounts.key_of, own)))
        for index, row in enumerate(self._rows):
            if row.account in own and row.transfer and row.direction is Direction.DEPOSIT:
                key = accounts.key_of(row.account)
                if key in listed or key == NOBODY:
                    self._settled.add(index)
                if key in listed and listed[key][0].kind is ListKind.DENY:
                    self._shares[index] = Share(Fraction(1))

    def _read_holdings(self, traced: set[str]) -> None:
        # Each account's rows, the latest first.
        waiting: dict[str, list[int]] = defaultdict(list)
        for index, row in enumerate(self._rows):
            if row.account in traced and index not in self._settled:
                waiting[row.account].append(index)
        for own in waiting.values():
            own.sort(key=self._time, reverse=True)
        while waiting:
            wanted = [
                Wanted(account, before=self._time(own[-1]), through=self._time(own[0]))
                for account, own in waiting.items()
            ]
            for page in taints.HISTORIES.pages(self._connection, wanted, following.LONGEST_SPAN):
                self._read_page(page, waiting[page.account])
            waiting = {account: own for account, own in waiting.items() if own}

    def _read_page(self, page: Page, waiting: list[int]) -> None:
        """Takes from `waiting` the rows that the page reaches, and at least one."""
        holdings, before = Holdings(page.saved), len(waiting)
        for moment in moments(page):
            while waiting and self._time(waiting[-1]) <= moment.time:
                index = waiting.pop()
                self._note(index, holdings, moment if self._time(index) == moment.time else None)
            holdings.receive(moment.receipts)
        while waiting and self._time(waiting[-1]) <= page.stop:
            self._note(waiting.pop(), holdings, None)
        if len(waiting) == before:
            # Only an account that is still being worked through has no holdings saved nearby.
            self._behind.update(waiting)
            while waiting:
                self._note(waiting.pop(), holdings, None)

    def _note(self, index: int, holdings: Holdings, moment: Moment | None) -> None:
        row = self._rows[index]
        asset = row.transfer.asset if row.transfer else assets.coin(row.chain).id
        share = holdings.share(asset)
        if moment and moment.receipts:
            share = max(share, self._share_within(index, holdings, moment, asset))
        if share.part:
            self._shares[index] = share

    def _share_within(self, index: int, holdings: Holdings, moment: Moment, asset: str) -> Share:
        row = self._rows[index]
        if row.direction is Direction.DEPOSIT and asset in relays.relayed_assets(moment):
            self._relayed.add(index)
            for identity, transfer, taint in moment.payments:
                if identity == row.identity and taint:
                    return Share(Fraction(taint.amount, transfer.amount or 1), taint.source)
        # A withdrawal must not dilute the exposure that it is judged by.
        after = Holdings(holdings.saved())
        after.receive(flow for flow in moment.receipts if flow.identity != row.identity)
        return after.share(asset)

    def _stale(self) -> set[int]:
        if (first := self._state.backlog_time) is None:
            return set()
        asked = {
            index: row
            for index, row in enumerate(self._rows)
            if row.time >= first and index not in self._settled and index not in self._behind
        }
        last = max((row.time for row in asked.values()), default=END_OF_TIME)
        search = Staleness(self._connection, first, last, len(asked))
        search.prepare({row.account for row in asked.values()})
        # The latest first: what is fresh by then is fresh for the earlier rows too.
        return {
            index
            for index, row in sorted(asked.items(), key=lambda item: -item[1].time)
            if search.is_stale(row.account, row.time, _own_receipt(row))
            or (index in self._relayed and search.has_work(row.account, row.time))
        }

    def _time(self, index: int) -> int:
        return self._rows[index].time


def _own_receipt(row: Viewpoint) -> tuple[int, str] | None:
    if row.transfer and row.direction is Direction.WITHDRAWAL:
        return row.time, accounts.named(row.transfer.sender, row.chain)
    return None
