"""An address's totals, as the authors of the public Ethereum table computed them.

Their quirks are kept, since models learn from that table. docs/transfers.md lists them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import msgspec
import numpy as np

from riskline.domain import assets
from riskline.domain.chains import ETHEREUM
from riskline.domain.transfers import Kind, Transfer

# Whatever their decimals.
_TOKEN = 10**18
_MINUTE = 60 * 10**6
_LARGEST = float(np.finfo(np.float32).max)

# What is counted once: a letter for each set, which leads that set's marks.
_PAYERS, _PAYEES, _TOKEN_PAYERS, _TOKEN_PAYEES, _OWN_PAYEES = "abcde"
_CONTRACTS, _NAMES_SENT, _NAMES_RECEIVED = "fgh"


class _Amounts(msgspec.Struct, array_like=True, gc=False):
    count: int = 0
    total: int = 0
    least: int = 0
    most: int = 0
    # The time since the row before, summed.
    waits: int = 0

    def add(self, amount: int, wait: int = 0) -> None:
        if amount < self.least or not self.count:
            self.least = amount
        if amount > self.most:
            self.most = amount
        self.count += 1
        self.total += amount
        self.waits += wait

    def spread(self, unit: int) -> tuple[float, float, float]:
        """The least, the most and the mean."""
        if not self.count:
            return 0, 0, 0
        mean = self.total / self.count
        return round(self.least / unit, 6), round(self.most / unit, 6), round(mean / unit, 6)

    @property
    def mean_wait(self) -> float:
        return round(self.waits / self.count / _MINUTE, 2) if self.count > 1 else 0


_decode = msgspec.json.Decoder(tuple[int, int | None, int, dict[str, int], list[_Amounts]]).decode


@dataclass(slots=True)
class Totals:
    """Takes an address's transfers on one chain, in their order."""

    address: str
    chain: str = ETHEREUM
    # How many transfers the totals rest on. Internal ones count toward none.
    length: int = 0
    first_time: int | None = None
    last_time: int = 0
    distinct: dict[str, int] = field(default_factory=dict)
    # Sent, received and creations; then tokens sent, received and of its own contract.
    amounts: list[_Amounts] = field(default_factory=lambda: [_Amounts() for _ in range(6)])
    # The marks that are known to be counted.
    seen: set[str] = field(default_factory=set)

    def add(self, transfer: Transfer, marks: list[str] | None = None) -> list[str]:
        """Returns those of its `marks` that this transfer is the first to have."""
        if not self.counts(transfer):
            return []
        sent, received, created, tokens_sent, tokens_received, own = self.amounts
        wait, self.length = 0, self.length + 1
        if transfer.kind is Kind.TOKEN:
            sent, received = tokens_sent, tokens_received
            if transfer.asset == self.address:
                own.add(transfer.amount)
        else:
            if self.first_time is None:
                self.first_time = self.last_time = transfer.time
            wait, self.last_time = transfer.time - self.last_time, transfer.time
            if not transfer.recipient:
                created.add(transfer.amount)
        if transfer.sender == self.address:
            sent.add(transfer.amount, wait)
        if transfer.recipient == self.address:
            received.add(transfer.amount, wait)
        new = [mark for mark in marks or self.marks(transfer) if mark not in self.seen]
        for mark in new:
            self.seen.add(mark)
            self.distinct[mark[0]] = self.distinct.get(mark[0], 0) + 1
        return new

    @staticmethod
    def counts(transfer: Transfer) -> bool:
        return transfer.kind is not Kind.INTERNAL

    def after(self, transfer: Transfer) -> "Totals":
        """What they would be with one more. These stay as they are."""
        then = Totals.restored(self.address, self.chain, self.saved())
        then.seen = self.seen.intersection(self.marks(transfer))
        then.add(transfer)
        return then

    def marks(self, transfer: Transfer) -> list[str]:
        """What the transfer gives to the distinct counts."""
        token, name, found = transfer.kind is Kind.TOKEN, transfer.token_name or transfer.asset, []
        if transfer.sender == self.address:
            found.append((_TOKEN_PAYEES if token else _PAYEES) + transfer.recipient)
            if token:
                found.append(_NAMES_SENT + name)
        if transfer.recipient == self.address:
            found.append((_TOKEN_PAYERS if token else _PAYERS) + transfer.sender)
            if token:
                found += _CONTRACTS + transfer.asset, _NAMES_RECEIVED + name
        if transfer.asset == self.address:
            found.append(_OWN_PAYEES + transfer.recipient)
        return found

    def values(self) -> list[float]:
        """In the order of NAMES. Spam tokens can overflow a float32, so values are capped."""
        sent, received, created, tokens_sent, tokens_received, own = self.amounts
        lifetime = 0 if self.first_time is None else self.last_time - self.first_time

        coin, distinct = 10 ** assets.coin(self.chain).decimals, self.distinct.get
        values = [
            sent.mean_wait,
            received.mean_wait,
            round(lifetime / _MINUTE, 2),
            sent.count,
            received.count,
            created.count,
            distinct(_PAYERS, 0),
            distinct(_PAYEES, 0),
            *received.spread(coin),
            *sent.spread(coin),
            *created.spread(coin),
            sent.count + received.count + created.count,
            sent.total / coin,
            received.total / coin,
            created.total / coin,
            (received.total - sent.total - created.total) / coin,
            tokens_sent.count + tokens_received.count + own.count,
            tokens_received.total / _TOKEN,
            tokens_sent.total / _TOKEN,
            own.total / _TOKEN,
            distinct(_TOKEN_PAYEES, 0),
            distinct(_TOKEN_PAYERS, 0),
            distinct(_OWN_PAYEES, 0),
            distinct(_CONTRACTS, 0),
            *tokens_received.spread(_TOKEN),
            *tokens_sent.spread(_TOKEN),
            distinct(_NAMES_SENT, 0),
            distinct(_NAMES_RECEIVED, 0),
        ]
        if max(values) > _LARGEST:
            return [max(-_LARGEST, min(value, _LARGEST)) for value in values]
        return values

    def saved(self) -> str:
        """`seen` is left out, since it grows with the history."""
        kept = self.length, self.first_time, self.last_time, self.distinct, self.amounts
        return msgspec.json.encode(kept).decode()

    @classmethod
    def restored(cls, address: str, chain: str, saved: str | None) -> Self:
        return cls(address, chain, *_decode(saved)) if saved else cls(address, chain)

    @classmethod
    def of(cls, address: str, history: Iterable[Transfer]) -> Self:
        """`history` holds each of the address's transfers once, in any order."""
        ordered = sorted(history, key=lambda transfer: transfer.order)
        totals = cls(address, ordered[0].chain if ordered else ETHEREUM)
        for transfer in ordered:
            totals.add(transfer)
        return totals
