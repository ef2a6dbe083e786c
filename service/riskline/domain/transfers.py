"""Raw movements of funds. Times are microseconds since the Unix epoch."""

import hashlib
import re
import struct
from decimal import Context, Decimal
from enum import IntEnum, StrEnum
from typing import NamedTuple

from riskline.domain import addresses, assets, chains, limits
from riskline.domain.addresses import folded
from riskline.domain.assets import ETHER, USUAL_DECIMALS, Asset
from riskline.domain.chains import BITCOIN, ETHEREUM, TRON
from riskline.domain.errors import InvalidInputError, quoted

LARGEST_AMOUNT = 2**256 - 1
# Leaves room for the rest of a transfer's id.
HASH_BYTES = 128
END_OF_TIME = 253_402_300_800 * 10**6

_LONGEST_SYMBOL = 32
_ORDER = struct.Struct(">QQL")
_EXACT = Context(prec=100)
# As exchanges write them: USDT-TRC20, or USDT (ERC20).
_QUALIFIED_SYMBOL = re.compile(r"([A-Za-z.]+)[-_ (]+((?:ERC|TRC|BEP)-?20)\)?", re.IGNORECASE)
_HASH_DIGITS = re.compile(r"(?:0x)?([0-9a-fA-F]{64})")
# Their addresses tell these chains apart, so their names are no part of an identity.
_TOLD_BY_ADDRESSES = ("", ETHEREUM, TRON, BITCOIN)


class Kind(StrEnum):
    EXTERNAL = "EXTERNAL"
    INTERNAL = "INTERNAL"
    TOKEN = "TOKEN"


class Direction(StrEnum):
    DEPOSIT = "DEPOSIT"
    WITHDRAWAL = "WITHDRAWAL"


class Source(IntEnum):
    """Where a report comes from, the least trusted first."""

    TABLE = 1
    EXPLORER = 2
    NODE = 3


class Transfer(NamedTuple):
    """It is stored by position, so a new field goes last and has a default."""

    hash: str
    time: int
    sender: str
    # Empty for a contract creation.
    recipient: str
    # In the asset's smallest unit, such as wei, unless `decimals_assumed`.
    amount: int
    kind: Kind = Kind.EXTERNAL
    # The symbol of the chain's coin, or a token's contract.
    asset: str = ETHER
    block: int | None = None
    position: int | None = None
    # Counts the transaction's earlier rows with the same kind, asset and parties.
    occurrence: int = 0
    failed: bool = False
    created_contract: str = ""
    # What the token calls itself, which anyone can choose.
    token_name: str = ""
    # A token's: those of a shipped asset, or else what its source gave.
    decimals: int | None = None
    chain: str = ETHEREUM
    source: Source = Source.TABLE
    block_hash: str = ""
    # Its source gave whole tokens and no decimals, so `amount` is those times 10^18.
    decimals_assumed: bool = False

    @property
    def identity(self) -> bytes:
        """Equal for two reports of one transfer. It is stored, so its form must not change."""
        parts = [
            self.hash,
            self.kind,
            self.asset,
            self.sender,
            self.recipient,
            str(self.occurrence),
        ]
        if self.chain not in _TOLD_BY_ADDRESSES:
            parts.append(self.chain)
        return hashlib.sha256("\0".join(parts).encode()).digest()[:12]

    @property
    def id(self) -> str:
        return f"{self.hash}:{self.identity[:6].hex()}"

    @property
    def order(self) -> bytes:
        """Sorts transfers by time, block, position and identity. What is unknown comes last."""
        block = 2**64 - 1 if self.block is None else self.block
        position = 2**32 - 1 if self.position is None else self.position
        return _ORDER.pack(self.time, block, position) + self.identity

    @property
    def payee(self) -> str:
        return self.recipient or self.created_contract

    @property
    def moves_funds(self) -> bool:
        return not self.failed and self.payee not in ("", self.sender)

    @property
    def units(self) -> Decimal | None:
        """The amount in whole coins or tokens; None where its decimals are unknown."""
        decimals = USUAL_DECIMALS if self.decimals_assumed else self.decimals
        if self.kind is not Kind.TOKEN:
            decimals = assets.coin(self.chain).decimals
        return None if decimals is None else whole_units(self.amount, decimals)

    def screened_address(self, direction: Direction) -> str:
        return self.payee if direction is Direction.WITHDRAWAL else self.sender


def checked(transfer: Transfer) -> Transfer:
    """The transfer as the ledger keeps it, or an error that names the field.

    An empty chain is the one that the addresses' form implies, and an empty asset is its coin.
    """
    _check_numbers(transfer)
    if transfer.recipient and transfer.created_contract:
        raise InvalidInputError("it has both a recipient and a created contract; give one")
    sender, payee = addresses.parse(transfer.sender, "sender"), None
    if transfer.created_contract and transfer.kind is not Kind.TOKEN:
        payee = addresses.parse(transfer.created_contract, "created_contract")
    elif transfer.recipient or transfer.kind is Kind.TOKEN:
        payee = addresses.parse(transfer.recipient, "recipient")
    chain = _chain(transfer, sender.chain or (payee.chain if payee else ""))
    asset, known = _asset(transfer, chain)
    is_coin = asset == assets.coin(chain).id
    paid = payee.on(chain) if payee else ""
    made = Transfer(
        hash=_hash(transfer.hash, chain),
        time=transfer.time,
        sender=sender.on(chain),
        recipient=transfer.recipient and paid,
        amount=transfer.amount,
        kind=Kind.EXTERNAL if is_coin and transfer.kind is Kind.TOKEN else transfer.kind,
        asset=asset,
        block=transfer.block,
        position=transfer.position,
        occurrence=transfer.occurrence,
        failed=transfer.failed,
        created_contract=transfer.created_contract and paid,
        token_name=transfer.token_name and limits.check_text("token_name", transfer.token_name),
        decimals=None if is_coin else known.decimals if known else transfer.decimals,
        chain=chain,
        source=transfer.source,
        block_hash=transfer.block_hash and block_hash(transfer.block_hash),
        decimals_assumed=transfer.decimals_assumed
        and not (known and known.decimals == USUAL_DECIMALS),
    )
    return in_smallest_unit(made, known.decimals) if known and made.decimals_assumed else made


def whole_units(amount: int, decimals: int) -> Decimal:
    return _EXACT.scaleb(amount, -decimals).normalize(_EXACT)


def in_smallest_unit(transfer: Transfer, decimals: int) -> Transfer:
    """A transfer of whole tokens, once their decimals are known."""
    amount = round(_EXACT.scaleb(transfer.amount, decimals - USUAL_DECIMALS))
    return transfer._replace(amount=min(amount, LARGEST_AMOUNT), decimals_assumed=False)


def block_hash(text: str) -> str:
    """Tron's explorers leave out the 0x that its nodes write."""
    return addresses.key(limits.check_text("block_hash", text.strip(), HASH_BYTES))


def _check_numbers(transfer: Transfer) -> None:
    if not 0 <= transfer.time < END_OF_TIME:
        raise InvalidInputError("time is not in the years 1970 to 9999")
    if not 0 <= transfer.amount <= LARGEST_AMOUNT:
        raise InvalidInputError("amount is negative or passes 256 bits")
    if transfer.block and not 0 < transfer.block < 2**63:
        raise InvalidInputError("block is negative or passes 63 bits")
    if transfer.position and not 0 < transfer.position < 2**31:
        raise InvalidInputError("position is negative or passes 31 bits")
    if not 0 <= transfer.occurrence < 2**31 or not 0 <= (transfer.decimals or 0) <= 255:
        raise InvalidInputError("occurrence or decimals is negative or too large")
    if transfer.decimals_assumed and transfer.decimals is not None:
        raise InvalidInputError("it has both decimals and decimals_assumed; give one")
    if transfer.block_hash and transfer.block is None:
        raise InvalidInputError("it has a block_hash and no block; give the block's number too")


def _chain(transfer: Transfer, of_parties: str) -> str:
    implied = of_parties
    # A Tron node writes the parties of a token's transfer in hex.
    if not implied and len(transfer.asset) > _LONGEST_SYMBOL:
        implied = addresses.parse(transfer.asset, "asset").chain
    chain = chains.parse(transfer.chain) if transfer.chain else implied or ETHEREUM
    if implied not in ("", chain):
        raise InvalidInputError(
            f"chain is {chain}, but its addresses are written as {implied}'s; correct one"
        )
    return chain


def _asset(transfer: Transfer, chain: str) -> tuple[str, Asset | None]:
    """Its id, and its facts if they are shipped."""
    text, coin, is_token = transfer.asset.strip(), assets.coin(chain), transfer.kind is Kind.TOKEN
    known = coin if text in ("", coin.id) else assets.with_symbol(chain, text)
    known = known or _with_network(text, chain)
    own = known.id if known else addresses.parse(text, "asset").on(chain)
    known = known or assets.shipped(chain, own)
    if is_token and known == coin and text.upper() in ("", ETHER):
        raise InvalidInputError("kind is TOKEN, and it names no token; give its contract as asset")
    if not is_token and known != coin:
        raise InvalidInputError(
            f"asset {quoted(text)} is not {chain}'s coin, {coin.id}; only a TOKEN names another, "
            "by its contract"
        )
    if known and is_token and transfer.decimals not in (None, known.decimals):
        raise InvalidInputError(
            f"decimals is {transfer.decimals}, but {known.symbol} on {chain} has {known.decimals}; "
            "check the chain, or leave decimals out"
        )
    return own, known


def _with_network(text: str, chain: str) -> Asset | None:
    qualified = _QUALIFIED_SYMBOL.fullmatch(text)
    if qualified and chains.parse(qualified[2]) != chain:
        raise InvalidInputError(f"asset {quoted(text)} is not on {chain}; correct one")
    return assets.with_symbol(chain, qualified[1]) if qualified else None


def _hash(text: str, chain: str) -> str:
    own = folded(limits.check_text("hash", text.strip(), HASH_BYTES, required=True))
    if chain in (TRON, BITCOIN) and (digits := _HASH_DIGITS.fullmatch(own)):
        return digits[1].lower()
    return (
        f"0x{own.lower()}"
        if len(own) == 64 and own[1] != "x" and _HASH_DIGITS.fullmatch(own)
        else own
    )
