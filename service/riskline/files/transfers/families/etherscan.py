"""Etherscan and its twins on other chains: the site's exports, and the API."""

import re
from collections.abc import Collection
from functools import partial

from riskline.domain.transfers import Kind
from riskline.files.transfers import words
from riskline.files.transfers.cells import Layout, Movement, Origin, Row, Skip

_UNIT = re.compile(r"\d\s*(?!g?wei\Z)([a-z]+)\Z", re.IGNORECASE)


def transaction(row: Row) -> Movement:
    return Movement(Kind.EXTERNAL, words.failed(row), coin=_unit(row.amount))


def internal(row: Row) -> Movement | Skip:
    return words.unpaid_call(row) or transaction(row)._replace(kind=Kind.INTERNAL)


def token(row: Row) -> Movement:
    return Movement(Kind.TOKEN, words.failed(row), row.contract)


def coin_in(keys: Collection[str]) -> str:
    """The one that an export's Value_IN(BNB) and Value_OUT(BNB) name."""
    coins = (key.removeprefix("valuein") for key in keys if key.startswith("valuein"))
    return next((coin for coin in coins if coin and f"valueout{coin}" in keys), "")


def coin_exports(coin: str) -> tuple[Layout, ...]:
    amounts = f"valuein{coin} valueout{coin}"
    parts = {
        "amount": f"valuein{coin}",
        "amount_out": f"valueout{coin}",
        "failed": "status",
        "error": "errcode",
        "created": "contractaddress",
        "type": "type",
    }
    return (
        _export(f"parenttxfrom {amounts}", internal, parts, coin=coin.upper()),
        _export(amounts, transaction, parts, coin=coin.upper()),
    )


def _unit(amount: str) -> str:
    """A page's data writes 1.5 BNB."""
    found = _UNIT.search(amount) if amount[-1:].isalpha() else None
    return found[1].upper() if found else ""


_export = partial(Layout, Origin.ETHERSCAN_WEB, in_smallest_unit=False)
_reply = partial(Layout, Origin.ETHERSCAN_API)
_API = "hash timestamp blocknumber value contractaddress"
_API_COIN = {
    "amount": "value",
    "failed": "iserror",
    "succeeded": "txreceiptstatus",
    "error": "errcode",
    "created": "contractaddress",
    "type": "type",
    "call_type": "calltype",
}
_TOKEN = {"amount": "tokenvalue value", "contract": "contractaddress", "token_name": "tokenname"}
_PAGE = {"status": "status", "type": "type"}

LAYOUTS = (
    _export("unixtimestamp contractaddress tokensymbol", token, _TOKEN, harmless="tokensymbol"),
    # "Download page data"
    _export("parenttransactionhash tonametag", internal, _PAGE),
    _export("transactionhash txnfee tonametag", transaction, _PAGE),
    _reply(
        f"{_API} tokendecimal",
        token,
        _TOKEN | {"decimals": "tokendecimal"},
        harmless="tokensymbol",
    ),
    _reply(f"{_API} traceid", internal, _API_COIN),
    _reply(f"{_API} iserror", transaction, _API_COIN),
)
