"""Checks callers' transfers, addresses, assets and prices."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal

import numpy as np

from riskline.api.requests import at_row, read_attributes, read_choice
from riskline.domain import addresses, chains, features, ids, limits, reports
from riskline.domain.assets import Asset
from riskline.domain.batches import Call, Details, Question
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.messages import read_transfer
from riskline.domain.transfers import Direction, Transfer, checked
from riskline.domain.values import read_dollars
from riskline.models.slot import Slot
from riskline.v1 import ledger_pb2, transfer_pb2


def read_transfers(messages: Iterable[transfer_pb2.Transfer]) -> list[Transfer]:
    return [transfer for _, transfer in _sent_and_checked(messages)]


def read_transfers_call(message: ledger_pb2.ScoreTransfersRequest, slot: Slot) -> Call:
    call = _empty_call(message, slot)
    questions: list[Question] = []
    as_sent: list[Transfer | str] = []
    items = list(message.transfers)
    for index, (sent, transfer) in enumerate(_sent_and_checked(items)):
        item = items[index]
        try:
            questions.append(question := _question(item, transfer))
            call.subject_ids.append(
                limits.check_text("subject_id", item.subject_id) or question.address
            )
            attributes = read_attributes(item.attributes) if item.attributes else None
        except InvalidInputError as error:
            raise at_row("transfers", index, item.hash, str(error), "hash") from None
        call.transaction_ids.append(transfer.id)
        call.details[index] = Details(transfer.time, attributes, request_review=item.request_review)
        as_sent.append(sent)
    for index, text in enumerate(message.addresses):
        questions.append(question := read_address(text, message.chain, f"addresses[{index}]"))
        as_sent.append(text)
        call.transaction_ids.append(question.address)
        call.subject_ids.append(question.address)
    call.questions, call.as_sent = questions, as_sent
    return call


def read_withdrawal_call(message: ledger_pb2.CheckWithdrawalRequest, slot: Slot) -> Call:
    call, item = _empty_call(message, slot), message.withdrawal
    try:
        if item.hash:
            raise InvalidInputError("it has a hash, so it was sent; give it to ScoreTransfers")
        sent = read_transfer(item, needs_time=False)
        transfer = _planned(sent._replace(time=sent.time or ids.now()))
        usd = read_dollars("value_usd", item.value_usd) if item.value_usd else None
        customer = limits.check_text("subject_id", item.subject_id) or transfer.recipient
        attributes = read_attributes(item.attributes) if item.attributes else None
    except InvalidInputError as error:
        raise InvalidInputError(f"withdrawal: {error}") from None
    name = limits.check_text("withdrawal_id", message.withdrawal_id)
    alike = customer, transfer.chain, transfer.recipient, transfer.asset, str(transfer.amount)
    digest = hashlib.sha256("\0".join(alike).encode()).hexdigest()[:32]
    call.transaction_ids, call.subject_ids = [name or f"withdrawal-{digest}"], [customer]
    call.details[0] = Details(transfer.time, attributes, request_review=item.request_review)
    call.questions = [Question(transfer.recipient, transfer, Direction.WITHDRAWAL, "", usd, True)]
    call.as_sent = [sent._replace(hash=f"planned {name}")]
    return call


def _planned(sent: Transfer) -> Transfer:
    """It has no hash, and may have no sender, which `checked` asks for."""
    addresses.parse(sent.recipient, "recipient")
    whole = checked(sent._replace(hash="planned", sender=sent.sender or sent.recipient))
    return whole._replace(hash="", sender=sent.sender and whole.sender)


def require_ledger_features(slot: Slot) -> None:
    if slot.feature_set is None:
        needs = "a graph" if slot.is_graph else quoted(features.first_unknown(slot.schema.names))
        raise InvalidInputError(
            f"model {slot.name} takes {needs}, which the ledger does not give; "
            "use a model of an address's habits or totals"
        )


def _empty_call(
    message: ledger_pb2.ScoreTransfersRequest | ledger_pb2.CheckWithdrawalRequest, slot: Slot
) -> Call:
    require_ledger_features(slot)
    request_id = limits.check_text("request_id", message.request_id)
    call = Call(request_id, slot.name, [], [], np.empty((0, 0), "f4"), explain=message.explain)
    call.any_model = not message.model
    return call


def read_address(text: str, chain: str, field: str = "address") -> Question:
    address = addresses.parse(text, field)
    chain = chain and chains.parse(chain)
    return Question(address.on(chain) if chain else address.written, chain=chain)


def read_asset(message: ledger_pb2.Asset) -> Asset:
    if not message.HasField("decimals"):
        raise InvalidInputError("decimals is unset; give those of the token's contract")
    peg = read_dollars("peg_usd", message.peg_usd) if message.peg_usd else None
    chain = message.chain or addresses.lenient(message.contract).chain or chains.ETHEREUM
    return Asset(chain, message.contract, message.symbol, message.decimals, peg, message.priced_as)


def read_prices(messages: Sequence[ledger_pb2.Price]) -> dict[date, Decimal]:
    if not 0 < len(messages) <= limits.PRICES:
        raise InvalidInputError(f"prices has {len(messages):,} rows; send 1 to {limits.PRICES:,}")
    prices: dict[date, Decimal] = {}
    for index, item in enumerate(messages):
        try:
            day, usd = date.fromisoformat(item.date), read_dollars("usd", item.usd)
            if not usd or prices.setdefault(day, usd) != usd:
                raise InvalidInputError("give each day one price, above 0")
        except ValueError:
            raise at_row("prices", index, item.date, "write it as 2025-03-01", "date") from None
        except InvalidInputError as error:
            raise at_row("prices", index, item.date, str(error), "date") from None
    return prices


def _sent_and_checked(messages: Iterable[transfer_pb2.Transfer]) -> list[tuple[Transfer, Transfer]]:
    found: list[tuple[Transfer, Transfer]] = []
    first: dict[tuple[object, ...], int] = {}
    for index, item in enumerate(messages):
        try:
            found.append((sent := read_transfer(item), new := checked(sent)))
            parties = new.sender, new.recipient
            identity = new.chain, new.hash, new.kind, new.asset, parties, new.occurrence
            same = first.setdefault(identity, index)
            if same != index and reports.contradict(found[same][1], new):
                raise InvalidInputError(
                    f"transfers[{same}] is the same transfer with another amount; correct one or, "
                    "if there were two, give this one another occurrence"
                )
        except InvalidInputError as error:
            raise at_row("transfers", index, item.hash, str(error), "hash") from None
    return found


def _question(item: transfer_pb2.Transfer, transfer: Transfer) -> Question:
    direction = (item.direction and read_choice(item, "direction", Direction)) or Direction.DEPOSIT
    if not (address := transfer.screened_address(direction)):
        raise InvalidInputError("recipient is empty; a withdrawal needs one")
    usd = read_dollars("value_usd", item.value_usd) if item.value_usd else None
    return Question(address, transfer, direction, "", usd)
