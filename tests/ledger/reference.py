"""The rules of exposure as a plain loop over time, in fractions."""

import functools
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import groupby, product
from typing import NamedTuple

WETH = "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2"
USDT = "0xdac17f958d2ee523a2206206994597c13d831ec7"
LEAST = {
    ("ethereum", "ETH"): 10**16,
    ("base", "ETH"): 10**16,
    ("ethereum", WETH): 10**16,
    ("ethereum", USDT): 10**7,
}
CATEGORIES = ("deny", "watch")


class Move(NamedTuple):
    """Its ends are pools: an address, a chain and an asset."""

    transfer: object
    start: tuple
    end: tuple


def move(one):
    if one.payee == WETH:
        return Move(one, (one.sender, one.chain, "ETH"), (one.sender, one.chain, WETH))
    if one.sender == WETH:
        return Move(one, (one.payee, one.chain, WETH), (one.payee, one.chain, "ETH"))
    return Move(one, (one.sender, one.chain, one.asset), (one.payee, one.chain, one.asset))


def total(moves):
    return sum(own.transfer.amount for own in moves)


class Reference:
    def __init__(self, transfers, kinds):
        self.kinds = kinds
        self.received, self.held = Counter(), Counter()
        self.tainted, self.tainted_held = Counter(), Counter()
        self.moves = [move(one) for one in transfers if one.amount and one.moves_funds]
        # By transfer and category: what it would be judged by as a deposit.
        self.passed = defaultdict(dict)
        by_time = sorted(self.moves, key=lambda own: own.transfer.time)
        for _, moment in groupby(by_time, lambda own: own.transfer.time):
            self.take(tuple(moment))

    def share(self, pool, category, least):
        of_received = Fraction(self.tainted[pool, category]) / (self.received[pool] or 1)
        return max(
            of_received, self.tainted_held[pool, category] / Fraction(max(self.held[pool], least))
        )

    def take(self, moment):
        carried = {category: self.carried(moment, category) for category in CATEGORIES}
        receiving = {(m.end[0], m.transfer.hash) for m in moment}
        apart = [m for m in moment if (m.start[0], m.transfer.hash) not in receiving]
        old = {
            pool: max(self.held[pool] - total(m for m in apart if m.start == pool), 0)
            for pool in {m.start for m in apart}
        }
        for own in moment:
            self.received[own.end] += own.transfer.amount
            self.held[own.end] += own.transfer.amount
            for category in CATEGORIES:
                self.tainted[own.end, category] += own.transfer.amount * carried[category][own]
                self.tainted_held[own.end, category] += own.transfer.amount * carried[category][own]
        for own in moment:
            left = max(self.held[own.start] - own.transfer.amount, 0)
            for category in CATEGORIES:
                self.tainted_held[own.start, category] *= Fraction(left, self.held[own.start] or 1)
            self.held[own.start] = left
        for (pool, left), category in product(old.items(), CATEGORIES):
            came = [m for m in moment if m.end == pool]
            new = sum(m.transfer.amount * carried[category][m] for m in came)
            kept = new * Fraction(self.held[pool], left + total(came) or 1)
            self.tainted_held[pool, category] = max(self.tainted_held[pool, category], kept)

    def carried(self, moment, category):
        def before(pool):
            kind = self.kinds.get(pool[0], "")
            if kind in ("SERVICE", "OWN") or kind.lower() == category:
                return int(kind.lower() == category)
            went = total(m for m in moment if m.start == pool)
            at_hand = self.held[pool] + total(m for m in moment if m.end == pool)
            return self.share(pool, category, min(went, max(at_hand, LEAST.get(pool[1:], 0))) or 1)

        def own_share(pool):
            return before(pool) if before(pool) >= Fraction(1, 100) else 0

        def beside(one, address):
            """The moves that this address may relay together with this one."""
            kind = self.kinds.get(address)
            same = [m for m in moment if m.transfer.hash == one.transfer.hash]
            return [] if kind == "OWN" else same if kind == "SERVICE" else moment

        def traded(one, address):
            """What the address got and gave in this transaction, if those are two assets."""
            same = [m for m in beside(one, address) if m.transfer.hash == one.transfer.hash]
            got = [m for m in same if m.end[0] == address]
            gave = [m for m in same if m.start[0] == address]
            return (got[0], gave[0]) if got and gave and got[0].end != gave[0].start else None

        def pooled(one):
            near, own = beside(one, one.start[0]), own_share(one.start)
            into = [m for m in near if m.end == one.start]
            came, went = total(into), total(m for m in near if m.start == one.start)
            dirty = sum(m.transfer.amount * carries(m) for m in into)
            return max(own, Fraction(dirty + own * max(went - came, 0)) / max(came, went, 1))

        @functools.cache
        def carries(one):
            if trade := traded(one, one.end[0]):
                return max(own_share(one.start), pooled(trade[1]))
            return passes_on(one)

        def passes_on(one):
            trade = traded(one, one.start[0])
            return max(pooled(one), pooled(trade[0]) if trade else 0)

        for one in moment:
            if one.transfer.sender != WETH:
                ours = self.kinds.get(one.start[0]) == "OWN"
                self.passed[one.transfer][category] = (
                    0 if ours else max(passes_on(one), before(one.start))
                )
        return {one: carries(one) for one in moment}

    def in_ether(self, address):
        kind, pool = self.kinds.get(address, ""), (address, "ethereum", "ETH")
        return {
            category: kind != "OWN"
            and max(kind.lower() == category, self.share(pool, category, 10**16))
            for category in CATEGORIES
        }

    def known_pools(self, address, assets):
        return [pool for pool in self.received if pool[0] == address and pool[2] in assets]

    def by_value(self, address):
        """Ether has no price here, so it stands apart from the dollars."""
        if self.kinds.get(address) in ("DENY", "OWN"):
            return int(self.kinds[address] == "DENY")
        dollars = [pool for pool in self.known_pools(address, [USDT]) if pool[1] == "ethereum"]
        return max(
            sum(part[pool, "deny"] for pool in pools)
            / Fraction(max(sum(whole[pool] for pool in pools), least))
            for pools, least in (
                (self.known_pools(address, ["ETH", WETH]), 10**16),
                (dollars, 10**7),
            )
            for part, whole in ((self.tainted, self.received), (self.tainted_held, self.held))
        )

    def categories_paid(self, address):
        payees = {m.end[0] for m in self.moves if m.start[0] == address and m.start[1:] in LEAST}
        kinds = {self.kinds.get(payee, "").lower() for payee in payees - {address}}
        return set() if self.kinds.get(address) == "OWN" else kinds.intersection(CATEGORIES)
