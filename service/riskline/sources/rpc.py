"""Ethereum's JSON-RPC, as nodes answer it and as explorers pass it on."""

import functools
import re
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import msgspec

from riskline.domain.coverage import Point
from riskline.domain.errors import NotFoundError
from riskline.sources.evm import Header, Quantity, Receipt, Transaction
from riskline.sources.wire import BadReplyError, Wire

_Result = TypeVar("_Result")

_NO_SUCH_METHOD = -32601
# Providers have codes of their own for this.
_NOT_OFFERED = re.compile(
    r"method\b.{0,80}\bnot (found|exist|available|supported|allowed|whitelisted|enabled)|"
    r"unsupported method|not available on the .{0,20}(tier|plan)",
    re.IGNORECASE,
)
_LIMITED = re.compile(r"rate.?limit|limit (reached|exceeded)|too many|quota", re.IGNORECASE)


class UnofferedError(Exception):
    """The source has no such method."""


class _Problem(msgspec.Struct):
    code: int = 0
    message: str = ""


class _Reply(msgspec.Struct, Generic[_Result]):
    result: _Result | msgspec.UnsetType = msgspec.UNSET
    error: _Problem | str | None = None


@functools.cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_Reply[kind | None])


def request(method: str, *parameters: object) -> dict[str, object]:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}


def result_of(kind: Any, content: bytes, *, optional: bool = False) -> Any:
    """None where the source has no such thing. An `optional` method may raise UnofferedError."""
    reply = _decoder(kind).decode(content)
    if problem := _Problem(0, reply.error) if isinstance(reply.error, str) else reply.error:
        if optional and (problem.code == _NO_SUCH_METHOD or _NOT_OFFERED.search(problem.message)):
            raise UnofferedError
        raise refusal(problem.message or f"code {problem.code}")
    if reply.result is msgspec.UNSET:
        raise BadReplyError("sent a reply with neither a result nor an error")
    return reply.result


def refusal(said: str) -> BadReplyError:
    if _LIMITED.search(said):
        return BadReplyError("refused a call", said, refusal=True)
    return BadReplyError("answered with an error", said)


class Reader(ABC):
    """What nodes and Etherscan's protocol have in common."""

    def __init__(self, wire: Wire, finality: int | str) -> None:
        self.wire, self.chain, self._finality = wire, wire.endpoint.chain, finality

    @abstractmethod
    async def call(self, kind: Any, method: str, *parameters: object) -> Any:
        """The result as that `kind`, or None."""

    async def head(self) -> int:
        if (number := await self.call(Quantity, "eth_blockNumber")) is None:
            raise self.wire.error("did not say which block is its newest")
        return int(number, 16)

    async def final(self) -> Point:
        """The newest block that is final enough."""
        if isinstance(self._finality, str):
            return (await self.header(self._finality)).point
        return (await self.header(max(await self.head() - self._finality + 1, 0))).point

    async def header(self, block: int | str) -> Header:
        tag = block if isinstance(block, str) else hex(block)
        found: Header | None = await self.call(Header, "eth_getBlockByNumber", tag, False)
        if found is None or (isinstance(block, int) and found.point.block != block):
            raise self.wire.error(f"does not have block {block}")
        return found

    async def mined(self, name: str) -> tuple[Header, Transaction, Receipt]:
        if (receipt := await self.call(Receipt, "eth_getTransactionReceipt", name)) is None:
            raise not_found(self.wire, name)
        sent = await self.call(Transaction, "eth_getTransactionByHash", name)
        header = await self.header(int(receipt.block_number, 16))
        if sent is None or header.hash != receipt.block_hash:
            raise self.wire.error("changed its chain while a transaction was read")
        if not sent.hash == receipt.transaction_hash == name:
            raise self.wire.error("answered with another transaction than was asked for")
        return header, sent, receipt


def not_found(wire: Wire, name: str) -> NotFoundError:
    return NotFoundError(
        f"{wire.endpoint} has no transaction {name} in a block; check the hash and the chain, "
        "or ask again once it is mined"
    )
