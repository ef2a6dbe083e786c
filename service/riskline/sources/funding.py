"""Which of an address's receipts paid for its payments, and in what shares."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from riskline.domain import assets
from riskline.domain.transfers import Transfer


class Claim(NamedTuple):
    """A part of the money in question, as an address held or paid it."""

    address: str
    # With a wrapper counted as its coin.
    asset: str
    time: int
    # Shares add up to all of the money. Weights rank, and allow for old turnover as exposure does.
    share: float
    weight: float
    payment: Transfer | None = None

    @classmethod
    def on(cls, payment: Transfer, share: float, weight: float) -> "Claim":
        return cls(payment.sender, kin(payment), payment.time, share, weight, payment)


@dataclass
class _Carried:
    """The claims on one asset, on their way back through its receipts."""

    share: float = 0.0
    weight: float = 0.0
    # For each unit ever received.
    weight_by_turnover: float = 0.0


class _Step(NamedTuple):
    """One transaction that paid the address."""

    time: int
    # Each with the part that it made up of what was held just after it.
    receipts: list[tuple[Transfer, float]]
    paid_assets: set[str]
    received_until: dict[str, int]


def kin(transfer: Transfer) -> str:
    is_wrapped = transfer.asset == assets.wrapper(transfer.chain)
    return assets.coin(transfer.chain).id if is_wrapped else transfer.asset


def of_value(transfers: Iterable[Transfer]) -> list[Transfer]:
    """Wrapping changes nobody's holdings."""
    return [
        own
        for own in transfers
        if own.amount
        and own.moves_funds
        and assets.wrapper(own.chain) not in (own.sender, own.payee)
    ]


def behind(address: str, history: Sequence[Transfer], claims: Sequence[Claim]) -> list[Claim]:
    """The claims on its funders. What no receipt explains is in none of them."""
    waiting = sorted(claims, key=lambda claim: claim.time)
    steps, carried = _steps(address, history), defaultdict[str, _Carried](_Carried)
    # Claims that have yet to meet a receipt in their asset, and so to learn its turnover.
    unspread: dict[str, float] = defaultdict(float)
    found = []
    for step in reversed(steps):
        while waiting and waiting[-1].time >= step.time:
            claim = waiting.pop()
            carried[claim.asset].share += claim.share
            carried[claim.asset].weight += claim.weight
            unspread[claim.asset] += claim.weight
        for receipt, part in reversed(step.receipts):
            own = carried[asset := kin(receipt)]
            own.weight_by_turnover += unspread.pop(asset, 0) / step.received_until[asset]
            share = own.share * part
            weight = max(own.weight * part, own.weight_by_turnover * receipt.amount)
            own.share, own.weight = own.share - share, own.weight * (1 - part)
            # What a swap gives carries what was paid for it.
            given = step.paid_assets - {asset}
            for other in given:
                carried[other].share += share / len(given)
                carried[other].weight += weight
                unspread[other] += weight
            if weight and not given:
                found.append(Claim.on(receipt, share, weight))
    return found


def _steps(address: str, history: Sequence[Transfer]) -> list[_Step]:
    held: dict[str, int] = defaultdict(int)
    received: dict[str, int] = defaultdict(int)
    steps = []
    ordered = sorted(of_value(history), key=lambda own: (own.order[:20], own.hash))
    for _, group in groupby(ordered, key=lambda own: own.hash):
        legs, receipts = list(group), []
        for leg in (leg for leg in legs if leg.payee == address):
            held[kin(leg)] += leg.amount
            received[kin(leg)] += leg.amount
            receipts.append((leg, leg.amount / held[kin(leg)]))
        # Anyone can log a payment of a token that the address never had.
        paid = [leg for leg in legs if leg.sender == address and received[kin(leg)]]
        for leg in paid:
            held[kin(leg)] = max(held[kin(leg)] - leg.amount, 0)
        if receipts:
            until = {kin(leg): received[kin(leg)] for leg, _ in receipts}
            steps.append(_Step(legs[0].time, receipts, set(map(kin, paid)), until))
    return steps


def on_holdings(
    address: str, history: Sequence[Transfer], time: int, worth: Mapping[str, float]
) -> list[Claim]:
    """For an address by itself. `worth` has a unit of each known asset, or 0 without a price."""
    received: dict[str, float] = defaultdict(float)
    for own in of_value(history):
        if own.payee == address and own.asset in worth:
            received[kin(own)] += own.amount * worth[own.asset]
    priced = all(received.values())
    shares = {asset: usd if priced else 1.0 for asset, usd in received.items()}
    whole = sum(shares.values())
    return [Claim(address, asset, time, own / whole, own / whole) for asset, own in shares.items()]


def payers(claim: Claim, transaction: Sequence[Transfer]) -> list[Claim]:
    """Who paid for what a pool or a router sent on: those who got nothing back, or its sender."""
    legs = [leg for leg in of_value(transaction) if leg.sender != claim.address]
    payees = {leg.payee for leg in of_value(transaction)}
    paying = [leg for leg in legs if leg.sender not in payees]
    paying = paying or [leg for leg in legs if leg.sender == transaction[0].sender]
    return [Claim.on(leg, claim.share / len(paying), claim.weight) for leg in paying]
