"""Counts and sums of a customer's or an address's recent transfers, for rules with a window."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
        spans[hit.owner] = min(first, hit.time - window.length), max(last, hit.time)

    def write(connection: Connection) -> dict[str, list[Hit]]:
        hits.add(connection, [own.hit for own in counted])
        return hits.between(connection, spans, MOST_IN_A_WINDOW + len(counted))

    attach(facts, counted, database.write(write, synced=False), MOST_IN_A_WINDOW + len(counted))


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


def attach(
    facts: Facts, counted: Sequence[Counted], known: Mapping[str, list[Hit]], cut_at: int = -1
) -> None:
    """`known` is by owner. One with `cut_at` hits may have earlier ones too."""
    totals = {owner: _Totals(own, len(own) == cut_at) for owner, own in known.items()}
    by_row: dict[int, dict[str, Tally]] = defaultdict(dict)
    for row, window, hit in counted:
        by_row[row][window.name] = totals[hit.owner].between(hit.time - window.length, hit.time)
    for row, tallies in by_row.items():
        own = facts.details[row]
        assert own.screening
        facts.details[row] = replace(own, screening=own.screening._replace(tallies=tallies))


class _Totals:
    def __init__(self, known: list[Hit], cut: bool) -> None:
        # A withdrawal that is checked again counts once, as of its latest check.
        own = list({hit.transaction_id: hit for hit in sorted(known, key=_time)}.values())
        own.sort(key=_time)
        self._times, self._cut = list(map(_time, own)), cut
        self._usd = list(accumulate((hit.usd or Decimal(0) for hit in own), initial=Decimal(0)))
        self._unknown = list(accumulate((hit.usd is None for hit in own), initial=0))

    def between(self, after: int, through: int) -> Tally:
        start, end = bisect_right(self._times, after), bisect_right(self._times, through)
        if self._cut and not start:
            return Tally(max(end, MOST_IN_A_WINDOW), None)
        unknown = self._unknown[end] > self._unknown[start]
        return Tally(max(end - start, 1), None if unknown else self._usd[end] - self._usd[start])


def _time(hit: Hit) -> int:
    return hit.time
