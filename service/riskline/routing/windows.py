"""Counts and sums of a customer's or an address's recent transfers, for rules with a window."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from riskline.domain import addresses
from riskline.domain.decisions import Tally
from riskline.routing.facts import Facts
from riskline.routing.rules import MOST_IN_A_WINDOW, Policy, Window
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import hits
from riskline.store.ledger.hits import Hit

_UNKNOWN = Decimal("Infinity")


class Counted(NamedTuple):
    """A row that falls in a window."""

    row: int
    window: Window
    hit: Hit


def count(database: Database, policy: Policy, facts: Facts) -> None:
    """Gives the rows their tallies. Storing them first lets calls that race see one another."""
    if not (counted := list(hits_of(policy.windows, facts))):
        return
    spans: dict[str, tuple[int, int]] = {}
    for _, window, hit in counted:
        first, last = spans.get(hit.owner, (hit.time, hit.time))
        spans[hit.owner] = min(first, hit.time - window.length), max(last, hit.time + window.length)

    def write(connection: Connection) -> dict[str, list[Hit]]:
        hits.add(connection, [own.hit for own in counted])
        return hits.between(connection, spans, MOST_IN_A_WINDOW + len(counted))

    totals = _totals(database.write(write, synced=False), MOST_IN_A_WINDOW + len(counted))
    new = {own.hit.transaction_id for own in counted}
    lengths = {own.hit.owner: own.window.length for own in counted}
    earliest = {owner: first + lengths[owner] for owner, (first, _) in spans.items()}
    ahead = {owner: _Ahead(totals[owner], new, earliest[owner], lengths[owner]) for owner in spans}
    _give(facts, counted, lambda own: ahead[own.hit.owner].fullest(own.hit.time))


def hits_of(windows: Iterable[Window], facts: Facts) -> Iterator[Counted]:
    """A transfer whose value is unknown may match, and so counts. A failed one does not."""
    for window in windows:
        for row in facts.matching(window.conditions).possibly:
            screening = facts.details[row].screening if row in facts.details else None
            if screening and screening.transfer and not screening.transfer.failed:
                who = facts.subject_ids[row] if window.by == "customer" else screening.address
                hit = Hit(
                    owner=f"{window.name} {addresses.key(who)}",
                    time=screening.transfer.time,
                    transaction_id=facts.transaction_ids[row],
                    usd=screening.value and screening.value.usd,
                )
                yield Counted(row, window, hit)


def attach(facts: Facts, counted: Sequence[Counted], known: Mapping[str, list[Hit]]) -> None:
    """As if the hits, which are by owner, had come in order of time."""
    totals = _totals(known)
    _give(facts, counted, lambda own: totals[own.hit.owner].until(own.hit.time, own.window.length))


def _give(facts: Facts, counted: Sequence[Counted], tally: Callable[[Counted], Tally]) -> None:
    by_row: dict[int, dict[str, Tally]] = defaultdict(dict)
    for one in counted:
        by_row[one.row][one.window.name] = tally(one)
    for row, tallies in by_row.items():
        own = facts.details[row]
        assert own.screening
        facts.details[row] = replace(own, screening=own.screening._replace(tallies=tallies))


class _Totals:
    def __init__(self, known: list[Hit], cut: bool) -> None:
        # A withdrawal that is checked again counts once, as of its latest check.
        own = list({hit.transaction_id: hit for hit in sorted(known, key=_time)}.values())
        own.sort(key=_time)
        self.hits = own
        self._times, self._cut = list(map(_time, own)), cut
        self._usd = list(accumulate((hit.usd or Decimal(0) for hit in own), initial=Decimal(0)))
        self._unknown = list(accumulate((hit.usd is None for hit in own), initial=0))

    def until(self, time: int, length: int) -> Tally:
        start, end = bisect_right(self._times, time - length), bisect_right(self._times, time)
        if self._cut and not start:
            return Tally(max(end, MOST_IN_A_WINDOW), None)
        unknown = self._unknown[end] > self._unknown[start]
        return Tally(max(end - start, 1), None if unknown else self._usd[end] - self._usd[start])


class _Ahead:
    """The windows of later transfers that were decided first, and so without a late arrival."""

    def __init__(self, totals: _Totals, new: Collection[str], after: int, length: int) -> None:
        self._totals, self._length = totals, length
        later = (hit for hit in totals.hits if hit.time > after and hit.transaction_id not in new)
        self._times = list(map(_time, later))
        tallies = [totals.until(time, length) for time in self._times]
        self._counts = [count for count, _ in tallies]
        self._sums = [_UNKNOWN if usd is None else usd for _, usd in tallies]

    def fullest(self, time: int) -> Tally:
        """Of its own window and those that it falls in. Otherwise newest first would pass."""
        own = slice(bisect_right(self._times, time), bisect_left(self._times, time + self._length))
        count, usd = self._totals.until(time, self._length)
        most = max([_UNKNOWN if usd is None else usd, *self._sums[own]])
        return Tally(max([count, *self._counts[own]]), None if most == _UNKNOWN else most)


def _totals(known: Mapping[str, list[Hit]], cut_at: int = -1) -> dict[str, _Totals]:
    """An owner with `cut_at` hits may have earlier ones too."""
    return {owner: _Totals(own, len(own) == cut_at) for owner, own in known.items()}


def _time(hit: Hit) -> int:
    return hit.time
