"""Invented histories, each of an address that goes on to pay an exchange."""

import time
from typing import NamedTuple

import numpy as np

from riskline.domain.transfers import Transfer


class _Habit(NamedTuple):
    share: float
    # Typical values, which each address varies.
    transfers: int
    days: float
    ether: float
    payers: int
    # The chance that a transfer passes on most of the balance.
    spending: float


_HABITS = (
    # A saver, a miner, a trader, a newcomer, and one who collects from many in a burst.
    _Habit(0.30, 16, 600, 4, 3, 0.4),
    _Habit(0.25, 50, 300, 1, 1, 0.5),
    _Habit(0.20, 40, 400, 15, 5, 0.5),
    _Habit(0.10, 1, 2, 0.5, 1, 0),
    _Habit(0.15, 25, 3, 0.8, 40, 0.1),
)


def address(random: np.random.Generator) -> str:
    return "0x" + random.bytes(20).hex()


def history(random: np.random.Generator, exchange: str) -> list[Transfer]:
    """Ends with a deposit, made now."""
    habit = _HABITS[random.choice(len(_HABITS), p=[habit.share for habit in _HABITS])]
    count, days, ether = np.array(habit[1:4]) * random.lognormal(0, 0.4, 3)
    owner, payee, now = address(random), address(random), time.time()
    payers = [address(random) for _ in range(habit.payers)]
    transfers: list[Transfer] = []

    def add(seconds: float, sender: str, recipient: str, amount: float) -> float:
        hash_, wei = f"invented-0x{random.bytes(8).hex()}", round(amount * 10**6) * 10**12
        transfers.append(Transfer(hash_, int(seconds) * 10**6, sender, recipient, wei))
        return amount

    balance = 0.0
    for seconds in np.sort(now - 60 - random.uniform(0, days * 86_400, int(count) + 1)):
        if balance > ether / 2 and random.random() < habit.spending:
            balance -= add(seconds, owner, payee, balance * random.uniform(0.6, 0.99))
        else:
            payer = payers[random.integers(len(payers))]
            balance += add(seconds, payer, owner, ether * random.lognormal(0, 0.6))
    add(now, owner, exchange, balance * 0.99)
    return transfers
