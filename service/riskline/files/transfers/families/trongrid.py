"""TronGrid's replies: an account's transactions, and its TRC-20 events."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from riskline.domain.chains import TRON
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import Kind
from riskline.files.transfers import words
from riskline.files.transfers.cells import Layout, Movement, Origin, Row, Skip

_Record = Mapping[str, Any]

_TRX = "_"
_PAYING = ("TransferContract", "TransferAssetContract")
_CALLING = ("TriggerSmartContract", "CreateSmartContract")
_INNER = ("call", "create", "suicide")
# Tron's other results all name a way to fail.
_SUCCESS = (None, "SUCCESS", "DEFAULT")
_TRC10_IN_HEX = re.compile(r"(?:3\d){7}")


def token(row: Row) -> Movement | Skip:
    if skip := words.NO_TRANSFER.get(words.bare(row.type)):
        return skip
    if row.type != "Transfer":
        raise InvalidInputError(f"type is {quoted(row.type)}; only Transfer and Approval are known")
    return Movement(Kind.TOKEN, False, row.contract) if row.contract else Skip.NO_CONTRACT


def payment(row: Row) -> Movement | Skip:
    if row.type not in (*_PAYING, *_CALLING, *_INNER):
        return Skip.TRON_OPERATION
    if row.type not in _PAYING and words.is_zero(row.amount):
        return Skip.TRON_CALL if row.type in _CALLING else Skip.EMPTY_CALL
    kind = Kind.TOKEN if row.contract else Kind.INTERNAL if row.type in _INNER else Kind.EXTERNAL
    creates = row.type in ("create", "CreateSmartContract") and kind is not Kind.TOKEN
    return Movement(kind, words.failed(row), row.contract, creates=creates)


def is_transaction(record: _Record) -> bool:
    return "raw_data" in record or "internal_tx_id" in record


def rows(record: _Record) -> list[Row]:
    """A row for each payment of a transaction, for `payment` to map."""
    try:
        return list(_transaction(record))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidInputError(
            f"it is not a whole transaction of TronGrid's ({error!r}); request it again"
        ) from None


def _transaction(record: _Record) -> Iterator[Row]:
    results = record.get("ret") or ()
    failed = any(r.get("contractRet") not in _SUCCESS or r.get("ret") == "FAILED" for r in results)
    shared = Row(
        hash=str(record.get("txID") or record["tx_id"]),
        time=str(record["block_timestamp"]),
        block=str(record.get("blockNumber") or ""),
        failed=str(failed),
        listing=str(record.get("_unconfirmed") or ""),
    )
    if "internal_tx_id" in record:
        yield from _inner(record, shared)
        return
    [contract] = record["raw_data"]["contract"]
    value = contract["parameter"]["value"]
    recipient = value.get("to_address") or value.get("contract_address")
    row = shared._replace(
        type=str(contract["type"]),
        sender=str(value.get("owner_address") or ""),
        recipient=str(recipient or record.get("contract_address") or ""),
    )
    if row.type in _PAYING:
        yield from _paid(row, {value.get("asset_name", _TRX): value["amount"]})
    else:
        amounts = {_TRX: value.get("new_contract", value).get("call_value")}
        yield from _paid(row, amounts | {value.get("token_id"): value.get("call_token_value")})
    for inner in record.get("internal_transactions") or ():
        yield from _inner(inner, shared)


def _inner(record: _Record, shared: Row) -> Iterator[Row]:
    data = record["data"]
    row = shared._replace(
        type=str(data["note"]),
        sender=str(record["from_address"]),
        recipient=str(record.get("to_address") or ""),
        log=str(record["internal_tx_id"]),
        error="rejected" if data.get("rejected") else "",
    )
    value = data.get("call_value") or {}
    amounts = value if isinstance(value, Mapping) else {_TRX: value}
    yield from _paid(row, {data.get("token_id"): data.get("call_token_value"), **amounts})


def _paid(row: Row, amounts: Mapping[Any, object]) -> list[Row]:
    """A call may carry both TRX and a TRC-10 token."""
    paid = [
        row._replace(amount=str(amount), contract=_trc10(str(asset)))
        for asset, amount in amounts.items()
        if not words.is_zero(str(amount or ""))
    ]
    return paid or [row._replace(amount="0")]


def _trc10(name: str) -> str:
    """A token's number. Before 2019 it had only a name, which anyone could choose."""
    if name == _TRX:
        return ""
    if _TRC10_IN_HEX.fullmatch(name):
        return bytes.fromhex(name).decode()
    is_number = name.isascii() and name.isdigit() and len(name) == 7
    return name if is_number else f"trc10-{name.encode(errors='replace').hex()[:128]}"


_TOKEN = {
    "contract": "tokeninfoaddress",
    "token_name": "tokeninfoname",
    "decimals": "tokeninfodecimals",
    "type": "type",
    # A reply may list a transfer both before and after it is confirmed.
    "listing": "unconfirmed",
}

TRANSACTIONS = Layout(Origin.TRONGRID, "", payment, chain=TRON)
LAYOUTS = tuple(
    Layout(
        Origin.TRONGRID,
        f"transactionid {key}",
        token,
        _TOKEN,
        "tokeninfo tokeninfosymbol",
        chain=TRON,
    )
    # It leaves token_info empty for a token that it does not know.
    for key in ("tokeninfoaddress", "tokeninfo")
)
