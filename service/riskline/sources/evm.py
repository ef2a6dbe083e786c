"""An EVM node's blocks, receipts and call traces, as transfers."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import msgspec

from riskline.domain import assets
from riskline.domain.addresses import NOBODY
from riskline.domain.cases import SECOND
from riskline.domain.coverage import Point
from riskline.domain.transfers import Kind, Source, Transfer, checked
from riskline.files.transfers import occurrences

_TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
# A wrapper's Deposit and Withdrawal.
_WRAPPED = "0xe1fffcc4923d04b559f4d29a8bfc6cda04eb5b0d3c460751c2402c5c5cc9109c"
_UNWRAPPED = "0x7fcf532c15f0a6db0bd6d0e038bea71d30d808c7d98cb3bf7268a95bf5081b65"
# Polygon's and EIP-7708's logs of the coin, which transactions and traces give already.
_COIN_LOGGERS = ("0x" + "0" * 36 + "1010", "0x" + "f" * 39 + "e")
_CREATING = ("CREATE", "CREATE2")
# Other frames show their caller's value, and pay nobody.
_PAYING = ("CALL", "SELFDESTRUCT", *_CREATING)
_WORD = 2 + 64
_GWEI = 10**9

Quantity = Annotated[str, msgspec.Meta(pattern="^0x[0-9a-fA-F]{1,64}$")]
Word = Annotated[str, msgspec.Meta(pattern="^0x[0-9a-fA-F]{64}$")]


class _Json(msgspec.Struct, rename="camel", gc=False):
    pass


class Log(_Json):
    address: str
    topics: list[Word]
    data: Annotated[str, msgspec.Meta(pattern="^0x[0-9a-fA-F]*$")]


class Receipt(_Json):
    transaction_hash: Word
    block_hash: Word
    block_number: Quantity
    transaction_index: Quantity
    logs: list[Log]
    # Receipts have it since October 2017.
    status: Quantity | None = None
    contract_address: str | None = None


class Transaction(_Json):
    hash: Word
    sender: str = msgspec.field(name="from")
    value: Quantity
    to: str | None = None
    # What an OP chain's deposit credits to its sender.
    mint: Quantity | None = None


class Withdrawal(_Json):
    index: Quantity
    address: str
    amount: Quantity


class Header(_Json):
    number: Quantity
    hash: Word
    parent_hash: Word
    timestamp: Quantity

    @property
    def point(self) -> Point:
        return Point(int(self.number, 16), int(self.timestamp, 16) * SECOND)


class Block(Header):
    transactions: list[Transaction]
    withdrawals: list[Withdrawal] | None = None


class Frame(_Json):
    """Of callTracer."""

    type: str
    sender: str = msgspec.field(name="from")
    to: str | None = None
    value: Quantity | None = None
    error: str | None = None
    calls: list["Frame"] | None = None


def of_block(
    chain: str, block: Block, receipts: Sequence[Receipt], frames: Sequence[Frame] | None
) -> list[list[Transfer]]:
    """Each transaction's transfers, in the block's order."""
    traced: Sequence[Frame | None] = [None] * len(receipts) if frames is None else frames
    found = [
        of_transaction(chain, block, *parts)
        for parts in zip(block.transactions, receipts, traced, strict=True)
    ]
    for own in block.withdrawals or ():
        # It has no hash, and its number never repeats.
        name, amount = f"withdrawal-{int(own.index, 16)}", int(own.amount, 16) * _GWEI
        paid = _inner(_in_block(chain, block, name), NOBODY, own.address, amount)
        found.append([checked(paid)])
    return found


def of_transaction(
    chain: str, header: Header, sent: Transaction, receipt: Receipt, frame: Frame | None
) -> list[Transfer]:
    """Without a frame, the only inner transfers known are those that wrapping logs."""
    base = _in_block(chain, header, sent.hash)._replace(position=int(receipt.transaction_index, 16))
    failed = not int(receipt.status, 16) if receipt.status else bool(frame and frame.error)
    own = base._replace(
        sender=sent.sender.lower(),
        recipient=(sent.to or "").lower(),
        created_contract="" if sent.to else (receipt.contract_address or "").lower(),
        amount=int(sent.value, 16),
        failed=failed,
    )
    found = [own, *tokens(base, receipt.logs)]
    found += _calls(base, frame, failed) if frame else _wrapping(base, own, receipt.logs)
    # It is minted even if the transaction fails.
    if minted := int(sent.mint or "0x0", 16):
        found.append(_inner(base, NOBODY, sent.sender, minted))
    return occurrences.of_transaction(list(map(checked, found)))


def tokens(base: Transfer, logs: Sequence[Log]) -> Iterator[Transfer]:
    """An NFT's event has a fourth topic."""
    for log in logs:
        is_transfer = len(log.topics) == 3 and log.topics[0] == _TRANSFER
        if is_transfer and len(log.data) >= _WORD and log.address.lower() not in _COIN_LOGGERS:
            yield base._replace(
                sender=_party(log.topics[1]),
                recipient=_party(log.topics[2]),
                amount=int(log.data[:_WORD], 16),
                kind=Kind.TOKEN,
                asset=log.address.lower(),
            )


def _calls(base: Transfer, top: Frame, failed: bool) -> Iterator[Transfer]:
    """A frame that fails undoes those below it, which do not say so themselves."""
    waiting = [(frame, failed) for frame in top.calls or ()]
    while waiting:
        frame, undone = waiting.pop()
        undone = undone or bool(frame.error)
        waiting += ((inner, undone) for inner in frame.calls or ())
        kind, amount = frame.type.upper(), int(frame.value or "0x0", 16)
        if amount and frame.to and kind in _PAYING:
            paid = _inner(base, frame.sender, frame.to, amount)._replace(failed=undone)
            created = paid._replace(recipient="", created_contract=paid.recipient)
            yield created if kind in _CREATING else paid


def _wrapping(base: Transfer, own: Transfer, logs: Sequence[Log]) -> Iterator[Transfer]:
    wrapper = assets.wrapper(base.chain)
    for log in logs:
        if log.address.lower() != wrapper or len(log.topics) != 2 or len(log.data) != _WORD:
            continue
        holder, amount = _party(log.topics[1]), int(log.data, 16)
        if amount and log.topics[0] == _UNWRAPPED:
            yield _inner(base, wrapper, holder, amount)
        elif amount and log.topics[0] == _WRAPPED and own.recipient != wrapper:
            yield _inner(base, holder, wrapper, amount)


def _in_block(chain: str, header: Header, name: str) -> Transfer:
    block, time = header.point
    return Transfer(
        hash=name,
        time=time,
        sender="",
        recipient="",
        amount=0,
        asset="",
        block=block,
        chain=chain,
        source=Source.NODE,
        block_hash=header.hash,
    )


def _inner(base: Transfer, sender: str, recipient: str, amount: int) -> Transfer:
    return base._replace(
        sender=sender.lower(), recipient=recipient.lower(), amount=amount, kind=Kind.INTERNAL
    )


def _party(topic: str) -> str:
    return f"0x{topic[-40:].lower()}"
