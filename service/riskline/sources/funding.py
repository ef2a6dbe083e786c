"""Which of an address's receipts paid for its payments, and in what shares."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from riskline.domain import assets
from riskline.domain.addresses import NOBODY, key
from riskline.domain.transfers import Transfer

# Anyone can make tokens, so those who paid in an unknown one are looked at later.
_UNKNOWN_TOKENS_WEIGHT = 0.5


class Claim(NamedTuple):
    """A part of the money in question, as an address held or paid it."""

    address: str
    # With a wrapper counted as its coin.
    asset: str
    time: int
    # Shares add up to all of the money, and say how much was traced.
    share: float
    # Weights say what to fetch. Each is the most that any reading of the history gives it.
    weight: float
    payment: Transfer | None = None
    # What its payee gave in other assets, in the same transaction.
    given_for_it: tuple[Transfer, ...] = ()

    @classmethod
    def on(cls, payment: Transfer, share: float, weight: float) -> "Claim":
        return cls(payment.sender, kin(payment), payment.time, share, weight, payment)


class _Step(NamedTuple):
    """One transaction's receipts in one asset."""

    receipts: list[Transfer]
    other_payments: tuple[Transfer, ...]
    received: int
    # Of that, what was not paid out again at once.
    kept: int
    held_before: int
    received_until: int


@dataclass
class _Carried:
    """The claims on one asset, on their way back through its receipts."""

    share: float = 0.0
    weight: float = 0.0
    # For each unit ever received.
    weight_by_turnover: float = 0.0


def kin(transfer: Transfer) -> str:
    is_wrapped = transfer.asset == assets.wrapper(transfer.chain)
    return assets.coin(transfer.chain).id if is_wrapped else transfer.asset


def of_value(transfers: Iterable[Transfer]) -> list[Transfer]:
    """Wrapping changes nobody's holdings."""
    moving = (own for own in transfers if own.amount and own.moves_funds)
    return [own for own in moving if assets.wrapper(own.chain) not in (own.sender, own.payee)]


def behind(address: str, history: Sequence[Transfer], claims: Sequence[Claim]) -> list[Claim]:
    """The claims on its funders. What no receipt explains is in none of them."""
    steps = _steps(address, history)
    return [
        found
        for asset in {claim.asset for claim in claims}
        for found in _back_through(steps[asset], [own for own in claims if own.asset == asset])
    ]


def _back_through(steps: Sequence[_Step], claims: list[Claim]) -> Iterator[Claim]:
    waiting, carried = sorted(claims, key=lambda claim: claim.time), _Carried()
    # Order within a second may be unknown, so no receipt in it lessens these claims' weights.
    of_this_second: list[Claim] = []
    for step in reversed(steps):
        first = step.receipts[0]
        carried.weight += sum(own.weight for own in of_this_second if own.time > first.time)
        of_this_second = [own for own in of_this_second if own.time == first.time]
        passed_on = 0.0
        while waiting and waiting[-1].time >= first.time:
            claim = waiting.pop()
            carried.share += claim.share
            carried.weight_by_turnover += claim.weight / step.received_until
            if claim.time == first.time:
                of_this_second.append(claim)
            else:
                carried.weight += claim.weight
        # A forwarder pays with what the same transaction brought it.
        for index, claim in enumerate(of_this_second):
            if claim.payment and claim.payment.hash == first.hash:
                taken = min(
                    claim.share * min(step.received / claim.payment.amount, 1), carried.share
                )
                passed_on, carried.share = passed_on + taken, carried.share - taken
                of_this_second[index] = claim._replace(payment=None)

        # A loan that is repaid at once leaves what was held as it was.
        part = step.kept / (step.held_before + step.kept) if step.kept else 0
        share = passed_on + carried.share * part
        weight = carried.weight + sum(claim.weight for claim in of_this_second)
        weight *= step.received / (step.held_before + step.received)
        weight = max(weight, carried.weight_by_turnover * step.received, share)
        carried.share, carried.weight = carried.share * (1 - part), carried.weight * (1 - part)
        for receipt in step.receipts if weight else ():
            own = receipt.amount / step.received
            claim = Claim.on(receipt, share * own, weight * own)
            yield claim._replace(given_for_it=step.other_payments)


def _steps(address: str, history: Sequence[Transfer]) -> dict[str, list[_Step]]:
    held, received = Counter[str](), Counter[str]()
    steps: dict[str, list[_Step]] = defaultdict(list)
    # An explorer gives no position for inner transfers, so only the hash keeps a transaction whole.
    positions = {own.hash: own.position for own in history if own.position is not None}
    ordered = sorted(
        of_value(history),
        key=lambda own: (own.time, own.block or 0, positions.get(own.hash, -1), own.hash),
    )
    for _, group in groupby(ordered, key=lambda own: own.hash):
        legs = list(group)
        payments = [leg for leg in legs if leg.sender == address]
        for asset in set(map(kin, legs)):
            receipts = [leg for leg in legs if leg.payee == address and kin(leg) == asset]
            came = sum(leg.amount for leg in receipts)
            net = came - sum(leg.amount for leg in payments if kin(leg) == asset)
            received[asset] += came
            if receipts:
                others = tuple(leg for leg in payments if kin(leg) != asset)
                step = _Step(receipts, others, came, max(net, 0), held[asset], received[asset])
                steps[asset].append(step)
            held[asset] = max(held[asset] + net, 0)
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
    """Who paid for what a pool or a router sent on: everyone who came out with less of an asset.

    The share goes to those among them that are no pool: its payee, or who got nothing for it.
    """
    legs, net = of_value(transaction), Counter[tuple[str, str]]()
    for leg in legs:
        net[leg.sender, kin(leg)] -= leg.amount
        net[leg.payee, kin(leg)] += leg.amount
    paying = [
        leg
        for leg in legs
        if net[leg.sender, kin(leg)] < 0 and leg.sender != claim.address
        if key(leg.sender) != NOBODY
    ]
    paid_in = Counter[str]()
    for leg in paying:
        paid_in[kin(leg)] += leg.amount
    weights = [
        leg.amount
        / paid_in[kin(leg)]
        * (1 if assets.shipped(leg.chain, leg.asset) else _UNKNOWN_TOKENS_WEIGHT)
        for leg in paying
    ]
    gainers = {party for (party, _), amount in net.items() if amount > 0}
    gainers -= {claim.payment.payee} if claim.payment else set()
    parts = [
        0 if leg.sender in gainers else weight for leg, weight in zip(paying, weights, strict=True)
    ]
    whole = sum(parts) or 1
    return [
        Claim.on(leg, claim.share * part / whole, claim.weight * weight)
        for leg, weight, part in zip(paying, weights, parts, strict=True)
    ]
