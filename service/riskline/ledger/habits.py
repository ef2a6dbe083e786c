"""How an address behaves, as of a payment that it makes. docs/deposit-model.md defines each habit.

Assets are added up at fixed, rough rates. A real price would tell the date, and counting each
asset apart would tell the asset, and either lets a model learn the era in place of the behaviour.
"""

import functools
import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import msgspec

from riskline.domain import assets
from riskline.domain.chains import ETHEREUM
from riskline.domain.transfers import Transfer

_HOUR = 3600 * 10**6
_DAY = 24 * _HOUR
_MONTH = 30 * _DAY
# A receipt this many times smaller than the mean receipt is dust.
_DUST = 10_000
# Receipts this many times smaller than a payment say nothing of where its money came from.
_UNFUNDED = 1_000
# Fees are not in the ledger, so a sweep seems to leave a little behind.
_EMPTYING = 0.95
_ROUND_DIGITS = 3
# A coin's order of magnitude, in cents. Models learn with these, so they must not change.
_CENTS = {"BTC": 10**6, "ETH": 10**5, "BNB": 10**4, "POL": 100, "TRX": 10}

# Each leads a set's marks. The totals use a to h in the same table.
_SENDERS, _RECIPIENTS = "sr"


class _Run(msgspec.Struct, array_like=True, gc=False):
    """Receipts or payments, counted."""

    count: int = 0
    parties: int = 0
    round_amounts: int = 0
    first: int = 0
    last: int = 0
    days: int = 0

    def starts_a_day(self, time: int) -> bool:
        # Days run from the first transfer, so that the calendar plays no part.
        return not self.count or (time - self.first) // _DAY > (self.last - self.first) // _DAY

    def add(self, transfer: Transfer, new_party: bool) -> None:
        self.days += self.starts_a_day(transfer.time)
        if not self.count:
            self.first = transfer.time
        self.count += 1
        self.parties += new_party
        self.round_amounts += _is_round(transfer.amount)
        self.last = transfer.time


class _Holding(msgspec.Struct, array_like=True, gc=False):
    """What the address has done with its money. Amounts are in the units of `_worth`."""

    receipts: _Run = msgspec.field(default_factory=_Run)
    received: int = 0
    largest: int = 0
    from_new_senders: int = 0
    # Welford's running mean and sum of squares, of the receipts' logarithms.
    log_mean: float = 0.0
    log_squares: float = 0.0
    # New senders, decayed until the last receipt.
    senders_day: float = 0.0
    senders_month: float = 0.0
    receipts_since_payment: int = 0
    senders_since_payment: int = 0
    two_way_parties: int = 0
    balance: int = 0
    spent: int = 0
    payments: int = 0
    # The time from the last receipt to each payment, summed.
    held: int = 0

    def receive(self, transfer: Transfer, new_sender: bool) -> None:
        amount = _worth(transfer)
        day, month = self.recent_senders(transfer.time)
        self.senders_day = day + new_sender
        self.senders_month = month + new_sender
        self.receipts.add(transfer, new_sender)
        self.received += amount
        self.balance += amount
        self.largest = max(self.largest, amount)
        self.from_new_senders += amount * new_sender
        size = math.log10(amount)
        step = size - self.log_mean
        self.log_mean += step / self.receipts.count
        self.log_squares += step * (size - self.log_mean)
        self.receipts_since_payment += 1
        self.senders_since_payment += new_sender

    def pay(self, transfer: Transfer) -> None:
        self.payments += 1
        self.held += self.since_receipt(transfer.time)
        self.spent += (amount := _worth(transfer))
        self.balance = max(self.balance - amount, 0)
        self.receipts_since_payment = self.senders_since_payment = 0

    def is_dust(self, amount: int) -> bool:
        return amount * _DUST * self.receipts.count < self.received

    def since_receipt(self, time: int) -> int:
        return max(time - self.receipts.last, 0) if self.receipts.count else 0

    def recent_senders(self, time: int) -> tuple[float, float]:
        wait = self.since_receipt(time)
        return (
            self.senders_day * math.exp(-wait / _DAY),
            self.senders_month * math.exp(-wait / _MONTH),
        )


class _Manner(NamedTuple):
    """How one payment is made."""

    share_of_balance: float = 1.0
    is_round: bool = False
    paid_before: bool = False
    has_paid: bool = False


class _Kept(msgspec.Struct, array_like=True, gc=False):
    payments: _Run = msgspec.field(default_factory=_Run)
    emptyings: int = 0
    last_manner: _Manner = _Manner()
    holding: _Holding = msgspec.field(default_factory=_Holding)


_decode = msgspec.json.Decoder(_Kept).decode


@dataclass(slots=True)
class Habits:
    """Takes an address's transfers on one chain, in their order."""

    address: str
    chain: str = ETHEREUM
    _kept: _Kept = field(default_factory=_Kept)
    # The marks that are known to be set.
    seen: set[str] = field(default_factory=set)

    def is_funded(self, transfer: Transfer | None) -> bool:
        """Whether a receipt of value is known. Beside a payment, dust and fees are none."""
        paid = _worth(transfer) if transfer and self.is_moment(transfer) else 1
        return self._kept.holding.received * _UNFUNDED >= paid

    def is_moment(self, transfer: Transfer) -> bool:
        """Whether it is a payment of value by this address."""
        return transfer.sender == self.address and _has_value(transfer)

    def marks(self, transfer: Transfer) -> list[str]:
        """The other party's, as a sender and as a recipient. Empty without value."""
        if self.address not in (transfer.sender, transfer.payee) or not _has_value(transfer):
            return []
        other = transfer.payee if transfer.sender == self.address else transfer.sender
        return [_SENDERS + other, _RECIPIENTS + other]

    def add(self, transfer: Transfer, marks: list[str] | None = None) -> list[str]:
        """Returns the marks that this transfer is the first to set."""
        if not (marks := marks or self.marks(transfer)):
            return []
        kept, holding = self._kept, self._kept.holding
        if transfer.sender == self.address:
            reverse, own = marks
            kept.last_manner = self._manner(transfer, marks)
            kept.emptyings += kept.last_manner.share_of_balance >= _EMPTYING
            kept.payments.add(transfer, own not in self.seen)
            holding.pay(transfer)
        else:
            own, reverse = marks
            if holding.is_dust(_worth(transfer)):
                return []
            holding.receive(transfer, own not in self.seen)
        if own in self.seen:
            return []
        holding.two_way_parties += reverse in self.seen
        self.seen.add(own)
        return [own]

    def values(self, transfer: Transfer | None) -> list[float]:
        """In the order of NAMES, before `transfer` is added.

        Unless that is a moment, they are those of the payment that it would likely make next.
        """
        if transfer is None or not self.is_moment(transfer):
            return self._at_next_payment()
        manner = self._manner(transfer, self.marks(transfer))
        return self._at(transfer.time, _worth(transfer), manner)

    def copy_for(self, transfer: Transfer) -> Self:
        """A copy that has only the marks which this transfer needs."""
        copy = self.restored(self.address, self.chain, self.saved())
        copy.seen = self.seen.intersection(self.marks(transfer))
        return copy

    def saved(self) -> str:
        """`seen` is left out, since it grows with the history."""
        return msgspec.json.encode(self._kept).decode()

    @classmethod
    def restored(cls, address: str, chain: str, saved: str | None) -> Self:
        return cls(address, chain, _decode(saved)) if saved else cls(address, chain)

    def _manner(self, payment: Transfer, marks: list[str]) -> _Manner:
        as_sender, as_recipient = marks
        return _Manner(
            share_of_balance=_coarse_share(_worth(payment), self._kept.holding.balance),
            is_round=_is_round(payment.amount),
            paid_before=as_recipient in self.seen,
            has_paid=as_sender in self.seen,
        )

    def _at_next_payment(self) -> list[float]:
        """In the manner of its last payment, after its usual wait."""
        kept, holding = self._kept, self._kept.holding
        wait = holding.held // holding.payments if holding.payments else _HOUR
        time = max(holding.receipts.last, kept.payments.last) + wait
        amount = int(holding.balance * kept.last_manner.share_of_balance)
        return self._at(time, amount, kept.last_manner)

    def _at(self, time: int, amount: int, manner: _Manner) -> list[float]:
        holding = self._kept.holding
        paid, got = self._kept.payments, holding.receipts
        # The payment itself is counted.
        payments = paid.count + 1
        recipients = paid.parties + (not manner.paid_before)
        first = min(paid.first if paid.count else time, got.first if got.count else time, time)
        since_receipt = holding.since_receipt(time)
        receipts, received = max(got.count, 1), max(holding.received, 1)
        two_way_parties = holding.two_way_parties + (manner.has_paid and not manner.paid_before)
        return [
            got.count,
            payments,
            got.parties,
            recipients,
            got.days,
            paid.days + paid.starts_a_day(time),
            got.parties / receipts,
            recipients / payments,
            got.count / payments,
            got.count / max(got.days, 1),
            (time - first) / _HOUR,
            since_receipt / _HOUR,
            max(time - (paid.last if paid.count else first), 0) / _HOUR,
            (holding.held + since_receipt) / (holding.payments + 1) / _HOUR,
            manner.share_of_balance,
            _coarse_share(holding.spent + amount, holding.received),
            (self._kept.emptyings + (manner.share_of_balance >= _EMPTYING)) / payments,
            holding.largest / received,
            holding.from_new_senders / received,
            math.sqrt(max(holding.log_squares, 0) / receipts),
            holding.receipts_since_payment,
            holding.senders_since_payment,
            # Rounded, or their long tails would only repeat the time since a receipt.
            *(round(senders, 2) for senders in holding.recent_senders(time)),
            got.round_amounts / receipts,
            (paid.round_amounts + manner.is_round) / payments,
            float(manner.is_round),
            float(manner.paid_before),
            float(manner.has_paid),
            two_way_parties / max(got.parties, 1),
        ]


def _has_value(transfer: Transfer) -> bool:
    return (
        transfer.amount > 0
        and transfer.moves_funds
        and assets.shipped(transfer.chain, transfer.asset) is not None
    )


def _worth(transfer: Transfer) -> int:
    """In 10^-18 of a cent."""
    return transfer.amount * _rate(transfer.chain, transfer.asset)


@functools.cache
def _rate(chain: str, asset_id: str) -> int:
    asset = assets.shipped(chain, asset_id)
    assert asset is not None
    cents = _CENTS[asset.price_symbol] if asset.peg is None else int(100 * asset.peg)
    return int(cents * 10 ** (18 - asset.decimals))


def _is_round(amount: int) -> bool:
    return len(str(amount).rstrip("0")) <= _ROUND_DIGITS


def _coarse_share(part: int, whole: int) -> float:
    """In hundredths. Any finer, and what a fee leaves behind would tell the amount and the date."""
    return round(part / whole, 2) if part < whole else 1.0
