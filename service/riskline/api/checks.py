"""Turns a transaction's hash into a call on its payments."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from riskline.api import requests, transfer_requests
from riskline.domain import addresses, limits
from riskline.domain.batches import Call
from riskline.domain.errors import InvalidInputError, UnavailableError
from riskline.ledger.ledger import Ledger
from riskline.models.slot import Slot
from riskline.sources import deposits
from riskline.sources.turns import reading
from riskline.v1.ledger_pb2 import CheckTransactionRequest

if TYPE_CHECKING:
    from riskline.sources.running import Sources

_USUAL_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 10.0, 20.0
# With the longest wait, it fits in a client's usual deadline.
_FINDING_SECONDS = 9.0


async def read_call(
    message: CheckTransactionRequest,
    slot: Slot,
    ledger: Ledger,
    sources: "Sources | None",
) -> Call:
    """It records the whole transaction, since exposure reads that as a unit."""
    transfer_requests.require_ledger_features(slot)
    request_id = limits.check_text("request_id", message.request_id)
    customer = limits.check_text("subject_id", message.subject_id)
    attributes = requests.read_attributes(message.attributes) if message.attributes else None
    recipient = message.recipient and addresses.parse(message.recipient, "recipient").written
    wait = message.wait_seconds if message.HasField("wait_seconds") else _USUAL_WAIT_SECONDS
    if not 0 <= wait <= _LONGEST_WAIT_SECONDS:
        raise InvalidInputError(f"wait_seconds must be from 0 to {_LONGEST_WAIT_SECONDS:g}")
    read_chains = ledger.reach.fetched | ledger.reach.followed
    name, chain = deposits.read_hash(message.hash, message.chain, read_chains)

    # A retry needs no source, which may be down or have lost the transaction by now.
    earlier = partial(deposits.decided_by, request_id=request_id, name=name)
    repeated = await reading(ledger.database, earlier)
    assert sources
    try:
        found = repeated or await asyncio.wait_for(
            sources.transaction(chain, name), _FINDING_SECONDS
        )
    except TimeoutError:
        raise UnavailableError(
            f"the sources of {chain} did not give the transaction in {_FINDING_SECONDS:g} seconds; "
            "retry with the same request_id"
        ) from None
    choose = partial(deposits.chosen, found=found, recipient=recipient)
    chosen = await reading(ledger.database, choose)
    if not repeated:
        await ledger.database.changing(ledger.record, found)
    if customer:
        chosen = [own._replace(customer=customer) for own in chosen]
    call = deposits.call_for(chosen, request_id, slot.name, attributes)
    call.explain, call.patience = message.explain, wait
    return call
