"""Money that arrives and leaves in one moment.

Order inside a transaction says nothing, and many sources give none inside a block. So the legs of
accounts that both receive and send in a moment, its relays, are solved together:

- What an account gets for another asset in a transaction carries the share of what it gave.
- Traders share any taint that a relay paid them, and that what they gave does not explain.
- Otherwise a relay passes on what it received: in the same asset, or across a transaction's assets.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from riskline.ledger.exposure import circles, moments, roles
from riskline.ledger.exposure.holdings import Share
from riskline.ledger.exposure.moments import Leg
from riskline.ledger.exposure.roles import Passes
from riskline.store.backends.database import Connection
from riskline.store.ledger.taints import Part, Taint

# Each round carries taint through one more exchange of assets.
_MOST_ROUNDS = 32
# Traders in a batch get slightly different prices, so a smaller unexplained share is noise.
_UNEXPLAINED = Fraction(1, 10)
# Shares are rounded up to this, or a long chain's fractions would grow without bound.
_GRAIN = 2**128

# An account, an asset and, for a service, a transaction.
_Pool = tuple[str, str, str]
# An account and a transaction.
_Party = tuple[str, str]
# A pool and a transaction, for what it paid there to traders.
_Payout = tuple[_Pool, str]


class Tangle(NamedTuple):
    """Relays that are joined to one another in a moment."""

    relays: dict[str, Passes]
    legs: list[Leg]


def around(connection: Connection, start: Collection[str], time: int) -> Tangle:
    relays: dict[str, Passes] = {}
    legs: dict[str, Leg] = {}
    asked = frontier = set(start)
    while frontier:
        role_of = roles.of_accounts(connection, frontier)
        passing = [(own, time) for own in frontier if role_of[own].passes is not Passes.NOTHING]
        neighbours: set[str] = set()
        for (account, _), moment in moments.at(connection, passing).items():
            for leg in moment.relayed(role_of[account]):
                relays[account] = role_of[account].passes
                legs[leg.identity] = leg
                neighbours.update((leg.sender, leg.payee))
        frontier = neighbours - asked
        asked = asked | frontier
    return Tangle(relays, [legs[identity] for identity in sorted(legs)])


def solve(tangle: Tangle) -> dict[str, Taint]:
    """The taint of each of its legs, by identity. Of their present ones it reads the own parts."""
    solver = _Solver(tangle)
    categories = sorted({name for leg in tangle.legs for name in leg.taint.own_parts})
    found = {category: solver.parts(category) for category in categories}
    solved = {}
    for leg in tangle.legs:
        own, swapped = leg.taint.own_parts, solver.is_swapped(leg)
        if swapped or leg.sender in solver.reached:
            mine = {name: of[leg.identity] for name, of in found.items() if leg.identity in of}
            parts = {name: carried for name, (carried, _) in mine.items()}
            passed = {name: part for name, (_, part) in mine.items() if part.amount}
            solved[leg.identity] = Taint(parts, own, passed if swapped else None, leg.taint.paid_to)
        else:
            solved[leg.identity] = Taint(own, paid_to=leg.taint.paid_to)
    return solved


class _Trade(NamedTuple):
    """An account's legs in a transaction where it gave some assets and got others."""

    # By asset: those that it received more of than it sent, and the reverse.
    got: dict[str, list[Leg]]
    gave: dict[str, list[Leg]]
    # What it got and sent none of.
    kept: set[str]


class _Arrivals(NamedTuple):
    """The share that first reaches each payout. Later rounds only add its echoes."""

    surely: dict[_Payout, Share]
    # A trade among several assets passes on the share of its most tainted one.
    at_most: dict[_Payout, Share]


class _Solver:
    def __init__(self, tangle: Tangle) -> None:
        self._relays, self._legs = tangle
        self.reached = _reached(tangle)
        self._into: dict[_Pool, list[Leg]] = defaultdict(list)
        self._out_of: dict[_Pool, list[Leg]] = defaultdict(list)
        self._links = {leg.identity: self._link(leg) for leg in self._legs}
        gross = Counter[tuple[_Pool, _Pool]]()
        for leg in self._legs:
            link = self._links[leg.identity]
            self._out_of[link[0]].append(leg)
            self._into[link[1]].append(leg)
            gross[link] += leg.transfer.amount
        self._gross = dict(sorted(gross.items()))
        pools = sorted(pool for pool in self._out_of if pool[0] in self.reached)
        self._net, self._circles, self._order = circles.untangle(self._gross, pools)
        self._trades = _trades(self._legs, self.reached)
        self._payouts: dict[_Payout, list[Leg]] = defaultdict(list)
        for pool in self._order:
            for leg in filter(self.is_swapped, self._out_of[pool]):
                self._payouts[pool, leg.transfer.hash].append(leg)

    def is_swapped(self, leg: Leg) -> bool:
        trade = self._trades.get((leg.payee, leg.transfer.hash))
        return trade is not None and leg.received in trade.kept

    def parts(self, category: str) -> dict[str, tuple[Part, Part]]:
        """By identity: what each leg carries, and what its sender passed on.

        A part of nothing only shows the way that taint passed.
        """
        own = {leg.identity: _own_share([leg], category) for leg in self._legs}
        passing, pooled = dict(own), dict[_Pool, Share]()
        across: dict[_Party, Share] = {}
        given: dict[_Party, Share] = {}
        first = _Arrivals({}, {})
        unexplained: dict[str, Share] = {}

        def traded(leg: Leg) -> Share:
            return _larger(own[leg.identity], given.get((leg.payee, leg.transfer.hash), Share()))

        def carried(leg: Leg) -> Share:
            if not self.is_swapped(leg):
                return passing[leg.identity]
            if more := unexplained.get(leg.identity):
                return Share(min(traded(leg).part + more.part, Fraction(1)), more.source)
            return traded(leg)

        for _ in range(min(2 * len(self._trades) + 2, _MOST_ROUNDS)):
            for pool in self._order:
                arrived = [(leg, carried(leg)) for leg in self._into[pool]]
                pooled[pool] = self._pooled(pool, arrived, category)
                for leg in self._out_of[pool]:
                    party, share = (leg.sender, leg.transfer.hash), pooled[pool]
                    if party in across and leg.sent in self._trades[party].gave:
                        share = _larger(share, across[party])
                    passing[leg.identity] = share
            before = across, given, unexplained
            across = {party: _got(trade, passing) for party, trade in self._trades.items()}
            given = {party: self._gave(trade, pooled) for party, trade in self._trades.items()}
            self._note_arrivals(first, pooled, passing, category)
            unexplained = self._unexplained(first, traded)
            if (across, given, unexplained) == before:
                break

        circling = self._circling(pooled)
        found = {}
        for leg in self._legs:
            share = _with_circles(carried(leg), circling.get(self._links[leg.identity], []))
            if share.part or passing[leg.identity].part:
                passed = _part(leg, passing[leg.identity], category)
                carries = _part(leg, share, category) if share.part else Part(0, passed.source)
                found[leg.identity] = carries, passed
        return found

    def _note_arrivals(
        self,
        first: _Arrivals,
        pooled: Mapping[_Pool, Share],
        passing: Mapping[str, Share],
        category: str,
    ) -> None:
        for (pool, transaction), legs in self._payouts.items():
            trade = self._trades.get((pool[0], transaction))
            is_exact = trade is None or len(trade.got) == len(trade.gave) == 1
            at_most = passing[legs[0].identity]
            surely = at_most if is_exact else pooled[pool]
            for noted, share in (first.surely, surely), (first.at_most, at_most):
                if share.part > _own_share(legs, category).part:
                    noted.setdefault((pool, transaction), share)

    def _unexplained(self, first: _Arrivals, traded: Callable[[Leg], Share]) -> dict[str, Share]:
        """By swapped leg. Without this, giving a little clean money would wash any amount."""
        found: dict[str, Share] = {}
        with_outlet = {
            (leg.sender, leg.transfer.hash)
            for leg in self._legs
            if not self.is_swapped(leg) or traded(leg).part
        }
        for (pool, transaction), legs in self._payouts.items():
            # Where taint has no other way out, even an upper bound is better than losing it.
            noted = first.surely if (pool[0], transaction) in with_outlet else first.at_most
            share = noted.get((pool, transaction), Share())
            explained = sum(_amount(leg) * traded(leg).part for leg in legs)
            part = share.part - Fraction(explained) / sum(map(_amount, legs))
            if part > _UNEXPLAINED:
                found |= {leg.identity: Share(_rounded(part), share.source) for leg in legs}
        return found

    def _link(self, leg: Leg) -> tuple[_Pool, _Pool]:
        def pool(account: str, asset: str) -> _Pool:
            apart = self._relays.get(account) is Passes.WITHIN_A_TRANSACTION
            return account, asset, leg.transfer.hash if apart else ""

        return pool(leg.sender, leg.sent), pool(leg.payee, leg.received)

    def _on_balance(self, leg: Leg) -> Fraction:
        link = self._links[leg.identity]
        return Fraction(leg.transfer.amount * self._net[link], self._gross[link])

    def _pooled(self, pool: _Pool, arrived: list[tuple[Leg, Share]], category: str) -> Share:
        """It passes on its receipts of the moment, and its own money for the rest."""
        before = _own_share(self._out_of[pool], category)
        parts = [(self._on_balance(leg) * share.part, leg.identity) for leg, share in arrived]
        if not any(part for part, _ in parts):
            return before
        received = sum(self._on_balance(leg) for leg, _ in arrived)
        sent = sum(map(self._on_balance, self._out_of[pool]))
        tainted = sum(part for part, _ in parts) + before.part * max(sent - received, 0)
        return _larger(before, Share(_rounded(tainted / max(received, sent)), max(parts)[1]))

    def _gave(self, trade: _Trade, pooled: Mapping[_Pool, Share]) -> Share:
        largest = (max(legs, key=_amount) for legs in trade.gave.values())
        return max(
            Share(pooled[self._links[leg.identity][0]].part, leg.identity) for leg in largest
        )

    def _circling(
        self, pooled: Mapping[_Pool, Share]
    ) -> dict[tuple[_Pool, _Pool], list[tuple[Fraction, Share]]]:
        """By link: each part of it that went round, with the largest share that it met."""
        found: dict[tuple[_Pool, _Pool], list[tuple[Fraction, Share]]] = defaultdict(list)
        for amount, circle in self._circles:
            worst = max(pooled[pool] for pool in circle)
            for link in pairwise(circle):
                found[link].append((Fraction(amount, self._gross[link]), worst))
        return found


def _part(leg: Leg, share: Share, category: str) -> Part:
    """Rounded up, so that taint never fades out within a moment."""
    own = leg.taint.own_parts.get(category, Part(0, ""))
    amount = max(math.ceil(leg.transfer.amount * share.part), own.amount)
    return Part(min(amount, leg.transfer.amount), share.source)


def _with_circles(share: Share, circling: Iterable[tuple[Fraction, Share]]) -> Share:
    """Without this, a round trip would wash money."""
    part, source = share
    for portion, worst in circling:
        if worst.part > share.part:
            source = source if part else worst.source
            part += portion * (worst.part - share.part)
    return Share(part, source)


def _reached(tangle: Tangle) -> set[str]:
    """The relays that had taint before this moment, and those that any tainted money can get to."""
    payees: dict[str, list[str]] = defaultdict(list)
    waiting: list[str] = []
    for leg in tangle.legs:
        payees[leg.sender].append(leg.payee)
        if leg.taint.own_parts:
            waiting += leg.sender, leg.payee
    reached: set[str] = set()
    while waiting:
        if (account := waiting.pop()) in tangle.relays and account not in reached:
            reached.add(account)
            waiting += payees[account]
    return reached


def _trades(legs: Iterable[Leg], reached: Collection[str]) -> dict[_Party, _Trade]:
    received: dict[_Party, dict[str, list[Leg]]] = defaultdict(lambda: defaultdict(list))
    sent: dict[_Party, dict[str, list[Leg]]] = defaultdict(lambda: defaultdict(list))
    for leg in legs:
        received[leg.payee, leg.transfer.hash][leg.received].append(leg)
        sent[leg.sender, leg.transfer.hash][leg.sent].append(leg)

    def more(one: Mapping[str, list[Leg]], other: Mapping[str, list[Leg]]) -> dict[str, list[Leg]]:
        return {
            asset: own
            for asset, own in one.items()
            if sum(map(_amount, own)) > sum(map(_amount, other.get(asset, ())))
        }

    trades = {}
    for party in (party for party in received if party in sent and party[0] in reached):
        got, gave = more(received[party], sent[party]), more(sent[party], received[party])
        if got and gave:
            trades[party] = _Trade(got, gave, got.keys() - sent[party].keys())
    return trades


def _got(trade: _Trade, passing: Mapping[str, Share]) -> Share:
    """Assets cannot be weighed against one another without prices, so the most tainted counts."""
    found = []
    for legs in trade.got.values():
        parts = [(_amount(leg) * passing[leg.identity].part, leg.identity) for leg in legs]
        tainted = sum((part for part, _ in parts), Fraction(0))
        found.append(Share(_rounded(tainted / sum(map(_amount, legs))), max(parts)[1]))
    return max(found)


def _own_share(payments: list[Leg], category: str) -> Share:
    """Their sender's share before this moment."""
    own = [leg.taint.own_parts[category] for leg in payments if category in leg.taint.own_parts]
    if not own:
        return Share()
    tainted = sum(part.amount for part in own)
    return Share(Fraction(tainted, sum(map(_amount, payments))), own[0].source)


def _larger(first: Share, second: Share) -> Share:
    """Of equals the first, whose way back is the shorter."""
    return second if second.part > first.part else first


def _rounded(part: Fraction) -> Fraction:
    return part if part.denominator <= _GRAIN else Fraction(math.ceil(part * _GRAIN), _GRAIN)


def _amount(leg: Leg) -> int:
    return leg.transfer.amount
