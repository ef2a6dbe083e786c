"""An account is one key on one chain. Histories, totals and exposure are each an account's."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from riskline.domain import addresses
from riskline.domain.transfers import Transfer
from riskline.store.backends import bulk

# No key holds a space, and "!" is the next character, so a key's accounts sort together.
_NEXT = bulk.EachQuery(
    """SELECT (SELECT min(sender) FROM transfers WHERE sender > after AND sender < key || '!'),
    (SELECT min(payee) FROM transfers WHERE payee > after AND payee < key || '!') FROM wanted""",
    2,
    key=str,
    after=str,
)


def named(address: str, chain: str) -> str:
    return f"{addresses.key(address)} {chain}"


def of_parties(transfer: Transfer) -> tuple[str, str]:
    """The sender's and the payee's."""
    return named(transfer.sender, transfer.chain), named(transfer.payee, transfer.chain)


def key_of(account: str) -> str:
    return account.rpartition(" ")[0]


def chain_of(account: str) -> str:
    return account.rpartition(" ")[2]


def with_keys(connection: sa.Connection, keys: Collection[str]) -> list[str]:
    """Those that have a transfer, on any chain."""
    found: list[str] = []
    for part in bulk.in_parts(list(keys)):
        wanted: Sequence[tuple[str, str]] = [(key, f"{key} ") for key in part]
        while wanted:
            sides = (list(filter(None, row)) for row in _NEXT.rows(connection, wanted))
            found += (following := [min(either) for either in sides if either])
            wanted = [(key_of(account), account) for account in following]
    return found
