"""One invented transfer as each source writes it, and ways to read it."""

import csv
import io
import json

from riskline.domain import addresses
from riskline.domain.transfers import Kind, Source, Transfer
from riskline.files.transfers import TransferFiles, read_transfers
from riskline.files.transfers.entries import EntryReader
from riskline.files.transfers.pipe import follow
from riskline.files.transfers.spool import Spooled

A, B, COIN = ("0x" + pair * 20 for pair in ("aa", "bb", "cc"))
HASH = "0x" + "12" * 32
SECONDS, WHEN = 1_700_000_000, "2023-11-14 22:13:20"
ETHER, WEI = "1234.000000000000000001", 1234 * 10**18 + 1
TRON_A, TRON_B, TRON_COIN = (addresses.parse(each).on("tron") for each in (A, B, COIN))
PAYMENT = Transfer(HASH, SECONDS * 10**6, A, B, WEI, block=7)
REPORTED = PAYMENT._replace(source=Source.EXPLORER)
INTERNAL = REPORTED._replace(kind=Kind.INTERNAL)
TOKEN = REPORTED._replace(kind=Kind.TOKEN, asset=COIN)
WHOLE_TOKENS = TOKEN._replace(decimals_assumed=True)

PLAIN = {"hash": HASH, "time": WHEN, "from": A, "to": B, "amount": ETHER, "block": 7}
WEB = {"Txhash": HASH, "Blockno": 7, "UnixTimestamp": SECONDS, "DateTime": "11/14/2023 10:13 PM"}
WEB |= {"From": A, "To": B, "ContractAddress": ""}
WEB_ETHER = WEB | {"Value_IN(ETH)": 0, "Value_OUT(ETH)": ETHER, "Value @ $1/Eth": 1, "Status": ""}
WEB_TOKEN = WEB | {"TokenValue": "1," + ETHER[1:], "ContractAddress": COIN, "TokenSymbol": "C"}
PAGE = {"Transaction Hash": HASH, "Status": "Success", "Blockno": 7, "DateTime (UTC)": WHEN}
PAGE |= {"From": A, "To": B, "To_Nametag": "", "Amount": f"{ETHER} ETH", "Txn Fee": 0.1}
API = {"blockNumber": "7", "timeStamp": str(SECONDS), "hash": HASH, "from": A, "to": B}
API |= {"value": str(WEI), "contractAddress": ""}
API_ETHER, API_TOKEN = API | {"isError": "0"}, API | {"contractAddress": COIN, "tokenDecimal": "6"}
ETL = {"from_address": A, "to_address": B, "value": WEI, "block_number": 7}
TIMED = {"block_timestamp": SECONDS}
ETL_ETHER = ETL | TIMED | {"hash": HASH, "transaction_index": 3, "receipt_status": 1}
ETL_TOKEN = ETL | {"token_address": COIN, "transaction_hash": HASH, "log_index": 5}
TRACE = ETL | TIMED | {"transaction_hash": HASH, "trace_type": "call", "call_type": "call"}
TRACE |= {"trace_address": [0], "error": None, "status": 1}
SCOUT = {"TxHash": HASH, "BlockNumber": 7, "UnixTimestamp": f"{WHEN}.000000Z"}
SCOUT |= {"FromAddress": A, "ToAddress": B, "Type": "OUT", "ErrCode": ""}
SCOUT_ETHER = SCOUT | {"ContractAddress": "", "Value": WEI, "Status": "ok", "CurrentPrice": 1}
SCOUT_INTERNAL = SCOUT | {"Index": 1, "Type": "call", "CallType": "call", "Value": WEI}
SCOUT_TOKEN = SCOUT | {"TokenContractAddress": COIN, "TokenDecimals": 6, "TokenSymbol": "C"}
SCOUT_TOKEN |= {"TokensTransferred": WEI, "Status": "ok"}
SCOUT_API = {"blockNumber": "7", "timeStamp": str(SECONDS), "transactionHash": HASH, "index": "1"}
SCOUT_API |= {"from": A, "to": B, "value": str(WEI), "contractAddress": "", "isError": "0"}
SCOUT_API |= {"type": "call", "callType": "call", "errCode": ""}


def renamed(row, **names):
    return {names.get(key, key): value for key, value in row.items()}


def without(row, key):
    return {name: value for name, value in row.items() if name != key}


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def reply(result, message="OK"):
    return json.dumps({"status": str(int(message == "OK")), "message": message, "result": result})


def read(*paths, notes=None, **options):
    tell = print if notes is None else notes.append
    return [each for chunk in read_transfers(paths, tell=tell, **options) for each in chunk]


def spooled(*paths, **options):
    """Every batch as one."""
    with TransferFiles(paths, tell=print, **options) as files:
        parts = zip(*files.batches(), strict=True)
    return Spooled._make([row for batch in part for row in batch] for part in parts)


def piped(text, notes=None, **options):
    reader = EntryReader(print if notes is None else notes.append, **options)
    return [each for chunk in follow(reader.stream(io.StringIO(text))) for each in chunk]
