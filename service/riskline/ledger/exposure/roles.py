"""What its listings make of an address, as money passes through it."""

from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import NamedTuple

from riskline.domain.addresses import NOBODY
from riskline.domain.policy import TRACED_KINDS, Listing, ListKind
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, policies
from riskline.store.ledger.taints import DENIED


class Passes(Enum):
    """How much of what it receives."""

    ALL = auto()
    # A service holds many people's money, but one transaction is one person's.
    WITHIN_A_TRANSACTION = auto()
    NOTHING = auto()


class Role(NamedTuple):
    passes: Passes = Passes.ALL
    # All that it sends is of these categories.
    categories: tuple[str, ...] = ()


_UNLISTED = Role()
_NOBODYS = Role(Passes.NOTHING)


def of_accounts(connection: Connection, own: Collection[str]) -> dict[str, Role]:
    keys = {account: accounts.key_of(account) for account in own}
    listed = policies.listings(connection, set(keys.values()))
    roles = {key: _role(listings) for key, listings in listed.items()} | {NOBODY: _NOBODYS}
    return {account: roles.get(key, _UNLISTED) for account, key in keys.items()}


def _role(listings: Sequence[Listing]) -> Role:
    kinds = {listing.kind for listing in listings}
    categories = {listing.category for listing in listings if listing.kind in TRACED_KINDS}
    if ListKind.DENY in kinds:
        categories.add(DENIED)
    passes = Passes.WITHIN_A_TRANSACTION if ListKind.SERVICE in kinds else Passes.ALL
    return Role(Passes.NOTHING if ListKind.OWN in kinds else passes, tuple(sorted(categories)))
