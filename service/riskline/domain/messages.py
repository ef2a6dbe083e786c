"""Transfers as protobuf messages, and back. The command line sends what the service reads."""

from typing import Any

from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import ETHER, Kind, Transfer, checked
from riskline.v1 import transfer_pb2 as pb

# The years 1 to 9999, as google.protobuf.Timestamp defines.
_SECONDS = range(-62_135_596_800, 253_402_300_800)
_AMOUNT_DIGITS = 78
_NUMBERS = {kind: pb.TransferKind.Value(f"TRANSFER_KIND_{kind}") for kind in Kind}
_KINDS: dict[int, Kind] = {number: kind for kind, number in _NUMBERS.items()}


def transfer_message(transfer: Transfer) -> pb.Transfer:
    message = pb.Transfer(
        hash=transfer.hash,
        sender=transfer.sender,
        recipient=transfer.recipient,
        amount=str(transfer.amount),
        asset=transfer.asset,
        kind=_NUMBERS[transfer.kind],
        block=transfer.block,
        position=transfer.position,
        occurrence=transfer.occurrence,
        failed=transfer.failed,
        created_contract=transfer.created_contract,
        token_name=transfer.token_name,
        decimals=transfer.decimals,
    )
    time = message.time
    time.seconds, time.nanos = transfer.time // 10**6, transfer.time % 10**6 * 1000
    return message


def read_transfer(message: pb.Transfer) -> Transfer:
    amount, asset, has = message.amount, message.asset, message.HasField
    if not (amount.isascii() and amount.isdecimal() and len(amount) <= _AMOUNT_DIGITS):
        raise InvalidInputError(
            f"amount is {quoted(amount)}; send a whole number of the smallest unit, such as wei"
        )
    if (time := read_time(message, "time")) is None:
        raise InvalidInputError("time is unset; it is required")
    usual = Kind.EXTERNAL if asset.upper() in ("", ETHER) else Kind.TOKEN
    if (kind := _KINDS.get(message.kind) if message.kind else usual) is None:
        raise InvalidInputError(f"kind is {message.kind}, which is not one of its values")
    return checked(
        Transfer(
            *(message.hash, time, message.sender, message.recipient, int(amount), kind, asset),
            message.block if has("block") else None,
            message.position if has("position") else None,
            *(message.occurrence, message.failed, message.created_contract, message.token_name),
            message.decimals if has("decimals") else None,
        )
    )


def read_time(message: Any, field: str) -> int | None:
    if not message.HasField(field):
        return None
    stamp = getattr(message, field)
    if stamp.seconds not in _SECONDS or not 0 <= stamp.nanos < 10**9:
        raise InvalidInputError(f"{field} is not a time in the years 1 to 9999")
    return int(stamp.seconds * 10**6 + stamp.nanos // 1000)
