"""The chains that transfers are on. An EVM chain without a name here goes by its id."""

from riskline.domain.errors import InvalidInputError, quoted

ETHEREUM, TRON, BITCOIN = "ethereum", "tron", "bitcoin"

_NAMED_BY_ID = {
    1: ETHEREUM,
    10: "optimism",
    56: "bsc",
    137: "polygon",
    8453: "base",
    42161: "arbitrum",
    728126428: TRON,
}
NAMES = (*_NAMED_BY_ID.values(), BITCOIN)
# What exchanges and explorers write in a column for the network.
_OTHER_NAMES = {
    ETHEREUM: ("eth", "erc20", "ethereummainnet", "ethmainnet"),
    TRON: ("trx", "trc20"),
    BITCOIN: ("btc",),
    "optimism": ("op", "opmainnet"),
    "bsc": ("bnb", "bep20", "bnbchain", "bnbsmartchain", "binancesmartchain"),
    "polygon": ("matic", "polygonpos"),
    "arbitrum": ("arb", "arbitrumone"),
}
_BY_NAME = {name: chain for chain in NAMES for name in (chain, *_OTHER_NAMES.get(chain, ()))}
_ID_DIGITS = 18


def id_of(chain: str) -> int | None:
    """None for a chain that has no id."""
    named = (number for number, name in _NAMED_BY_ID.items() if name == chain)
    return int(chain) if chain.isdecimal() else next(named, None)


def parse(text: str) -> str:
    """A chain's one name, from any of its names or its id."""
    if text in _BY_NAME:
        return _BY_NAME[text]
    name = "".join(filter(str.isalnum, text[:64].lower()))
    if name in _BY_NAME:
        return _BY_NAME[name]
    digits = text.strip()
    if digits.isascii() and digits.isdecimal() and len(digits) <= _ID_DIGITS and int(digits):
        return _NAMED_BY_ID.get(int(digits), str(int(digits)))
    raise InvalidInputError(
        f"chain {quoted(text)} is unknown; use {', '.join(NAMES)}, or an EVM chain's id"
    )
