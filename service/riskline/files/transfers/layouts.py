"""Tells layouts apart by their headers, and finds each part of a transfer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from riskline.domain import assets
from riskline.domain.errors import InvalidInputError, quoted
from riskline.files import headers
from riskline.files.transfers.cells import Layout, Origin, Skip
from riskline.files.transfers.families import blockscout, etherscan, etl, plain, trongrid, tronscan

# The headers that each part goes by, as `headers.key` spells them, likeliest first.
_USUAL = {
    "hash": "hash txhash transactionhash txnhash txid transactionid parenttransactionhash",
    "time": "unixtimestamp timestamp blocktimestamp blocktime datetimeutc datetime timestamputc "
    "timestampms unixtime eventtime timeutc time createdat ts dateutc date",
    "sender": "sender from fromaddress senderaddress fromaddr source sourceaddress src payer",
    "recipient": "recipient to txto toaddress recipientaddress toaddr receiver receiveraddress "
    "destination destinationaddress target dst payee",
    "amount": "amounteth amountether valueeth amountwei valuewei amount value",
    "chain": "chain network blockchain chainname networkname",
    "chain_id": "chainid networkid",
    "block": "blockno blocknumber block blockheight",
    "block_hash": "blockhash",
    "position": "transactionindex txindex position",
    "customer": "customerid customer subjectid userid clientid",
    "direction": "direction",
}
USUAL_CUSTOMERS = _USUAL["customer"].split()
USUAL_TIMES = _USUAL["time"].split()

NFTS = Layout(Origin.ETHERSCAN_API, "", lambda _: Skip.NFT, has_transfers=False)

# A column that is left unread must not be one that could change what a row means.
_WEIGHTY = re.compile(
    r"chain|network|token|contract|asset|currency|symbol|ticker|status|error|errcode|fail|success|"
    r"revert|(?:\A|_)(?:coin|crypto|denom|unit|result|state|err|(?:un)?confirmed)(?:_|\Z)"
)
_ASIDE = re.compile(r"(?:\A|_)(?:fees?|gas|price|fiat|is_contract)(?:_|\Z)")
_INNER_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")


def recognise(names: Sequence[str]) -> Layout:
    written = {headers.key(name): name for name in names}
    layout = _told_by(written)
    columns = _columns(layout, written)
    if layout.has_transfers:
        _check_whole(layout, columns, names)
        _check_unread(layout, columns, names)
    if layout.origin is not Origin.PLAIN:
        return replace(layout, columns=columns)
    unit = headers.key(columns["amount"])
    coin = assets.ETHER if "eth" in unit else ""
    return replace(layout, columns=columns, coin=coin, in_smallest_unit=unit.endswith("wei"))


def _told_by(written: Mapping[str, str]) -> Layout:
    keys = written.keys()
    if (
        "tokenid" in keys
        and "quant" not in keys
        and keys & {"tokenvalue", "quantity", "tokensymbol"}
    ):
        return NFTS
    if "tonametag" in keys and keys & {"token", "asset"}:
        raise InvalidInputError(
            "it does not give the tokens' contracts; use Etherscan's \"CSV Export\" instead"
        )
    if "transactiontraces" in keys:
        raise InvalidInputError("its traces are nested; run ethereumetl extract_geth_traces on it")
    known = (
        *(() if keys & {"value", "amount"} else etl.COMPANIONS),
        *tronscan.LAYOUTS,
        *trongrid.LAYOUTS,
        *blockscout.LAYOUTS,
        *etherscan.coin_exports(etherscan.coin_in(keys) or "eth"),
        *etherscan.LAYOUTS,
        *etl.LAYOUTS,
    )
    return next((each for each in known if keys >= set(each.telling.split())), plain.LAYOUT)


def _columns(layout: Layout, written: Mapping[str, str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for part, keys in {**_USUAL, **layout.parts}.items():
        found = [written[key] for key in keys.split() if key in written]
        if layout.origin is Origin.PLAIN:
            found = [name for name in found if name not in columns.values()]
        if found:
            columns[part] = found[0]
    day = written.get("date") or written.get("dateutc")
    if day and headers.key(columns.get("time", "")) in ("time", "timeutc"):
        columns["day"] = day
    return columns


def _check_whole(layout: Layout, columns: Mapping[str, str], names: Sequence[str]) -> None:
    needed = ["time"] * (layout.origin is not Origin.ETL) + ["sender", "recipient", "amount"]
    if missing := [part for part in needed if part not in columns]:
        raise InvalidInputError(
            f"its layout is unknown: it has no column for the {' or '.join(missing)}, and starts "
            f"with {', '.join(quoted(name, 30) for name in names[:3])}; give an export of an "
            "explorer or of ethereum-etl, or a table with time, sender, recipient and amount"
        )


def _check_unread(layout: Layout, columns: Mapping[str, str], names: Sequence[str]) -> None:
    for name in names:
        if name in columns.values() or headers.key(name) in layout.harmless.split():
            continue
        spaced = headers.canonical(_INNER_CAPITAL.sub(" ", name))
        if _WEIGHTY.search(spaced) and not _ASIDE.search(spaced):
            rename = 'rename it "chain", "asset", "status" or "error" if it is that, or else '
            raise InvalidInputError(
                f"column {quoted(name)} may name a chain, an asset or a status, and is not "
                f"understood; {rename * (layout.origin is Origin.PLAIN)}remove it"
            )
