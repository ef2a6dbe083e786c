"""An account's transfers as the movements of money that they are, one time after another."""

from collections.abc import Collection, Iterator
from itertools import groupby
from typing import NamedTuple

from riskline.domain import addresses, assets
from riskline.domain.addresses import NOBODY
from riskline.domain.transfers import Kind, Transfer
from riskline.ledger.exposure.roles import Passes, Role
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, taints
from riskline.store.ledger.pages import BEFORE_TIME, Page, Wanted
from riskline.store.ledger.taints import CLEAN, Flow, Taint


class Leg(NamedTuple):
    """Wrapping or unwrapping is a leg from an account to itself, in which the asset changes."""

    identity: str
    transfer: Transfer
    taint: Taint
    sender: str
    payee: str
    sent: str
    received: str


class Moment(NamedTuple):
    time: int
    receipts: list[Leg]
    payments: list[Leg]
    # Mints and burns of a wrapper that only repeat a wrapping of the same transaction.
    echoes: list[Leg]
    # How many transfers it has, with those that moved nothing.
    size: int

    def relayed(self, role: Role) -> list[Leg]:
        """Its legs, where the account may pass on in this moment what it received in it."""
        if not (self.receipts and self.payments) or role.passes is Passes.NOTHING:
            return []
        legs = [*self.receipts, *self.payments]
        if role.passes is Passes.ALL:
            return legs
        both = {leg.transfer.hash for leg in self.receipts}
        both &= {leg.transfer.hash for leg in self.payments}
        return [leg for leg in legs if leg.transfer.hash in both]


def of_page(page: Page) -> Iterator[Moment]:
    account, chain = page.account, accounts.chain_of(page.account)
    coin, wrapper = assets.coin(chain).id, assets.wrapper(chain)
    for time, group in groupby(taints.flows(page), lambda flow: flow.transfer.time):
        flows = list(group)
        legs = [_leg(flow, coin, wrapper) for flow in flows if _moves_something(flow.transfer)]
        echoes = _echoes(legs, wrapper) if len(legs) > 1 else []
        legs = [leg for leg in legs if leg not in echoes] if echoes else legs
        receipts = [leg for leg in legs if leg.payee == account]
        payments = [leg for leg in legs if leg.sender == account]
        yield Moment(time, receipts, payments, echoes, len(flows))


def at(
    connection: Connection, wanted: Collection[tuple[str, int]]
) -> dict[tuple[str, int], Moment]:
    """By account and time, where there is one."""
    asked = [Wanted(account, BEFORE_TIME, time - 1, time) for account, time in wanted]
    pages = taints.HISTORIES.pages(connection, asked, 1)
    return {(page.account, moment.time): moment for page in pages for moment in of_page(page)}


def _moves_something(transfer: Transfer) -> bool:
    return transfer.amount > 0 and transfer.moves_funds


def _leg(flow: Flow, coin: str, wrapper: str) -> Leg:
    identity, transfer, taint = flow
    sender, payee = accounts.of_parties(transfer)
    taint = taint or CLEAN
    if transfer.kind is not Kind.TOKEN and transfer.payee == wrapper:
        return Leg(identity, transfer, taint, sender, sender, coin, wrapper)
    if transfer.kind is not Kind.TOKEN and transfer.sender == wrapper:
        return Leg(identity, transfer, taint, payee, payee, wrapper, coin)
    return Leg(identity, transfer, taint, sender, payee, transfer.asset, transfer.asset)


def _echoes(legs: list[Leg], wrapper: str) -> list[Leg]:
    wrapping = {leg.transfer.hash for leg in legs if leg.sent != leg.received}
    if not wrapping:
        return []
    nobody = {NOBODY, addresses.key(wrapper)}
    return [
        leg
        for leg in legs
        if leg.transfer.asset == wrapper and leg.transfer.hash in wrapping
        if {accounts.key_of(leg.sender), accounts.key_of(leg.payee)} & nobody
    ]
