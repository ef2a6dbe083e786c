"""The explorers and nodes that the operator's settings name. No message here quotes a URL."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from riskline.domain import chains
from riskline.domain.coverage import Reach
from riskline.domain.errors import InvalidInputError
from riskline.domain.urls import is_web_address

# What Etherscan allows a free key.
USUAL_RATE = 3.0
FINAL_TAGS = ("safe", "finalized")

# Blocks, counting the transaction's own. A rollup's stand for about a minute.
_CONFIRMATIONS = {
    "ethereum": 12,
    "bsc": 30,
    "polygon": 64,
    "base": 30,
    "optimism": 30,
    "arbitrum": 240,
}
_OF_OTHER_CHAINS = 64

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Endpoint:
    chain: str
    # "explorer" or "node".
    kind: str
    url: str = field(repr=False)
    key: str = field(default="", repr=False)

    def __str__(self) -> str:
        return f"the {self.kind} of {self.chain}"


@dataclass(frozen=True)
class SourceSettings:
    # Each by chain.
    explorers: Mapping[str, Endpoint] = field(default_factory=dict)
    nodes: Mapping[str, Endpoint] = field(default_factory=dict)
    confirmations: Mapping[str, int | str] = field(default_factory=dict)
    start_blocks: Mapping[str, int] = field(default_factory=dict)
    # Calls a second, to each explorer's host.
    rate: float = USUAL_RATE

    @property
    def reach(self) -> Reach:
        return Reach(frozenset(self.explorers), frozenset(self.nodes))

    def finality(self, chain: str) -> int | str:
        """A number of confirmations, or one of `FINAL_TAGS`."""
        return self.confirmations.get(chain) or _CONFIRMATIONS.get(chain, _OF_OTHER_CHAINS)


def key_variable(chain: str) -> str:
    return f"RISKLINE_EXPLORER_KEY_{chain.upper()}"


def from_options(
    explorers: Sequence[str],
    nodes: Sequence[str] = (),
    confirmations: Sequence[str] = (),
    start_blocks: Sequence[str] = (),
    rate: float = USUAL_RATE,
) -> SourceSettings:
    if not 0 < rate <= 10_000:
        raise InvalidInputError("--explorer-rate must be above 0 and at most 10,000 calls a second")
    settings = SourceSettings(
        explorers={
            chain: Endpoint(chain, "explorer", url, _key(chain))
            for chain, url in _by_chain("explorer", explorers, _url)
        },
        nodes={c: Endpoint(c, "node", url) for c, url in _by_chain("node", nodes, _url)},
        confirmations=dict(_by_chain("confirmations", confirmations, _finality)),
        start_blocks=dict(_by_chain("start-block", start_blocks, _block)),
        rate=rate,
    )
    if chains.TRON in settings.nodes:
        raise InvalidInputError("--node follows EVM chains; read tron with --explorer")
    if chains.TRON in settings.confirmations:
        raise InvalidInputError("tron says itself what is final; leave it out of --confirmations")
    for chain in settings.start_blocks.keys() - settings.nodes.keys():
        raise InvalidInputError(f"--start-block names {chain}, which has no --node")
    for chain in settings.confirmations.keys() - {*settings.nodes, *settings.explorers}:
        raise InvalidInputError(f"--confirmations names {chain}, which has no --node or --explorer")
    return settings


def _by_chain(
    option: str, given: Sequence[str], read: Callable[[str], _Value]
) -> Iterator[tuple[str, _Value]]:
    seen = set()
    for number, text in enumerate(given, 1):
        name, _, value = text.partition("=")
        try:
            chain = chains.parse(name)
        except InvalidInputError:
            chain = chains.BITCOIN
        if chain == chains.BITCOIN:
            known = ", ".join(own for own in chains.NAMES if own != chains.BITCOIN)
            raise InvalidInputError(
                f"--{option} number {number} must start with a chain and =, as in ethereum=...; "
                f"use {known}, or an EVM chain's id"
            )
        if chain in seen:
            raise InvalidInputError(f"--{option} names {chain} twice; give one")
        seen.add(chain)
        try:
            yield chain, read(value.strip())
        except ValueError as error:
            raise InvalidInputError(f"--{option} for {chain} must be {error}") from None


def _url(text: str) -> str:
    if not is_web_address(text):
        raise ValueError("a URL like https://HOST/PATH, in plain ASCII")
    return text


def _key(chain: str) -> str:
    key = os.environ.get(key_variable(chain), "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidInputError(f"{key_variable(chain)} has a stray character; copy it again")
    return key


def _finality(text: str) -> int | str:
    if text in FINAL_TAGS:
        return text
    if not (text.isascii() and text.isdecimal() and len(text) < 7 and int(text)):
        raise ValueError("a number of blocks from 1, safe or finalized")
    return int(text)


def _block(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise ValueError("a block's number")
    return int(text)
