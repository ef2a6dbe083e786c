"""TronGrid's protocol."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from riskline.domain.cases import SECOND
from riskline.domain.chains import TRON
from riskline.domain.coverage import Point
from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import Kind, Source, Transfer, checked
from riskline.files.transfers import occurrences
from riskline.files.transfers.rows import ReadRow
from riskline.sources import evm, explorer, rpc
from riskline.sources.explorer import Page, Record
from riskline.sources.wire import BadReplyError, Wire

PAGE = 200

_COIN, _TOKENS = "transactions", "transactions/trc20"
_TOKEN_FIELDS = "transaction_id", "block_timestamp", "from", "to", "type", "value"
_TOKEN_FACTS = "address", "name", "decimals"
_MILLISECOND = 1000
# Its index may trail its blocks a little, so each fetch looks back this far.
_OVERLAP = 60 * SECOND

_Result = TypeVar("_Result")


class _Meta(msgspec.Struct):
    fingerprint: str = ""


class _Listing(msgspec.Struct):
    data: list[Record]
    meta: _Meta


class _Listed(NamedTuple):
    rows: list[ReadRow]
    # Of the next page; empty on the last.
    fingerprint: str


class _Place(msgspec.Struct):
    number: int
    timestamp: int


class _Header(msgspec.Struct):
    raw_data: _Place


class _Block(msgspec.Struct):
    block_header: _Header


class _Log(msgspec.Struct):
    address: str
    topics: list[str] = []
    data: str = ""


class _Paid(msgspec.Struct, rename="camel"):
    call_value: int = 0
    token_id: str = "_"


class _Inner(msgspec.Struct):
    hash: str
    caller_address: str
    note: str
    recipient: str = msgspec.field(default="", name="transferTo_address")
    paid: list[_Paid] = msgspec.field(default=[], name="callValueInfo")
    rejected: bool = False


class _Info(msgspec.Struct):
    id: str
    block: int = msgspec.field(name="blockNumber")
    time: int = msgspec.field(name="blockTimeStamp")
    contract_address: str = ""
    log: list[_Log] = []
    internal_transactions: list[_Inner] = []


class TronGrid:
    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self._headers = {"TRON-PRO-API-KEY": wire.endpoint.key} if wire.endpoint.key else None

    async def final(self) -> Point:
        found = await self._ask("walletsolidity/getnowblock", partial(_as, _Block), body={})
        place = found.block_header.raw_data
        return Point(place.number, place.timestamp * _MILLISECOND)

    async def block_hash(self, block: int) -> str:
        return ""

    async def transaction(self, name: str) -> list[Transfer]:
        asked = {"value": name}
        # It answers {} for one that it does not know.
        if not (info := await self._ask("wallet/gettransactioninfobyid", _object, body=asked)):
            raise rpc.not_found(self.wire, name)
        read = partial(_of_transaction, name, info)
        return await self._ask("wallet/gettransactionbyid", read, body=asked)

    async def history(
        self, address: str, after: Point | None, through: Point
    ) -> AsyncIterator[Page]:
        start = max(after.time - _OVERLAP, 0) if after else 0
        for listing in _COIN, _TOKENS:
            fingerprint, latest = "", start
            for _ in range(explorer.MOST_ROWS // PAGE):
                rows, fingerprint = await self._page(
                    address, listing, start, through.time, "asc", fingerprint
                )
                latest = rows[-1].transfer.time if rows else latest
                yield Page(rows)
                if not fingerprint:
                    break
            else:
                yield Page([], Point(after.block if after else 0, latest))

    async def before(self, payment: Transfer) -> AsyncIterator[list[ReadRow]]:
        listing, fingerprint = _TOKENS if payment.kind is Kind.TOKEN else _COIN, ""
        for _ in range(explorer.MOST_ROWS // PAGE):
            rows, fingerprint = await self._page(
                payment.sender, listing, 0, payment.time, "desc", fingerprint
            )
            yield rows
            if not fingerprint:
                return

    async def _page(
        self, address: str, listing: str, first: int, last: int, order: str, fingerprint: str = ""
    ) -> _Listed:
        query = {
            "only_confirmed": "true",
            "limit": PAGE,
            "order_by": f"block_timestamp,{order}",
            "min_timestamp": first // _MILLISECOND,
            "max_timestamp": last // _MILLISECOND,
        } | ({"fingerprint": fingerprint} if fingerprint else {})
        read = partial(_listed, listing)
        return await self._ask(f"v1/accounts/{address}/{listing}", read, query=query)

    async def _ask(
        self,
        path: str,
        read: Callable[[bytes], _Result],
        body: object = None,
        query: dict[str, Any] | None = None,
    ) -> _Result:
        url = (self.wire.url / path).with_query({**self.wire.url.query, **(query or {})})
        return await self.wire.ask(url, read, body, self._headers)


def _object(content: bytes) -> Record:
    reply = msgspec.convert(explorer.decoded(content), Record)
    if "Error" in reply or reply.get("success") is False:
        raise rpc.refusal(str(reply.get("Error") or reply.get("error") or "no success"))
    return reply


def _as(kind: type[_Result], content: bytes) -> _Result:
    return msgspec.convert(_object(content), kind)


def _listed(listing: str, content: bytes) -> _Listed:
    reply = _as(_Listing, content)
    records = map(_token_row, reply.data) if listing == _TOKENS else reply.data
    return _Listed(explorer.read_rows(TRON, records), reply.meta.fingerprint)


def _token_row(record: Record) -> Record:
    facts = explorer.with_fields(msgspec.convert(record.get("token_info"), Record), _TOKEN_FACTS)
    return explorer.with_fields(record, _TOKEN_FIELDS) | {"token_info": facts}


def _of_transaction(name: str, said: Record, content: bytes) -> list[Transfer]:
    """Put as an account's listing has it, so that both give the same transfers."""
    sent, info = _object(content), msgspec.convert(said, _Info)
    if not sent.get("txID") == info.id == name:
        raise BadReplyError("answered with another transaction than was asked for")
    record = sent | {
        "blockNumber": info.block,
        "block_timestamp": info.time,
        "contract_address": info.contract_address,
        "internal_transactions": list(map(_inner_row, info.internal_transactions)),
    }
    logs = [
        {"address": f"0x{own.address[-40:]}", "topics": [f"0x{topic}" for topic in own.topics]}
        | {"data": f"0x{own.data}"}
        for own in info.log
    ]
    base = Transfer(name, info.time * _MILLISECOND, "", "", 0, block=info.block, chain=TRON)
    paid = evm.tokens(base._replace(source=Source.EXPLORER), msgspec.convert(logs, list[evm.Log]))
    tokens = occurrences.of_transaction(list(map(checked, paid)))
    return occurrences.numbered(explorer.read_rows(TRON, [record])) + tokens


def _inner_row(inner: _Inner) -> Record:
    try:
        note = bytes.fromhex(inner.note).decode()
    except ValueError:
        raise InvalidInputError("an inner transaction's note is not in hex") from None
    amounts = {own.token_id: own.call_value for own in inner.paid}
    return {
        "internal_tx_id": inner.hash,
        "from_address": inner.caller_address,
        "to_address": inner.recipient,
        "data": {"note": note, "rejected": inner.rejected, "call_value": amounts},
    }
