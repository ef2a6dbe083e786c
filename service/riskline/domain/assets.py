"""The known assets, by chain and contract. Any other token is unknown, whatever its name."""

from decimal import Decimal
from typing import NamedTuple

from riskline.domain.chains import BITCOIN, ETHEREUM, TRON

ETHER = "ETH"
# The coin of an EVM chain that has no name here.
OTHER_COIN = "COIN"
USUAL_DECIMALS = 18


class Asset(NamedTuple):
    chain: str
    # A token's contract, as its chain writes it, or a coin's own symbol.
    id: str
    symbol: str
    decimals: int
    # In dollars, for a stablecoin.
    peg: Decimal | None = None
    # The symbol whose daily prices it takes, where that is not its own.
    priced_as: str = ""

    @property
    def price_symbol(self) -> str:
        return self.priced_as or self.symbol


# Each chain's coin, its decimals, and its wrapper's contract.
_COINS = {
    ETHEREUM: (ETHER, 18, "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2"),
    TRON: ("TRX", 6, "TNUC9Qb1rRpS5CbWLmNMxXBjyFoydXjWFR"),
    "base": (ETHER, 18, "0x4200000000000000000000000000000000000006"),
    "arbitrum": (ETHER, 18, "0x82af49447d8a07e3bd95bd0d56f35241523fbab1"),
    "optimism": (ETHER, 18, "0x4200000000000000000000000000000000000006"),
    "polygon": ("POL", 18, "0x0d500b1d8e8ef31e21c99d1db9a6444d3adf1270"),
    "bsc": ("BNB", 18, "0xbb4cdb9cbd36b01bd1cbaebf2de08d9173bc095c"),
    BITCOIN: ("BTC", 8, ""),
}
_DOLLARS = (
    (ETHEREUM, "0xdac17f958d2ee523a2206206994597c13d831ec7", "USDT", 6),
    (ETHEREUM, "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48", "USDC", 6),
    (ETHEREUM, "0x6b175474e89094c44da98b954eedeac495271d0f", "DAI", 18),
    (ETHEREUM, "0x6c3ea9036406852006290770bedfcaba0e23a0e8", "PYUSD", 6),
    (TRON, "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t", "USDT", 6),
    ("base", "0x833589fcd6edb6e08f4c7c32d4f71b54bda02913", "USDC", 6),
    ("arbitrum", "0xfd086bc7cd5c481dcc9c85ebe478a1c0b69fcbb9", "USDT", 6),
    ("arbitrum", "0xaf88d065e77c8cc2239327c5edb3a432268e5831", "USDC", 6),
    ("arbitrum", "0xff970a61a04b1ca14834a43f5de4533ebddb5cc8", "USDC.E", 6),
    ("optimism", "0x94b008aa00579c1307b0ef2c499ad98a8ce58e58", "USDT", 6),
    ("optimism", "0x0b2c639c533813f4aa9d7837caf62653d097ff85", "USDC", 6),
    ("optimism", "0x7f5c764cbc14f9669b88837ca1490cca17c31607", "USDC.E", 6),
    ("polygon", "0xc2132d05d31c914a87c6611c10748aeb04b58e8f", "USDT", 6),
    ("polygon", "0x3c499c542cef5e3811e1192ce70d8cc03d5c3359", "USDC", 6),
    ("polygon", "0x2791bca1f2de4661ed88a30c99a7a9449aa84174", "USDC.E", 6),
    ("bsc", "0x55d398326f99059ff775485246999027b3197955", "USDT", 18),
    ("bsc", "0x8ac76a51cc950d9822d68b83fe1ad97b32cd580d", "USDC", 18),
)
# What indexers write for any chain's coin.
_COIN_STAND_INS = ("NATIVE", "0X" + "E" * 40, "0X" + "0" * 40)
_FORMER_SYMBOLS = {"MATIC": "POL", "WMATIC": "WPOL"}

_COIN_OF = {chain: Asset(chain, name, name, places) for chain, (name, places, _) in _COINS.items()}
_WRAPPER_OF = {
    chain: Asset(chain, contract, f"W{name}", places, priced_as=name)
    for chain, (name, places, contract) in _COINS.items()
    if contract
}
SHIPPED = (
    *_COIN_OF.values(),
    *_WRAPPER_OF.values(),
    *(Asset(*facts, peg=Decimal(1)) for facts in _DOLLARS),
)
_BY_ID = {(asset.chain, asset.id): asset for asset in SHIPPED}
_BY_SYMBOL = {(asset.chain, asset.symbol): asset for asset in SHIPPED}


def coin(chain: str) -> Asset:
    """Unnamed chains share no prices, so each has a symbol of its own."""
    return _COIN_OF.get(chain) or Asset(chain, OTHER_COIN, f"{OTHER_COIN}-{chain}", USUAL_DECIMALS)


def wrapper(chain: str) -> str:
    """The contract that turns its coin into a token. Empty where none is shipped."""
    return _WRAPPER_OF[chain].id if chain in _WRAPPER_OF else ""


def shipped(chain: str, asset_id: str) -> Asset | None:
    return coin(chain) if asset_id == coin(chain).id else _BY_ID.get((chain, asset_id))


def with_symbol(chain: str, text: str) -> Asset | None:
    """The real one on that chain."""
    own = coin(chain)
    return (
        own
        if symbol(text) in (own.id, own.symbol, *_COIN_STAND_INS)
        else _BY_SYMBOL.get((chain, symbol(text)))
    )


def symbols_meant(text: str) -> set[str]:
    """On any chain."""
    if symbol(text) in _COIN_STAND_INS:
        return {own.symbol for own in _COIN_OF.values()}
    return {symbol(text)}


def symbol(text: str) -> str:
    """Symbols have no case."""
    return _FORMER_SYMBOLS.get(text.upper(), text.upper())
