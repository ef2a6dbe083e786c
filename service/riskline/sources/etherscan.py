"""Etherscan's protocol, which Blockscout speaks too."""

import re
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, NamedTuple

import msgspec
import yarl

from riskline.domain import chains
from riskline.domain.coverage import Point
from riskline.domain.transfers import Kind, Source, Transfer
from riskline.files.transfers import occurrences
from riskline.files.transfers.rows import ReadRow
from riskline.sources import evm, explorer, rpc
from riskline.sources.explorer import Page, Record
from riskline.sources.settings import key_variable
from riskline.sources.wire import BadReplyError, Wire

# The most that a free key gets.
PAGE = 1_000

_COIN, _INTERNAL, _TOKENS = "txlist", "txlistinternal", "tokentx"
_SHARED = "hash timeStamp blockNumber blockHash transactionIndex from to value contractAddress"
_FIELDS = {
    _COIN: f"{_SHARED} isError txreceipt_status".split(),
    _INTERNAL: f"{_SHARED} isError errCode traceId type callType transactionHash index".split(),
    _TOKENS: f"{_SHARED} tokenName tokenDecimal".split(),
}
# The names of each JSON-RPC method's parameters, in a query.
_PROXIED = {"eth_getBlockByNumber": ("tag", "boolean"), "eth_blockNumber": ()}
_NOTHING_FOUND = re.compile(r"No (internal transactions|transactions|token transfers) found")
_NO_PROXY = re.compile(r"unknown (module|action)", re.IGNORECASE)
_KEY_TROUBLE = re.compile(r"api.?key|free api access|upgrade your", re.IGNORECASE)
_INCOMPLETE = "2"


class _Envelope(msgspec.Struct):
    status: str = ""
    message: str = ""
    result: Any = None


class _Placed(msgspec.Struct, rename="camel"):
    block_number: int


class _Listed(NamedTuple):
    rows: list[ReadRow]
    # Those of all its records, since some give no transfer.
    blocks: list[int]
    incomplete: bool


class Etherscan(rpc.Reader):
    def __init__(self, wire: Wire, finality: int | str) -> None:
        super().__init__(wire, finality)
        self._has_proxy = True

    async def call(self, kind: Any, method: str, *parameters: object) -> Any:
        if self._has_proxy:
            names = _PROXIED.get(method, ("txhash",))
            query = {name: str(own).lower() for name, own in zip(names, parameters, strict=True)}
            url = self._url(module="proxy", action=method, **query)
            try:
                return await self.wire.ask(url, partial(self._proxied, kind))
            except rpc.UnofferedError:
                self._has_proxy = False
        # Blockscout has the same methods on a path of their own.
        url = (self.wire.url / "eth-rpc").with_query(self._url().query)
        read = partial(rpc.result_of, kind)
        return await self.wire.ask(url, read, rpc.request(method, *parameters))

    async def block_hash(self, block: int) -> str:
        return (await self.header(block)).hash

    async def transaction(self, name: str) -> list[Transfer]:
        header, sent, receipt = await self.mined(name)
        found = evm.of_transaction(self.chain, header, sent, receipt, None)
        # A transaction that pays its recipient's code nothing may still make it pay others.
        url = self._url(module="account", action=_INTERNAL, txhash=name)
        inner = await self.wire.ask(url, partial(self._listed, _INTERNAL, name=name))
        if inner.incomplete:
            raise self.wire.error(f"has not yet read the inner transfers of {name}")
        paid = {own.identity: own for own in (*found, *occurrences.numbered(inner.rows))}
        placed = {"block_hash": header.hash, "position": found[0].position}
        return [own._replace(source=Source.EXPLORER, **placed) for own in paid.values()]  # type: ignore[arg-type]

    async def history(
        self, address: str, after: Point | None, through: Point
    ) -> AsyncIterator[Page]:
        for action in _FIELDS:
            async for page in self._listing(action, address, after, through):
                yield page

    async def before(self, payment: Transfer) -> AsyncIterator[list[ReadRow]]:
        actions = [_TOKENS] if payment.kind is Kind.TOKEN else [_COIN, _INTERNAL]
        last = payment.block if payment.block is not None else (await self.final()).block
        for page in range(1, explorer.MOST_ROWS // PAGE + 1):
            found = {a: await self._page(a, payment.sender, 0, last, page, "desc") for a in actions}
            yield [row for own in found.values() for row in own.rows]
            if not (actions := [a for a, own in found.items() if len(own.blocks) == PAGE]):
                return

    async def _listing(
        self, action: str, address: str, after: Point | None, through: Point
    ) -> AsyncIterator[Page]:
        """Pages stop at 10,000 rows, so each starts at the block that the last one ended in."""
        whole = after or Point(-1, 0)
        for _ in range(explorer.MOST_ROWS // PAGE):
            found = await self._page(action, address, whole.block + 1, through.block)
            if found.incomplete or len(found.blocks) < PAGE:
                yield Page(found.rows, whole if found.incomplete else None)
                return
            if (last := found.blocks[-1]) == found.blocks[0]:
                found = await self._crowded_block(action, address, found)
                if found.incomplete:
                    break
                last += 1
            rows = [row for row in found.rows if (row.transfer.block or 0) < last]
            whole = Point(last - 1, rows[-1].transfer.time if rows else whole.time)
            yield Page(rows)
            if whole.block >= through.block:
                return
        yield Page([], whole)

    async def _crowded_block(self, action: str, address: str, first: _Listed) -> _Listed:
        rows, block = list(first.rows), first.blocks[0]
        for page in range(2, explorer.MOST_ROWS // PAGE + 1):
            found = await self._page(action, address, block, block, page=page)
            rows += found.rows
            if found.incomplete or len(found.blocks) < PAGE:
                return found._replace(rows=rows)
        return first._replace(incomplete=True)

    async def _page(
        self, action: str, address: str, first: int, last: int, page: int = 1, sort: str = "asc"
    ) -> _Listed:
        url = self._url(
            module="account",
            action=action,
            address=address,
            startblock=first,
            endblock=last,
            page=page,
            offset=PAGE,
            sort=sort,
        )
        found = await self.wire.ask(url, partial(self._listed, action))
        in_order = sorted(found.blocks, reverse=sort == "desc") == found.blocks
        if not in_order or not all(first <= block <= last for block in found.blocks):
            raise self.wire.error("sent rows of other blocks, or in another order, than asked for")
        return found

    def _listed(self, action: str, content: bytes, name: str = "") -> _Listed:
        reply = msgspec.convert(explorer.decoded(content), _Envelope)
        result = reply.result
        # An empty history has the status of an error.
        is_empty = reply.status == "0" and _NOTHING_FOUND.fullmatch(reply.message) and not result
        if not is_empty and not (reply.status in ("1", _INCOMPLETE) and isinstance(result, list)):
            raise self._refusal(reply)
        records = msgspec.convert(result or [], list[Record])
        blocks = [own.block_number for own in msgspec.convert(records, list[_Placed], strict=False)]
        # Asked by a transaction's hash, its rows leave that out.
        implied = {"hash": name, "traceId": ""} if name else {}
        kept = (
            implied | explorer.with_fields(record, _FIELDS[action])
            for record in records
            # Blockscout lists NFTs among the tokens.
            if record.keys().isdisjoint(("tokenID", "tokenIDs"))
        )
        return _Listed(explorer.read_rows(self.chain, kept), blocks, reply.status == _INCOMPLETE)

    def _proxied(self, kind: Any, content: bytes) -> Any:
        reply = msgspec.convert(explorer.decoded(content), _Envelope)
        if not reply.status:
            return rpc.result_of(kind, content)
        if _NO_PROXY.search(reply.message):
            raise rpc.UnofferedError
        raise self._refusal(reply)

    def _refusal(self, reply: _Envelope) -> BadReplyError:
        said = reply.result if reply.result and isinstance(reply.result, str) else reply.message
        bad = rpc.refusal(said)
        if not bad.refusal and _KEY_TROUBLE.search(said):
            problem = f"refused the key in {key_variable(self.chain)}"
            return BadReplyError(problem, said, refusal=True, retry=False)
        return bad

    def _url(self, **query: str | int) -> yarl.URL:
        key = {"apikey": self.wire.endpoint.key} if self.wire.endpoint.key else {}
        return self.wire.url.update_query({"chainid": chains.id_of(self.chain) or 0} | query | key)
