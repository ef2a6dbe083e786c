"""Raw movements of funds. Times are microseconds since the Unix epoch."""

import hashlib
import math
import re
import struct
from decimal import Context, Decimal
from enum import StrEnum
from typing import NamedTuple

from riskline.domain import limits
from riskline.domain.errors import InvalidInputError, quoted

ETHER = "ETH"
USUAL_DECIMALS = 18
LARGEST_AMOUNT = 2**256 - 1
# Leaves room for the rest of a transfer's id.
HASH_BYTES = 128

_LATEST_TIME = 253_402_300_800 * 10**6
_HEX = re.compile(r"0[xX][0-9a-fA-F]+")
# An Ethereum address without its 0x, with a few digits too few or too many, or padded to 32 bytes.
_DAMAGED_HEX = re.compile(
    r"[0-9a-fA-F]{40}|0x(?:[0-9a-f]{36,39}|[0-9a-f]{41,44}|0{24}[0-9a-f]{40})"
)
_NO_ADDRESS = re.compile(r"[^\w.:@/=-]|\.\.", re.ASCII)
_PLACE = struct.Struct(">QQL")
_EXACT = Context(prec=100)


class Kind(StrEnum):
    EXTERNAL = "EXTERNAL"
    INTERNAL = "INTERNAL"
    TOKEN = "TOKEN"


class Direction(StrEnum):
    DEPOSIT = "DEPOSIT"
    WITHDRAWAL = "WITHDRAWAL"


class Transfer(NamedTuple):
    hash: str
    time: int
    sender: str
    # Empty for a contract creation.
    recipient: str
    # In the asset's smallest unit, such as wei.
    amount: int
    kind: Kind = Kind.EXTERNAL
    # ETHER, or a token's contract.
    asset: str = ETHER
    block: int | None = None
    position: int | None = None
    # Counts the transaction's earlier rows with the same kind, asset and parties.
    occurrence: int = 0
    failed: bool = False
    created_contract: str = ""
    token_name: str = ""
    decimals: int | None = None

    @property
    def identity(self) -> bytes:
        """Equal for two reports of one transfer. It is stored, so its form must not change."""
        parts = self.hash, self.kind, self.asset, self.sender, self.recipient, str(self.occurrence)
        return hashlib.sha256("\0".join(parts).encode()).digest()[:12]

    @property
    def id(self) -> str:
        return f"{self.hash}:{self.identity[:6].hex()}"

    @property
    def place(self) -> bytes:
        """Sorts transfers by time, block, position and identity. What is unknown comes last."""
        return self.place_with(self.identity)

    def place_with(self, identity: bytes) -> bytes:
        block = 2**64 - 1 if self.block is None else self.block
        position = 2**32 - 1 if self.position is None else self.position
        return _PLACE.pack(self.time, block, position) + identity

    @property
    def payee(self) -> str:
        return self.recipient or self.created_contract

    @property
    def moves_funds(self) -> bool:
        return not self.failed and self.payee not in ("", self.sender)

    @property
    def units(self) -> Decimal:
        """The amount in ether, or in whole tokens."""
        decimals = USUAL_DECIMALS if self.decimals is None else self.decimals
        return _EXACT.scaleb(self.amount, -decimals).normalize(_EXACT)

    def screened_address(self, direction: Direction) -> str:
        return self.payee if direction is Direction.WITHDRAWAL else self.sender


def written_amount(amount: int | str, decimals: int | None, asset: str, token_name: str) -> str:
    """Exact, since it may end up in a report to the police."""
    units = f"{Decimal(f'{amount}e-{USUAL_DECIMALS if decimals is None else decimals}'):,f}"
    number = units.rstrip("0").rstrip(".") if "." in units else units
    # Anyone can name a token ETH.
    return f"{number} {ETHER if asset == ETHER else f'token {token_name or asset}'}"


def folded(text: str) -> str:
    """Hex addresses and hashes have no case. Other spellings, such as base58, do."""
    lower = text.lower()
    return lower if lower != text and _HEX.fullmatch(text) else text


def checked(transfer: Transfer) -> Transfer:
    """The transfer as the ledger keeps it, or an error that names the field."""
    hash_, time, sender, recipient, amount, kind, asset, block, position, occurrence = transfer[:10]
    if not 0 <= time < _LATEST_TIME:
        raise InvalidInputError("time is not in the years 1970 to 9999")
    if not 0 <= amount <= LARGEST_AMOUNT:
        raise InvalidInputError("amount is negative or passes 256 bits")
    for name, value, bits in ("block", block, 63), ("position", position, 31):
        if value and not 0 < value < 2**bits:
            raise InvalidInputError(f"{name} is negative or passes {bits} bits")
    if not 0 <= occurrence < 2**31 or not 0 <= (transfer.decimals or 0) <= 255:
        raise InvalidInputError("occurrence or decimals is negative or too large")
    asset = ETHER if asset.upper() in ("", ETHER) else _address("asset", asset)
    if (kind is Kind.TOKEN) == (asset == ETHER):
        raise InvalidInputError(
            f"kind is {kind} and asset is {quoted(asset)}; only a TOKEN names another than {ETHER}"
        )
    if recipient and transfer.created_contract:
        raise InvalidInputError("it has both a recipient and a created contract; give one")
    return Transfer(
        _address("hash", hash_, HASH_BYTES),
        time,
        _party("sender", sender),
        _party("recipient", recipient) if recipient or kind is Kind.TOKEN else "",
        amount,
        kind,
        asset,
        block,
        position,
        occurrence,
        transfer.failed,
        transfer.created_contract and _party("created_contract", transfer.created_contract),
        transfer.token_name and limits.check_text("token_name", transfer.token_name),
        transfer.decimals if kind is Kind.TOKEN else None,
    )


def contradict(one: Transfer, other: Transfer) -> bool:
    """Whether two reports of one identity differ in amount by more than their sources explain."""
    sources = {(report.block is None, report.position is None) for report in (one, other)}
    # Some sources do not know a token's decimals, and some round.
    if one.kind is Kind.TOKEN and len(sources) > 1:
        return False
    pairs = (one.amount, other.amount), (one.units, other.units)
    return not any(math.isclose(*pair, rel_tol=1e-6) for pair in pairs)


def merged(one: Transfer, other: Transfer) -> Transfer:
    """Two reports of a transfer as one, whichever came first. The more exact one leads."""

    def exactness(report: Transfer) -> tuple[int, ...]:
        position, block = (-1 if n is None else n for n in (report.position, report.block))
        return position >= 0, block >= 0, report.amount, report.time, block, position

    decimals = [report.decimals for report in (one, other) if report.decimals is not None]
    return max(one, other, key=exactness)._replace(
        failed=one.failed or other.failed,
        created_contract=max(one.created_contract, other.created_contract),
        token_name=max(one.token_name, other.token_name),
        decimals=max(decimals, default=None),
    )


def _party(field: str, text: str) -> str:
    """A name, a damaged address or a stray character would slip past every list."""
    address = _address(field, text)
    if _DAMAGED_HEX.fullmatch(address):
        raise InvalidInputError(
            f"{field} {quoted(text)} is not an address; 0x must lead 40 hex digits"
        )
    if _NO_ADDRESS.search(address):
        raise InvalidInputError(
            f"{field} {quoted(text)} is not an address; give it whole, and alone"
        )
    return address


def _address(field: str, text: str, limit: int = limits.ID_BYTES) -> str:
    return folded(limits.check_text(field, text.strip(), limit, required=True))
