"""Transfers as protobuf messages, and back. The command line sends what the service reads."""

from typing import Any

from riskline.domain.assets import ETHER
from riskline.domain.coverage import Coverage, History
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import Kind, Source, Transfer
from riskline.v1 import transfer_pb2 as pb

# The years 1 to 9999, as google.protobuf.Timestamp defines.
_SECONDS = range(-62_135_596_800, 253_402_300_800)
_AMOUNT_DIGITS = 78
_KIND_NUMBERS = {kind: pb.TransferKind.Value(f"TRANSFER_KIND_{kind}") for kind in Kind}
_KINDS: dict[int, Kind] = {number: kind for kind, number in _KIND_NUMBERS.items()}
_SOURCE_NUMBERS = {source: pb.Source.Value(f"SOURCE_{source.name}") for source in Source}
_SOURCES: dict[int, Source] = {number: source for source, number in _SOURCE_NUMBERS.items()}
_SOURCES[pb.SOURCE_UNSPECIFIED] = Source.TABLE


def read_coverage(message: pb.Coverage) -> Coverage:
    return Coverage(
        history=History(
            pb.History.Name(message.history or pb.HISTORY_GIVEN).removeprefix("HISTORY_")
        ),
        traced=message.traced_share if message.HasField("traced_share") else None,
        at_hubs=message.hub_share,
        addresses=message.addresses,
        waits_for=message.waits_for,
    )


def transfer_message(transfer: Transfer) -> pb.Transfer:
    return fill_transfer(pb.Transfer(), transfer)


def fill_transfer(message: pb.Transfer, transfer: Transfer) -> pb.Transfer:
    """Most fields are empty, and setting one costs as much as setting any."""
    message.hash = transfer.hash
    message.time.seconds, microseconds = divmod(transfer.time, 10**6)
    message.sender = transfer.sender
    message.recipient = transfer.recipient
    message.amount = str(transfer.amount)
    message.asset = transfer.asset
    message.kind = _KIND_NUMBERS[transfer.kind]
    message.chain = transfer.chain
    message.source = _SOURCE_NUMBERS[transfer.source]
    if microseconds:
        message.time.nanos = microseconds * 1000
    if transfer.block is not None:
        message.block = transfer.block
        message.block_hash = transfer.block_hash
    if transfer.position is not None:
        message.position = transfer.position
    if transfer.occurrence or transfer.failed or transfer.created_contract:
        message.occurrence = transfer.occurrence
        message.failed = transfer.failed
        message.created_contract = transfer.created_contract
    if transfer.decimals is not None:
        message.decimals = transfer.decimals
    if transfer.token_name or transfer.decimals_assumed:
        message.token_name = transfer.token_name
        message.decimals_assumed = transfer.decimals_assumed
    return message


def read_transfer(message: pb.Transfer, *, needs_time: bool = True) -> Transfer:
    """As it was sent, and still to be `checked`."""
    amount, asset, has = message.amount, message.asset, message.HasField
    if not (amount.isascii() and amount.isdecimal() and len(amount) <= _AMOUNT_DIGITS):
        raise InvalidInputError(
            f"amount is {quoted(amount)}; send a whole number of the smallest unit, such as wei"
        )
    if (time := read_time(message, "time")) is None and needs_time:
        raise InvalidInputError("time is unset; it is required")
    usual = Kind.EXTERNAL if asset.upper() in ("", ETHER) else Kind.TOKEN
    if (kind := _KINDS.get(message.kind) if message.kind else usual) is None:
        raise InvalidInputError(f"kind is {message.kind}, which is not one of its values")
    if (source := _SOURCES.get(message.source)) is None:
        raise InvalidInputError(f"source is {message.source}, which is not one of its values")
    return Transfer(
        hash=message.hash,
        time=time or 0,
        sender=message.sender,
        recipient=message.recipient,
        amount=int(amount),
        kind=kind,
        asset=asset,
        block=message.block if has("block") else None,
        position=message.position if has("position") else None,
        occurrence=message.occurrence,
        failed=message.failed,
        created_contract=message.created_contract,
        token_name=message.token_name,
        decimals=message.decimals if has("decimals") else None,
        chain=message.chain,
        source=source,
        block_hash=message.block_hash,
        decimals_assumed=message.decimals_assumed,
    )


def read_time(message: Any, field: str) -> int | None:
    if not message.HasField(field):
        return None
    stamp = getattr(message, field)
    if stamp.seconds not in _SECONDS or not 0 <= stamp.nanos < 10**9:
        raise InvalidInputError(f"{field} is not a time in the years 1 to 9999")
    return int(stamp.seconds * 10**6 + stamp.nanos // 1000)
