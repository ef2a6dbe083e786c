"""A table of anyone's making."""

import hashlib
import re

from riskline.domain import addresses, assets
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import Kind, Source
from riskline.files.transfers import words
from riskline.files.transfers.cells import Layout, Movement, Origin, Row, Skip

STAND_IN = "row-"

_ETHER_NAMES = ("eth", "ether", "ethereum")
_CONTRACT = re.compile(r"0[xX]\w+|\w{33,}")
# What tables put for a coin where a token has its contract.
_PLACEHOLDERS = (addresses.NOBODY, "0x" + "e" * 40)
_KINDS = {
    **{kind.lower(): kind for kind in Kind},
    "normal": Kind.EXTERNAL,
    **dict.fromkeys(("erc20", "erc-20", "bep20", "bep-20", "trc20", "trc-20"), Kind.TOKEN),
}


def movement(row: Row) -> Movement | Skip:
    if row.type and (skip := words.NO_TRANSFER.get(words.bare(row.type))):
        return skip
    if row.call_type and (skip := words.unpaid_call(row._replace(type=""))):
        return skip
    asset = _asset(row) if row.symbol or row.contract or row.created else row.asset
    coin = assets.ETHER if row.amount[-1:].isalpha() and not asset else ""
    if asset.lower() in _ETHER_NAMES:
        coin = assets.ETHER
        asset = ""
    kind = words.meaning("kind", row.kind, _KINDS) or _KINDS.get(row.type.lower())
    kind = kind or (Kind.TOKEN if asset else Kind.EXTERNAL)
    return Movement(kind, words.failed(row), asset, coin, source=Source.TABLE)


def stand_in_token(row: Row) -> str:
    """The token that a stand-in hash covers, or nothing for ether. It must not change either."""
    return "" if row.asset.lower() in _ETHER_NAMES else (row.recipient and row.created) or row.asset


def stand_in_hash(row: Row, time: int, amount: int) -> str:
    """Stands for a missing hash. It is stored, so its form must not change.

    It covers the cells as they are spelt, and not as the ledger keeps them. `amount` is whole
    units times 10^18, unless the row gives the smallest unit or its token's decimals.
    """
    sender = addresses.folded(row.sender.strip())
    recipient = addresses.folded(row.recipient.strip())
    asset = addresses.folded(stand_in_token(row).strip()) or assets.ETHER
    content = "\0".join((str(time), sender, recipient, str(amount), asset))
    return STAND_IN + hashlib.sha256(content.encode()).hexdigest()[:32]


def _asset(row: Row) -> str:
    """Anyone can choose a token's symbol, so a contract outranks it."""
    # Beside a recipient, the column for a created contract holds a token's.
    own = [cell for cell in (row.contract, row.recipient and row.created) if cell]
    names = [cell for cell in (row.asset, row.symbol) if cell]
    # The second name is the token's own choice, which may be an address too.
    contracts = own or [cell for cell in names if _CONTRACT.fullmatch(cell)][:1]
    symbols = [cell for cell in names if cell not in contracts]
    if symbols and all(cell.lower() in _PLACEHOLDERS for cell in contracts):
        return _agreed(symbols)
    return _agreed(contracts) if contracts else ""


def _agreed(cells: list[str]) -> str:
    if len(cells) > 1 and len(set(map(_meant, cells))) > 1:
        raise InvalidInputError(
            f"it names two assets, {quoted(cells[0])} and {quoted(cells[1])}; "
            "keep one of those columns, or give the token's contract"
        )
    return cells[0]


def _meant(cell: str) -> str:
    return assets.ETHER if cell.lower() in _ETHER_NAMES else assets.symbol(addresses.key(cell))


_SYMBOLS = "asset token currency tokensymbol symbol coin"
_PARTS = {
    "value_usd": "valueusd amountusd usdvalue usdamount valueinusd amountinusd dollarvalue usd",
    "log": "logindex",
    "failed": "failed isfailed iserror",
    "succeeded": "success succeeded receiptstatus txreceiptstatus issuccess successful",
    "status": "status txstatus transactionstatus transferstatus state",
    "result": "result txresult contractret contractreturn",
    "error": "error errcode errorcode errormessage",
    "created": "createdcontract contractaddress",
    # A stand-in hash covers this one, so its headers must not change.
    "asset": f"tokenaddress tokencontract assetcontractaddress {_SYMBOLS}",
    "contract": "tokencontractaddress contractaddress assetaddress assetcontract contract",
    "symbol": f"{_SYMBOLS} assetsymbol currencycode ticker ccy curr cur crypto",
    "token_name": "tokenname",
    "decimals": "decimals tokendecimals tokendecimal",
    "kind": "kind",
    "type": "type transactiontype",
    "call_type": "calltype",
}

LAYOUT = Layout(Origin.PLAIN, "", movement, _PARTS, in_smallest_unit=False)
