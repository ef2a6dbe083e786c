"""What every family of layouts has in common: a row's cells, and what they come to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from riskline.domain.transfers import Kind, Source


class Row(NamedTuple):
    """The cells that make a transfer; blank where a layout has none."""

    hash: str = ""
    time: str = ""
    # Where the day has a column of its own.
    day: str = ""
    sender: str = ""
    recipient: str = ""
    amount: str = ""
    amount_out: str = ""
    value_usd: str = ""
    chain: str = ""
    chain_id: str = ""
    block: str = ""
    block_hash: str = ""
    position: str = ""
    # Which log or trace of the transaction this is.
    log: str = ""
    failed: str = ""
    succeeded: str = ""
    status: str = ""
    result: str = ""
    # Why it failed.
    error: str = ""
    created: str = ""
    # A plain table may name its token in all three.
    asset: str = ""
    contract: str = ""
    symbol: str = ""
    token_name: str = ""
    decimals: str = ""
    kind: str = ""
    # A trace's or an event's type; in a plain table it may be a kind or a direction.
    type: str = ""
    call_type: str = ""
    # Where a file joins several listings, the one that this row is from.
    listing: str = ""
    customer: str = ""
    direction: str = ""


class Movement(NamedTuple):
    """What a family's mapper makes of a row."""

    kind: Kind
    failed: bool
    # Empty for the chain's coin.
    asset: str = ""
    # What the row calls the coin that it moves.
    coin: str = ""
    # The recipient's cell holds the contract that it creates.
    creates: bool = False
    source: Source = Source.EXPLORER


class Skip(Enum):
    """Why a row gives no transfer."""

    APPROVAL = "approvals"
    BLOCK = "blocks"
    DELEGATED = "delegate and static calls"
    EMPTY_CALL = "inner calls of no value"
    NFT = "NFTs"
    NO_CONTRACT = "tokens with no contract given"
    OTHER_ITEM = "logs, contracts and other items of a stream"
    RECEIPT = "receipts"
    REWARD = "rewards and genesis balances"
    TRON_CALL = "contract calls that pay no TRX (their tokens are in the trc20 reply)"
    TRON_OPERATION = "staking, votes and other operations"
    UNTOLD_REFUND = "self-destructs with no amount given"


class Origin(IntEnum):
    ETHERSCAN_WEB = auto()
    ETHERSCAN_API = auto()
    BLOCKSCOUT = auto()
    TRONSCAN = auto()
    TRONGRID = auto()
    ETL = auto()
    PLAIN = auto()


@dataclass(frozen=True, eq=False)
class Layout:
    """Headers are spelt as `headers.key` gives them, with spaces between."""

    origin: Origin
    # A file that has all of these headers is in this layout.
    telling: str
    mapper: Callable[[Row], Movement | Skip]
    # The headers that each part of a Row goes by, likeliest first, beside the usual ones.
    parts: Mapping[str, str] = field(default_factory=dict)
    # Headers that sound like a chain, an asset or a status, and are known to add nothing.
    harmless: str = ""
    in_smallest_unit: bool = True
    has_transfers: bool = True
    chain: str = ""
    # These two are a file's own: each part's header, and the coin that the amount's names.
    columns: Mapping[str, str] = field(default_factory=dict)
    coin: str = ""
