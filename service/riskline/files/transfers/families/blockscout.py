"""Blockscout's exports, and its API's internal rows. Its other replies are Etherscan's."""

from riskline.domain.transfers import Kind
from riskline.files.transfers import words
from riskline.files.transfers.cells import Layout, Movement, Origin, Row, Skip


def transaction(row: Row) -> Movement:
    return Movement(Kind.EXTERNAL, words.failed(row))


def internal(row: Row) -> Movement | Skip:
    if skip := words.unpaid_call(row):
        return skip
    # The first call is the transaction itself.
    if row.log == "0":
        return transaction(row)
    if words.is_zero(row.amount):
        return Skip.EMPTY_CALL
    return Movement(Kind.INTERNAL, words.failed(row))


def token(row: Row) -> Movement | Skip:
    return Movement(Kind.TOKEN, words.failed(row), row.contract) if row.amount else Skip.NFT


_EXPORT = "txhash blocknumber unixtimestamp fromaddress toaddress"
_OUTCOME = {"status": "status", "error": "errcode", "failed": "iserror"}
_COIN = _OUTCOME | {"created": "contractaddress"}
_INTERNAL = _COIN | {"log": "index", "type": "type", "call_type": "calltype"}
_TOKEN = _OUTCOME | {
    "amount": "tokenstransferred",
    "contract": "tokencontractaddress",
    "token_name": "tokensymbol",
    "decimals": "tokendecimals",
}

LAYOUTS = (
    Layout(Origin.BLOCKSCOUT, f"{_EXPORT} tokencontractaddress tokenstransferred", token, _TOKEN),
    Layout(Origin.BLOCKSCOUT, f"{_EXPORT} index calltype", internal, _INTERNAL),
    Layout(Origin.BLOCKSCOUT, f"{_EXPORT} contractaddress type value status", transaction, _COIN),
    Layout(Origin.BLOCKSCOUT, "transactionhash timestamp index iserror type", internal, _INTERNAL),
)
