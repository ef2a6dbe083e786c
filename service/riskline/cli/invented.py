"""Invented histories, each of an address that goes on to pay an exchange."""

import time
from typing import NamedTuple

import numpy as np

from riskline.domain import assets
from riskline.domain.assets import Asset
from riskline.domain.cases import SECOND
from riskline.domain.chains import ETHEREUM, TRON
from riskline.domain.transfers import Kind, Transfer, checked

_DAY_SECONDS = 86_400
_DOLLARS_AN_ETHER = 3_000
# With the share of deposits that are in each.
_ASSETS = {
    (ETHEREUM, "USDT"): 0.35,
    (ETHEREUM, "USDC"): 0.2,
    (TRON, "USDT"): 0.3,
    (ETHEREUM, "ETH"): 0.15,
}
_LAUNDERED_ONE_IN = 100


class _Habit(NamedTuple):
    share: float
    # Typical values, which each address varies.
    transfers: int
    days: float
    dollars: float
    payers: int
    # The chance that a transfer passes on some of the balance.
    spending: float


_HABITS = (
    # A saver, an earner, a trader, and one who collects from many in a burst.
    _Habit(0.35, 20, 600, 1_500, 2, 0.4),
    _Habit(0.40, 50, 400, 900, 1, 0.5),
    _Habit(0.23, 40, 400, 6_000, 2, 0.5),
    _Habit(0.02, 25, 3, 400, 40, 0.1),
)


class World:
    """Its addresses are random, so nobody holds them."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random, self._now = random, time.time()
        self.us, self.thief, self.pool, self.venue = (self._address() for _ in range(4))

    def history(self, number: int) -> list[Transfer]:
        """Ends with a deposit, made now. The first of every hundred is of stolen money."""
        return self._ordinary() if number % _LAUNDERED_ONE_IN else self._laundered()

    def _ordinary(self) -> list[Transfer]:
        random = self._random
        habit = _HABITS[random.choice(len(_HABITS), p=[habit.share for habit in _HABITS])]
        asset = _asset(*list(_ASSETS)[random.choice(len(_ASSETS), p=list(_ASSETS.values()))])
        typical = habit.transfers, habit.days, habit.dollars
        count, days, dollars = np.array(typical) * random.lognormal(0, 0.4, 3)
        owner, payee = self._address(), self._address()
        payers = [self.venue, *(self._address() for _ in range(habit.payers - 1))]
        transfers, balance = [], 0.0
        for days_ago in -np.sort(-random.uniform(0.001, days, int(count) + 1)):
            if balance > dollars / 2 and random.random() < habit.spending:
                balance -= (paid := balance * random.uniform(0.6, 0.99))
                to = self.us if random.random() < 0.5 else payee
                transfers.append(self._transfer(days_ago, owner, to, paid, asset))
            else:
                balance += (paid := dollars * random.lognormal(0, 0.3))
                payer = payers[random.integers(len(payers))]
                transfers.append(self._transfer(days_ago, payer, owner, paid, asset))
        return [*transfers, self._transfer(0, owner, self.us, balance * 0.99, asset)]

    def _laundered(self) -> list[Transfer]:
        """Stolen ether, swapped for USDT and mixed with a little clean money."""
        ether, tether = _asset(ETHEREUM, "ETH"), _asset(ETHEREUM, "USDT")
        mule, owner = self._address(), self._address()
        dollars = round(self._random.uniform(20_000, 90_000), -2)
        paid_in = self._transfer(2, mule, self.pool, dollars, ether)
        paid_out = self._transfer(2, self.pool, mule, dollars * 0.997, tether)
        return [
            self._transfer(30, self.venue, owner, dollars * 0.15, tether),
            self._transfer(3, self.thief, mule, dollars, ether),
            paid_in,
            paid_out._replace(hash=paid_in.hash),
            self._transfer(1, mule, owner, dollars * 0.99, tether),
            self._transfer(0, owner, self.us, dollars, tether),
        ]

    def _transfer(
        self, days_ago: float, sender: str, recipient: str, dollars: float, asset: Asset
    ) -> Transfer:
        units = dollars if asset.peg else dollars / _DOLLARS_AN_ETHER
        places = 2 if asset.peg else 6
        return checked(
            Transfer(
                hash=f"invented-0x{self._random.bytes(8).hex()}",
                time=int(self._now - days_ago * _DAY_SECONDS) * SECOND,
                sender=sender,
                recipient=recipient,
                amount=round(units * 10**places) * 10 ** (asset.decimals - places),
                kind=Kind.TOKEN if asset.peg else Kind.EXTERNAL,
                asset=asset.id,
                chain=asset.chain,
            )
        )

    def _address(self) -> str:
        return "0x" + self._random.bytes(20).hex()


def _asset(chain: str, symbol: str) -> Asset:
    asset = assets.with_symbol(chain, symbol)
    assert asset
    return asset
