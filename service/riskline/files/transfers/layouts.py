"""Tells the explorers' and ethereum-etl's files apart, and finds each part of a transfer."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import Kind
from riskline.files import headers


class Row(NamedTuple):
    """The cells that make a transfer; blank where a layout has none."""

    hash: str
    time: str
    # Where the day has a column of its own.
    day: str
    sender: str
    recipient: str
    amount: str
    amount_out: str
    block: str
    position: str
    # Which log or trace of the transaction this is.
    log: str
    failed: str
    succeeded: str
    status: str
    created: str
    asset: str
    token_name: str
    decimals: str
    kind: str
    # A trace's type; in a plain table it may be a kind or a direction.
    type: str
    call_type: str
    customer: str
    direction: str


class Origin(Enum):
    WEB = auto()
    API = auto()
    ETL = auto()
    PLAIN = auto()


class Layout(NamedTuple):
    origin: Origin
    # None where each row says.
    kind: Kind | None
    # Each part of a Row that the file has, and its header.
    columns: dict[str, str]

    @property
    def amounts(self) -> list[str]:
        return [self.columns[part] for part in ("amount", "amount_out") if part in self.columns]


# The headers that each part goes by, as `headers.key` spells them, likeliest first.
_USUAL = {
    "hash": "hash txhash transactionhash txnhash txid transactionid parenttransactionhash",
    "time": "unixtimestamp timestamp blocktimestamp blocktime datetimeutc datetime timestamputc "
    "timestampms unixtime eventtime timeutc time createdat ts dateutc date",
    "sender": "sender from fromaddress senderaddress fromaddr source sourceaddress src payer",
    "recipient": "recipient to txto toaddress recipientaddress toaddr receiver receiveraddress "
    "destination destinationaddress target dst payee",
    "amount": "amounteth amountether valueeth amountwei valuewei amount value",
    "block": "blockno blocknumber block blockheight",
    "position": "transactionindex txindex position",
    "customer": "customerid customer subjectid userid clientid",
    "direction": "direction",
}
_PLAIN = {
    "log": "logindex",
    "failed": "failed isfailed iserror",
    "succeeded": "success succeeded receiptstatus txreceiptstatus",
    "status": "status",
    "created": "createdcontract contractaddress",
    "asset": "tokenaddress tokencontract assetcontractaddress asset token currency tokensymbol "
    "symbol coin",
    "token_name": "tokenname",
    "decimals": "decimals tokendecimals tokendecimal",
    "kind": "kind",
    "type": "type transactiontype",
}
_WEB_ETHER = {
    "amount": "valueineth",
    "amount_out": "valueouteth",
    "failed": "status",
    "created": "contractaddress",
}
_API_ETHER = {"amount": "value", "failed": "iserror", "created": "contractaddress"}
_TOKEN = {"amount": "tokenvalue value", "asset": "contractaddress", "token_name": "tokenname"}
_ETL_TRANSACTION = {"succeeded": "receiptstatus", "created": "receiptcontractaddress"}
_ETL_TOKEN = {"asset": "tokenaddress", "log": "logindex", "position": "logindex"}
_ETL_TRACE = {
    "log": "traceaddress",
    "type": "tracetype",
    "call_type": "calltype",
    "status": "error",
    "succeeded": "status",
}
_ETL = "fromaddress toaddress value blocknumber"
_API = "hash timestamp blocknumber value contractaddress"

# The first whose telling headers are all there is the file's layout.
_KNOWN: tuple[tuple[str, Origin, Kind | None, dict[str, str]], ...] = (
    ("parenttxfrom valueineth valueouteth", Origin.WEB, Kind.INTERNAL, _WEB_ETHER),
    ("valueineth valueouteth", Origin.WEB, Kind.EXTERNAL, _WEB_ETHER),
    ("unixtimestamp contractaddress tokensymbol", Origin.WEB, Kind.TOKEN, _TOKEN),
    # "Download page data"
    ("parenttransactionhash tonametag", Origin.WEB, Kind.INTERNAL, {"status": "status"}),
    ("transactionhash txnfee tonametag", Origin.WEB, Kind.EXTERNAL, {"status": "status"}),
    (f"{_API} tokendecimal", Origin.API, Kind.TOKEN, _TOKEN | {"decimals": "tokendecimal"}),
    (f"{_API} traceid", Origin.API, Kind.INTERNAL, _API_ETHER),
    (f"{_API} iserror", Origin.API, Kind.EXTERNAL, _API_ETHER),
    (f"{_ETL} tokenaddress logindex", Origin.ETL, Kind.TOKEN, _ETL_TOKEN),
    (f"{_ETL} tracetype traceaddress", Origin.ETL, Kind.INTERNAL, _ETL_TRACE),
    (f"{_ETL} hash transactionindex", Origin.ETL, Kind.EXTERNAL, _ETL_TRANSACTION),
    ("", Origin.PLAIN, None, _PLAIN),
)
_OTHER_ETL_ITEMS = ("block", "log", "receipt", "contract", "token")

USUAL_CUSTOMERS = _USUAL["customer"].split()
USUAL_TIMES = _USUAL["time"].split()


def is_other_item(fields: dict[str, object]) -> bool:
    """What ethereum-etl streams beside transfers."""
    return fields.get("type") in _OTHER_ETL_ITEMS and not fields.keys() & {"value", "amount"}


def recognise(names: Sequence[str]) -> Layout:
    written = {headers.key(name): name for name in names}
    if "tokenid" in written and written.keys() & {"tokenvalue", "quantity", "tokensymbol"}:
        raise InvalidInputError("it lists NFTs, which have no amounts to follow; leave it out")
    if "tonametag" in written and written.keys() & {"token", "asset"}:
        raise InvalidInputError(
            "it does not give the tokens' contracts; use Etherscan's \"CSV Export\" instead"
        )
    origin, kind, own = next(k[1:] for k in _KNOWN if written.keys() >= set(k[0].split()))
    columns = {
        part: written[found]
        for part, keys in (_USUAL | own).items()
        if (found := next((key for key in keys.split() if key in written), None))
    }
    day = written.get("date") or written.get("dateutc")
    if day and headers.key(columns["time"]) in ("time", "timeutc"):
        columns["day"] = day
    needed = ["time"] * (origin is not Origin.ETL) + ["sender", "recipient", "amount"]
    if missing := [part for part in needed if part not in columns]:
        raise InvalidInputError(
            f"its layout is unknown: it has no column for the {' or '.join(missing)}, and starts "
            f"with {', '.join(quoted(name, 30) for name in names[:3])}; give an export of "
            "Etherscan or ethereum-etl, or a table with time, sender, recipient and amount"
        )
    return Layout(origin, kind, columns)
