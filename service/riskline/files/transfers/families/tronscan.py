"""Tronscan's TRC-20 transfers: its API's reply, or those rows as a table."""

from riskline.domain.chains import TRON
from riskline.domain.transfers import Kind
from riskline.files.transfers import words
from riskline.files.transfers.cells import Layout, Movement, Origin, Row, Skip


def token(row: Row) -> Movement | Skip:
    skip = words.NO_TRANSFER.get(words.bare(row.type))
    skip = skip or words.NO_TRANSFER.get(words.bare(row.kind))
    return skip or Movement(Kind.TOKEN, words.failed(row), row.contract)


_PARTS = {
    "time": "blockts timestamp blocktimestamp",
    "amount": "quant",
    "contract": "tokenid contractaddress tokeninfotokenid",
    "token_name": "tokenname tokeninfotokenname",
    "decimals": "tokendecimal tokeninfotokendecimal",
    "kind": "tokentype tokeninfotokentype contracttype",
    "type": "eventtype",
    "status": "contractreturn contractret",
    "result": "result finalresult",
    "failed": "revert",
    "listing": "wallet",
}
# Its `status` marks likely spam, which did move: 1 for an empty transfer, and 2 for dust.
_HARMLESS = (
    "status confirmed contractaddress contracttype tokenabbr tokenlevel tokentype2 tokencanshow "
    "tokenlogo tokeninfotokenid tokeninfotokenabbr tokeninfotokenlevel tokeninfotokencanshow "
    "tokeninfotokenlogo tokeninfoissueraddr tokeninfovip"
)

LAYOUTS = tuple(
    Layout(Origin.TRONSCAN, f"quant {contract}", token, _PARTS, _HARMLESS, chain=TRON)
    for contract in _PARTS["contract"].split()
)
