"""An EVM node: whole blocks for the follower, and single transactions."""

import asyncio
import logging
from functools import partial
from typing import Any, NamedTuple

import msgspec

from riskline.domain import chains
from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import Transfer
from riskline.sources import evm, rpc
from riskline.sources.evm import Block, Frame, Header, Quantity, Receipt
from riskline.sources.wire import Wire

_log = logging.getLogger(__name__)

_CALL_TRACER = {"tracer": "callTracer"}


class _Traced(msgspec.Struct, rename="camel"):
    result: Frame
    tx_hash: str | None = None


class Read(NamedTuple):
    header: Header
    # Each one's transfers.
    transactions: list[list[Transfer]]


class Node(rpc.Reader):
    def __init__(self, wire: Wire, finality: int | str) -> None:
        super().__init__(wire, finality)
        # None until it has been asked. Once it has traced, a refusal is a failure like any other.
        self.traces: bool | None = None

    async def call(self, kind: Any, method: str, *parameters: object) -> Any:
        optional = method.startswith("debug_") and not self.traces
        read = partial(rpc.result_of, kind, optional=optional)
        return await self.wire.ask(self.wire.url, read, rpc.request(method, *parameters))

    async def check_chain(self) -> None:
        found = int(await self.call(Quantity, "eth_chainId") or "0x0", 16)
        if found != (wanted := chains.id_of(self.chain)):
            raise self.wire.error(f"is on the chain with id {found}, not {wanted}; check --node")

    async def block(self, number: int) -> Read:
        block = await self.call(Block, "eth_getBlockByNumber", hex(number), True)
        if block is None or block.point.block != number:
            raise self.wire.error(f"does not have block {number}")
        receipts, traced = [], None
        if block.transactions:
            # By its hash, so that both are of this block even during a reorganisation.
            receipts = await self.call(list[Receipt], "eth_getBlockReceipts", block.hash)
            traced = await self._trace(list[_Traced], "debug_traceBlockByHash", block.hash)
        names = [sent.hash for sent in block.transactions]
        found = [(own.transaction_hash, own.block_hash) for own in receipts or ()]
        if found != [(name, block.hash) for name in names]:
            raise self.wire.error(f"does not have the receipts of block {number}")
        if traced is not None and (
            len(traced) != len(names)
            or any(own.tx_hash not in (None, name) for own, name in zip(traced, names, strict=True))
        ):
            raise self.wire.error(f"does not have the traces of block {number}")
        frames = None if traced is None else [own.result for own in traced]
        try:
            read = await asyncio.to_thread(evm.of_block, self.chain, block, receipts, frames)
        except InvalidInputError as error:
            raise self.wire.error("sent a block that cannot be read", str(error)) from None
        return Read(block, read)

    async def transaction(self, name: str) -> list[Transfer]:
        await self.check_chain()
        mined = await self.mined(name)
        frame = await self._trace(Frame, "debug_traceTransaction", name)
        return evm.of_transaction(self.chain, *mined, frame)

    async def _trace(self, kind: Any, method: str, name: str) -> Any:
        if self.traces is False:
            return None
        try:
            found = await self.call(kind, method, name, _CALL_TRACER)
        except rpc.UnofferedError:
            _log.warning(
                "The node of %s does not trace, so coin that contracts pay is not seen", self.chain
            )
            self.traces = False
            return None
        if found is None:
            raise self.wire.error(f"gave no trace of {name}")
        self.traces = True
        return found
