"""What an account has received in each asset, and how much of that was tainted."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

import msgspec

from riskline.domain import addresses
from riskline.domain.transfers import Transfer
from riskline.store.ledger import accounts, taints
from riskline.store.ledger.pages import Page
from riskline.store.ledger.taints import Flow

NONE = Fraction(0)
# Whole tokens cannot be added to smallest units, so an unknown token may have two pools.
_OF_WHOLE_TOKENS = " whole"


class Share(NamedTuple):
    part: Fraction = NONE
    # The identity of the heaviest tainted receipt behind it.
    source: str = ""


class _Pool(msgspec.Struct, array_like=True):
    received: int = 0
    tainted: int = 0
    heaviest: tuple[int, str] = (0, "")


_decode = msgspec.json.Decoder(dict[str, _Pool]).decode


class Moment(NamedTuple):
    """An account's transfers of one time. Only receipts that moved something are among them."""

    time: int
    receipts: list[Flow]
    payments: list[Flow]


class Holdings:
    def __init__(self, saved: str | None = None) -> None:
        self._pools = _decode(saved) if saved else {}

    def saved(self) -> str:
        return msgspec.json.encode(self._pools).decode()

    def receive(self, receipts: Iterable[Flow]) -> None:
        for identity, transfer, taint in receipts:
            name = transfer.asset + _OF_WHOLE_TOKENS * transfer.decimals_assumed
            pool = self._pools.get(name) or self._pools.setdefault(name, _Pool())
            pool.received += transfer.amount
            if taint:
                pool.tainted += taint.amount
                pool.heaviest = max(pool.heaviest, (taint.amount, identity))

    def share(self, asset: str) -> Share:
        """Of two pools the larger, since the true share lies between them."""
        found = Share()
        for name in (asset, asset + _OF_WHOLE_TOKENS):
            if (pool := self._pools.get(name)) and pool.tainted:
                found = max(found, Share(Fraction(pool.tainted, pool.received), pool.heaviest[1]))
        return found


def moments(page: Page) -> Iterator[Moment]:
    key = accounts.key_of(page.account)
    for time, flows in groupby(taints.flows(page), lambda flow: flow.transfer.time):
        moment = Moment(time, [], [])
        for flow in flows:
            if addresses.key(flow.transfer.sender) == key:
                moment.payments.append(flow)
            elif moves_something(flow.transfer):
                moment.receipts.append(flow)
        yield moment


def moves_something(transfer: Transfer) -> bool:
    return transfer.amount > 0 and transfer.moves_funds
