"""Decides on the payments that sources find: those of a followed chain, and those of a hash."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from riskline.domain import addresses, chains
from riskline.domain.batches import Call, Details, Question
from riskline.domain.errors import ConflictError, InvalidInputError, RequestReusedError, quoted
from riskline.domain.transfers import Transfer
from riskline.models.registry import Registry
from riskline.scoring.scorer import Scorer
from riskline.sources import keeping
from riskline.sources.turns import Work, reading, unsynced, work_off
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import policies
from riskline.store.log import decisions, repeats
from riskline.store.sources import followers
from riskline.store.sources.followers import Deposit

MOST_PAYMENTS = 100
_HASH = re.compile(r"(0[xX])?([0-9a-fA-F]{64})")
_AT_ONCE = 200
# Nobody is kept waiting, and a decision that is made whole opens no case.
_PATIENCE_SECONDS = 10.0


def read_hash(text: str, chain: str, read_chains: Collection[str]) -> tuple[str, str]:
    """The hash as its chain writes it, and that chain."""
    if not (parts := _HASH.fullmatch(text.strip())):
        raise InvalidInputError(
            f"hash {quoted(text)} is not a transaction's; give its 64 hex digits"
        )
    # Tron alone writes none with 0x.
    alike = [own for own in read_chains if (own == chains.TRON) != bool(parts[1])]
    meant = [chains.parse(chain)] if chain else sorted(alike or read_chains)
    if len(meant) > 1:
        raise InvalidInputError(f"chain is empty; name one of {', '.join(meant)}")
    if not meant or meant[0] not in read_chains:
        name = meant[0] if meant else chains.ETHEREUM
        raise ConflictError(f"no source reads {name}; name one with --explorer {name}=URL")
    return "0x" * (meant[0] != chains.TRON) + parts[2].lower(), meant[0]


def decided_by(connection: Connection, request_id: str, name: str) -> list[Transfer]:
    """That transaction's payments, if an earlier call with this request id decided on them."""
    prefix = repeats.prefix_of(connection, request_id)
    made = (one.decision for one in decisions.of_call(connection, prefix)) if prefix else ()
    paid = (own.screening.transfer for own in made if own.screening)
    return [transfer for transfer in paid if transfer and transfer.hash == name]


def chosen(connection: Connection, found: Sequence[Transfer], recipient: str) -> list[Deposit]:
    """The payments to the recipient, or else to own addresses, or else all of them."""
    if found and found[0].failed:
        raise ConflictError(f"transaction {found[0].hash} failed, so it paid nothing")
    paid = keeping.payments_among(found)
    listed = policies.listings(
        connection, {addresses.key(p) for t in paid for p in (t.sender, t.payee)}
    )
    if recipient:
        paid = [own for own in paid if addresses.key(own.payee) == addresses.key(recipient)]
    else:
        paid = [own.transfer for own in keeping.deposits_among(paid, listed)] or paid
    if not paid:
        raise ConflictError(f"the transaction pays nothing to {recipient or 'anyone'}")
    if len(paid) > MOST_PAYMENTS:
        raise InvalidInputError(
            f"the transaction has {len(paid):,} payments, and the limit is {MOST_PAYMENTS}; "
            "name the recipient, or give them to ScoreTransfers"
        )
    entries = (keeping.own_entry(own.payee, listed) for own in paid)
    return [
        Deposit(own, entry.name if entry else "") for own, entry in zip(paid, entries, strict=True)
    ]


def call_for(
    deposits: Sequence[Deposit], request_id: str, model: str, attributes: dict[str, str] | None
) -> Call:
    paid = [deposit.transfer for deposit in deposits]
    return Call(
        request_id=request_id,
        model=model,
        transaction_ids=[own.id for own in paid],
        subject_ids=[customer or own.sender for own, customer in deposits],
        features=np.empty((0, 0), "f4"),
        details={row: Details(own.time, attributes) for row, own in enumerate(paid)},
        questions=[Question(own.sender, own) for own in paid],
        # A retry is the same call, whichever block has the transaction by then.
        as_sent=[own.id for own in paid],
    )


async def decide_on_followed(
    chain: str, database: Database, registry: Registry, scorer: Scorer
) -> None:
    async def decide(request_id: str, deposit: Deposit) -> None:
        call = call_for([deposit], request_id, registry.slot_for_transfers("").name, None)
        call.announced, call.patience = True, _PATIENCE_SECONDS
        # It was decided before a crash, and another model is the usual one now.
        with suppress(RequestReusedError):
            await scorer.score(call)
        done = partial(followers.mark_decided, transaction_ids=[deposit.transfer.id])
        await unsynced(database, done)

    async def due() -> dict[str, Work]:
        found = await reading(database, partial(followers.undecided, chain=chain, limit=_AT_ONCE))
        return {key: partial(decide, key, deposit) for key, deposit in found.items()}

    await work_off(due, _AT_ONCE)
