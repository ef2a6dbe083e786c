"""ethereum-etl's files and streams, and BigQuery's tables of the same columns."""

import re
from collections.abc import Mapping

from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import Kind, Source
from riskline.files.transfers import words
from riskline.files.transfers.cells import Layout, Movement, Origin, Row, Skip

_OTHER_ITEMS = ("block", "log", "receipt", "contract", "token")


def transaction(row: Row) -> Movement:
    _check_joined(row)
    # It may have failed, so any report that knows must outrank it.
    source = Source.EXPLORER if row.succeeded else Source.TABLE
    return Movement(Kind.EXTERNAL, words.failed(row), source=source)


def token(row: Row) -> Movement:
    _check_joined(row)
    return Movement(Kind.TOKEN, failed=False, asset=row.contract)


def trace(row: Row) -> Movement | Skip:
    if skip := words.unpaid_call(row):
        return skip
    # The top trace is the transaction itself.
    kind = Kind.INTERNAL if call_path(row) else Kind.EXTERNAL
    if row.type == "suicide" and not row.amount:
        return Skip.UNTOLD_REFUND
    if kind is Kind.INTERNAL and words.is_zero(row.amount):
        return Skip.EMPTY_CALL
    _check_joined(row)
    return Movement(kind, words.failed(row), creates=row.type.startswith("create"))


def call_path(row: Row) -> tuple[str, ...]:
    """A trace's way down from the top one."""
    return tuple(re.findall(r"\d+", row.log))


def is_other_item(fields: Mapping[str, object]) -> bool:
    """What it streams beside transfers."""
    return fields.get("type") in _OTHER_ITEMS and not fields.keys() & {"value", "amount"}


def block(_: Row) -> Skip:
    return Skip.BLOCK


def receipt(_: Row) -> Skip:
    return Skip.RECEIPT


def _check_joined(row: Row) -> None:
    if not row.hash:
        raise InvalidInputError(
            f"it has no hash, and no other file gives transaction {row.position or '?'} of block "
            f"{row.block} on its chain; add ethereum-etl's file of those transactions"
        )
    if not row.time:
        raise InvalidInputError(
            f"the file has no times, and no other file gives that of block {row.block} on its "
            "chain; add ethereum-etl's file of those transactions or blocks"
        )


_SHARED = "fromaddress toaddress value blocknumber"
_TRANSACTION = {"succeeded": "receiptstatus", "created": "receiptcontractaddress"}
_TOKEN = {"contract": "tokenaddress", "log": "logindex", "position": "logindex"}
_TRACE = {
    "log": "traceaddress",
    "type": "tracetype",
    "call_type": "calltype",
    "error": "error",
    "succeeded": "status",
}
_RECEIPT = {"succeeded": "status", "created": "contractaddress"}

LAYOUTS = (
    Layout(Origin.ETL, f"{_SHARED} tokenaddress logindex", token, _TOKEN),
    Layout(Origin.ETL, f"{_SHARED} tracetype traceaddress", trace, _TRACE),
    Layout(Origin.ETL, f"{_SHARED} hash transactionindex", transaction, _TRANSACTION),
)
# These hold no transfers, and complete the rows that do.
COMPANIONS = (
    Layout(
        Origin.ETL, "number timestamp parenthash", block, {"block": "number"}, has_transfers=False
    ),
    Layout(
        Origin.ETL,
        "transactionhash transactionindex blocknumber cumulativegasused",
        receipt,
        _RECEIPT,
        has_transfers=False,
    ),
)
OTHER_ITEM = Layout(Origin.ETL, "", lambda _: Skip.OTHER_ITEM, has_transfers=False)
