"""Which of a block's transactions the ledger keeps, and which of their payments are deposits."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from riskline.domain import addresses, assets
from riskline.domain.addresses import NOBODY
from riskline.domain.policy import TRACED_KINDS, Listing, ListKind
from riskline.domain.transfers import Transfer
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, policies, taints
from riskline.store.sources import fetched
from riskline.store.sources.followers import Deposit

Listed = Mapping[str, Sequence[Listing]]


class Kept(NamedTuple):
    transfers: list[Transfer]
    deposits: list[Deposit]


def of_block(connection: Connection, chain: str, transactions: Sequence[list[Transfer]]) -> Kept:
    """A transaction is kept whole, since that is how exposure reads a swap."""
    parties = {party for own in transactions for t in own for party in (t.sender, t.payee)}
    # Everyone's money passes through these.
    parties -= {"", NOBODY, assets.wrapper(chain)}
    listed = policies.listings(connection, parties)
    kinds = {party: {listing.kind for listing in own} for party, own in listed.items()}
    services = {party for party, own in kinds.items() if own == {ListKind.SERVICE}}
    named = [accounts.named(party, chain) for party in parties - services]
    passing_on = parties - services - {party for party, own in kinds.items() if ListKind.OWN in own}

    tainted = set(map(accounts.key_of, taints.traced(connection, named))) & passing_on
    tainted |= {party for party, own in kinds.items() if not own.isdisjoint(TRACED_KINDS)}
    marks = fetched.among(connection, named)
    wanted = tainted | (kinds.keys() - services)
    wanted |= {accounts.key_of(account) for account, mark in marks.items() if not mark.hub}

    kept: list[Transfer] = []
    for own in transactions:
        if any(t.sender in wanted or t.payee in wanted for t in own):
            kept += own
        # Money can move on within the block, before the ledger has seen it arrive.
        if any(t.sender in tainted and t.amount and t.moves_funds for t in own):
            reached = passing_on.intersection(t.payee for t in own if t.amount and t.moves_funds)
            tainted |= reached
            wanted |= reached
    return Kept(kept, deposits_among(kept, listed))


def payments_among(transfers: Sequence[Transfer]) -> list[Transfer]:
    """Unwrapping pays an address its own money."""
    return [
        t for t in transfers if t.amount and t.moves_funds and t.sender != assets.wrapper(t.chain)
    ]


def deposits_among(transfers: Sequence[Transfer], listed: Listed) -> list[Deposit]:
    """A sweep from one own address to another is no deposit."""
    return [
        Deposit(transfer, entry.name)
        for transfer in payments_among(transfers)
        if (entry := own_entry(transfer.payee, listed)) and not own_entry(transfer.sender, listed)
    ]


def own_entry(address: str, listed: Listed) -> Listing | None:
    entries = [own for own in listed.get(addresses.key(address), ()) if own.kind is ListKind.OWN]
    return max(entries, key=lambda entry: bool(entry.name), default=None)
