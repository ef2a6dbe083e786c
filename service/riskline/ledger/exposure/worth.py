"""Exposure in dollars, over all of a key's known assets and chains."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from riskline.domain import values
from riskline.domain.assets import USUAL_DECIMALS, Asset
from riskline.domain.decisions import Paid
from riskline.domain.transfers import whole_units
from riskline.ledger.exposure import holdings
from riskline.ledger.exposure.holdings import LEAST_COINS, LEAST_DOLLARS, Holdings, Tainted
from riskline.ledger.valuing import Valuer
from riskline.store.ledger.taints import DENIED

_IN_DOLLARS = ""


class _Priced(NamedTuple):
    asset: Asset
    decimals: int
    price: Decimal | None


def address_share(by_chain: Mapping[str, Holdings], valuer: Valuer, time: int) -> float:
    """The denied share by value. An asset with no price stands alone, so it never reads clean."""
    # Received, held, and the tainted part of each.
    sums: dict[str, list[Fraction]] = defaultdict(lambda: [Fraction(0)] * 4)
    for chain, own in by_chain.items():
        for name, pool in own.pools.items():
            if priced := _priced(chain, name, valuer, time):
                group = priced.asset.price_symbol if priced.price is None else _IN_DOLLARS
                each = Fraction(priced.price or 1) / 10**priced.decimals
                tainted = pool.tainted.get(DENIED) or Tainted()
                amounts = pool.received, pool.held, tainted.received, tainted.held
                sums[group] = [
                    so_far + n * each for so_far, n in zip(sums[group], amounts, strict=True)
                ]

    def shares() -> Iterator[Fraction]:
        for group, (received, held, tainted_received, tainted_held) in sums.items():
            least = LEAST_DOLLARS if group == _IN_DOLLARS else LEAST_COINS
            yield tainted_received / max(received, least)
            yield tainted_held / max(held, least)

    return float(max(shares(), default=0))


def payments(by_chain: Mapping[str, Holdings], valuer: Valuer, time: int) -> tuple[Paid, ...]:
    """Anyone can forge an unknown token's transfers in another's name, so those do not count."""
    found: dict[str, list[Decimal | None]] = defaultdict(list)
    for chain, own in by_chain.items():
        for category, amounts in own.paid.items():
            for name, amount in amounts.items():
                if priced := _priced(chain, name, valuer, time):
                    units = whole_units(amount, priced.decimals)
                    found[category].append(priced.price and values.times(units, priced.price))
    return tuple(Paid(category, values.total(found[category])) for category in sorted(found))


def _priced(chain: str, pool_name: str, valuer: Valuer, time: int) -> _Priced | None:
    asset_id, in_whole_tokens = holdings.asset_of(pool_name)
    if (asset := valuer.asset(chain, asset_id)) is None:
        return None
    decimals = USUAL_DECIMALS if in_whole_tokens else asset.decimals
    return _Priced(asset, decimals, valuer.price(asset, time)[0])
