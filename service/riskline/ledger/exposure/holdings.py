"""What an account has received and still holds in each asset, and how much of that is tainted."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import msgspec

from riskline.domain import assets
from riskline.domain.assets import Asset
from riskline.ledger.exposure.moments import Leg, Moment

# Anyone can send dust, so a wallet is taken to hold at least this many dollars, or whole coins.
LEAST_DOLLARS = Fraction(10)
LEAST_COINS = Fraction(1, 100)
# Whole tokens cannot be added to smallest units, so an unknown token may have two pools.
_OF_WHOLE_TOKENS = " whole"


class Share(NamedTuple):
    part: Fraction = Fraction(0)
    # The identity of the heaviest tainted transfer behind it.
    source: str = ""


class Tainted(msgspec.Struct, array_like=True):
    received: int = 0
    held: int = 0
    # An amount and an identity: of all receipts, and of those that it has not spent since.
    heaviest: tuple[int, str] = (0, "")
    heaviest_held: tuple[int, str] = (0, "")


class Pool(msgspec.Struct, array_like=True):
    received: int = 0
    held: int = 0
    # By category.
    tainted: dict[str, Tainted] = {}


class Holdings(msgspec.Struct, array_like=True):
    pools: dict[str, Pool] = {}
    # What it paid straight to listed addresses, by category and asset.
    paid: dict[str, dict[str, int]] = {}

    def saved(self) -> str:
        return msgspec.json.encode(self).decode()

    def shares(self, asset: str, least: int) -> dict[str, Share]:
        """By category, the larger of two: of all that it received, and of what it holds.

        Old turnover hides stolen money from the first, and missing rows hide it from the second.
        It is taken to hold at least `least`, so that dust in an empty wallet taints nothing large.
        """
        found: dict[str, Share] = {}
        for name in (asset, asset + _OF_WHOLE_TOKENS):
            if (pool := self.pools.get(name)) is None:
                continue
            for category, own in pool.tainted.items():
                found[category] = max(
                    found.get(category, Share()),
                    Share(Fraction(own.received, pool.received), own.heaviest[1]),
                    Share(Fraction(own.held, max(pool.held, least, 1)), own.heaviest_held[1]),
                )
        return found

    def passed_on(self, moment: Moment, asset: str) -> dict[str, Share]:
        """Its own shares in the moment's payments of an asset, from what it had before."""
        pool = self.pools.get(asset) or self.pools.get(asset + _OF_WHOLE_TOKENS)
        if pool is None:
            return {}
        sent = sum(leg.transfer.amount for leg in moment.payments if leg.sent == asset)
        came = sum(leg.transfer.amount for leg in moment.receipts if leg.received == asset)
        least = least_held(assets.shipped(moment.payments[0].transfer.chain, asset))
        return self.shares(asset, min(sent, max(pool.held + came, least)))

    def add(self, moment: Moment) -> None:
        old = self._left_if_paid_first(moment) if moment.receipts and moment.payments else {}
        self.receive(moment.receipts)
        # One sum for each pool, so that rounding does not depend on their order.
        for name, amount in _sent(moment.payments).items():
            if pool := self.pools.get(name):
                _spend(pool, amount)
        for name, left in old.items():
            came = [leg for leg in moment.receipts if _pool_name(leg.received, leg) == name]
            _keep_new_taint(self.pools[name], left, came)
        self.note_payees(moment.payments)

    def _left_if_paid_first(self, moment: Moment) -> dict[str, int]:
        """Of its old money. A payment in a transaction of its own may have gone first."""
        receiving = {leg.transfer.hash for leg in moment.receipts}
        apart = _sent(leg for leg in moment.payments if leg.transfer.hash not in receiving)
        return {
            name: max(pool.held - amount, 0)
            for name, amount in apart.items()
            if (pool := self.pools.get(name))
        }

    def receive(self, receipts: Iterable[Leg]) -> None:
        for leg in receipts:
            name = _pool_name(leg.received, leg)
            pool = self.pools.get(name) or self.pools.setdefault(name, Pool())
            pool.received += leg.transfer.amount
            pool.held += leg.transfer.amount
            for category, (amount, _) in leg.taint.parts.items():
                if amount:
                    own = pool.tainted.setdefault(category, Tainted())
                    own.received += amount
                    own.held += amount
                    own.heaviest = max(own.heaviest, (amount, leg.identity))
                    own.heaviest_held = max(own.heaviest_held, (amount, leg.identity))

    def note_payees(self, payments: Iterable[Leg]) -> None:
        for leg in payments:
            for category in leg.taint.paid_to:
                own, name = self.paid.setdefault(category, {}), _pool_name(leg.sent, leg)
                own[name] = own.get(name, 0) + leg.transfer.amount


_decode = msgspec.json.Decoder(Holdings).decode


def restored(saved: str | None) -> Holdings:
    return _decode(saved) if saved else Holdings()


def least_held(asset: Asset | None) -> int:
    """In its smallest unit."""
    if asset is None:
        return 0
    return int((LEAST_COINS if asset.peg is None else LEAST_DOLLARS) * 10**asset.decimals)


def asset_of(pool_name: str) -> tuple[str, bool]:
    """With whether its amounts are whole tokens times 10^18."""
    return pool_name.removesuffix(_OF_WHOLE_TOKENS), pool_name.endswith(_OF_WHOLE_TOKENS)


def _pool_name(asset: str, leg: Leg) -> str:
    return asset + _OF_WHOLE_TOKENS if leg.transfer.decimals_assumed else asset


def _sent(payments: Iterable[Leg]) -> Counter[str]:
    sent = Counter[str]()
    for leg in payments:
        sent[_pool_name(leg.sent, leg)] += leg.transfer.amount
    return sent


def _keep_new_taint(pool: Pool, old: int, receipts: list[Leg]) -> None:
    """So that emptying a wallet, in the block where stolen money arrives, dilutes nothing."""
    whole = old + sum(leg.transfer.amount for leg in receipts)
    for category, own in pool.tainted.items():
        parts = (leg.taint.parts.get(category) for leg in receipts)
        came = sum(part.amount for part in parts if part)
        own.held = max(own.held, came * pool.held // (whole or 1))


def _spend(pool: Pool, amount: int) -> None:
    """What is left keeps its share. With rows missing, it may spend more than it seems to hold."""
    left, whole = max(pool.held - amount, 0), pool.held or 1
    for own in pool.tainted.values():
        own.held = own.held * left // whole
        own.heaviest_held = own.heaviest_held[0] * left // whole, own.heaviest_held[1]
    pool.held = left
