"""An invented chain, and stand-ins on loopback that serve it within explorers' stated limits."""

import json
import threading
import time
import uuid
from collections import defaultdict, deque
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from riskline.domain import addresses

KEY = "SECRETKEY0123456789"
USDT = "0xdac17f958d2ee523a2206206994597c13d831ec7"
TRON_USDT = addresses.key("TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t")
TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
INNER = "inner"


class Leg(NamedTuple):
    sender: str
    recipient: str
    amount: int
    # A token's contract, or INNER for coin that a contract pays.
    asset: str = ""


class Sent(NamedTuple):
    hash: str
    block: int
    # The first is the transaction itself.
    legs: tuple
    failed: bool = False


def _word():
    return "0x" + uuid.uuid4().hex * 2


def in_base58(address):
    return addresses.parse(address).on("tron")


class Chain:
    def __init__(self):
        self.blocks = [(_word(), 1_700_000_000)]
        self.by_hash, self.by_party = {}, defaultdict(list)

    def mine(self, blocks=1, seconds=12):
        for _ in range(blocks):
            self.blocks.append((_word(), self.blocks[-1][1] + seconds))

    def send(self, *legs, failed=False, same_block=False, name=None):
        self.mine(0 if same_block else 1)
        sent = Sent(name or _word(), len(self.blocks) - 1, legs, failed)
        self.by_hash[sent.hash] = sent
        for party in {party for leg in legs for party in leg[:2]}:
            self.by_party[party].append(sent)
        return sent.hash

    def pay(self, sender, recipient, amount, token="", **options):
        if not token:
            return self.send(Leg(sender, recipient, amount), **options)
        return self.send(Leg(sender, token, 0), Leg(sender, recipient, amount, token), **options)

    def drop_from(self, block):
        del self.blocks[block:]
        self.by_hash = {name: own for name, own in self.by_hash.items() if own.block < block}
        for own in self.by_party.values():
            own[:] = [sent for sent in own if sent.block < block]


class Reply(NamedTuple):
    body: object
    status: int = 200
    headers: tuple = ()
    # Bytes that it announces and never sends.
    missing: int = 0


class StandIn(ThreadingHTTPServer):
    def __init__(self, chain, rate):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.chain, self.rate = chain, rate
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.asked, self.too_fast = [], 0
        # Takes a call's parameters, and may return a Reply in place of the right one.
        self.spoil = lambda asked: None
        self._recent, self._lock = deque(), threading.Lock()

    def reply(self, asked):
        with self._lock:
            self._recent.append(now := time.monotonic())
            while self._recent[0] <= now - 1:
                self._recent.popleft()
            self.asked.append(asked)
            if len(self._recent) > self.rate:
                self.too_fast += 1
                return self.over_the_rate()
        return self.spoil(asked) or self.answer(asked)

    def listings(self):
        return [asked for asked in self.asked if "address" in asked]

    def handle_error(self, *_):
        pass


class Etherscan(StandIn):
    def over_the_rate(self):
        return _notok(f"Max calls per sec rate limit reached ({self.rate}/sec)")

    def answer(self, asked):
        if asked.get("apikey") != KEY:
            return _notok(f"Invalid API Key (#err2)|{asked.get('apikey')}")
        if asked.get("chainid") != "1":
            return _notok("Missing or unsupported chainid parameter (required for v2 api)")
        if asked.get("module") == "proxy":
            return self.rpc(asked["action"], asked.get("txhash") or asked.get("tag"))
        return self.account(asked)

    def account(self, asked):
        action = asked["action"]
        if "txhash" in asked:
            rows = self.rows(action, [self.chain.by_hash[asked["txhash"]]], None)
            rows = [{k: v for k, v in row.items() if k not in ("hash", "traceId")} for row in rows]
        else:
            page, size = int(asked["page"]), min(int(asked["offset"]), 1000)
            if page * size > 10_000:
                return _notok("Result window is too large, PageNo x Offset size must be <= 10000")
            blocks = range(int(asked["startblock"]), int(asked["endblock"]) + 1)
            sent = [own for own in self.chain.by_party[asked["address"]] if own.block in blocks]
            rows = self.rows(action, sent, asked["address"])[
                :: -1 if asked["sort"] == "desc" else 1
            ]
            rows = rows[(page - 1) * size : page * size]
        if not rows:
            return Reply({"status": "0", "message": "No transactions found", "result": []})
        return Reply({"status": "1", "message": "OK", "result": rows})

    def rows(self, action, transactions, address):
        return [
            self.row(action, sent, index, leg)
            for sent in transactions
            for index, leg in enumerate(sent.legs)
            if action == {"": "txlist", INNER: "txlistinternal"}.get(leg.asset, "tokentx")
            if address in (None, leg.sender, leg.recipient)
        ]

    def row(self, action, sent, index, leg):
        block_hash, seconds = self.chain.blocks[sent.block]
        row = {
            "blockNumber": str(sent.block),
            "timeStamp": str(seconds),
            "hash": sent.hash,
            "from": leg.sender,
            "to": leg.recipient,
            "value": str(leg.amount),
            "contractAddress": "",
            "input": "0x",
        }
        failed = {"isError": str(int(sent.failed))}
        if action == "txlistinternal":
            return row | failed | {"type": "call", "traceId": str(index), "errCode": ""}
        row |= {"blockHash": block_hash, "transactionIndex": "0", "statusRep": "new"}
        if action == "txlist":
            return row | failed | {"txreceipt_status": str(int(not sent.failed))}
        facts = {"tokenName": "Tether USD", "tokenSymbol": "USDT", "tokenDecimal": "6"}
        return row | facts | {"contractAddress": leg.asset}

    def rpc(self, method, asked):
        return Reply({"jsonrpc": "2.0", "id": 1, "result": self._result(method, asked)})

    def _result(self, method, asked):
        blocks = self.chain.blocks
        if method == "eth_blockNumber":
            return hex(len(blocks) - 1)
        if method == "eth_getBlockByNumber":
            if (number := int(asked, 16)) >= len(blocks):
                return None
            own, parent = blocks[number], blocks[max(number - 1, 0)]
            return {
                "number": asked,
                "hash": own[0],
                "parentHash": parent[0],
                "timestamp": hex(own[1]),
            }
        if (sent := self.chain.by_hash.get(asked)) is None:
            return None
        first = sent.legs[0]
        if method == "eth_getTransactionByHash":
            return {
                "hash": asked,
                "from": first.sender,
                "to": first.recipient,
                "value": hex(first.amount),
            }
        return {
            "transactionHash": asked,
            "blockHash": blocks[sent.block][0],
            "blockNumber": hex(sent.block),
            "transactionIndex": "0x0",
            "status": hex(not sent.failed),
            "logs": _logs(sent, "0x"),
        }


class Blockscout(Etherscan):
    """It has no proxy module, numbers inner calls from the transaction itself, and answers 429."""

    def over_the_rate(self):
        return Reply({"message": "429 Too Many Requests", "result": None, "status": "0"}, 429)

    def answer(self, asked):
        if asked["path"].endswith("/api/eth-rpc"):
            return self.rpc(asked["method"], next(iter(asked["params"]), None))
        if asked["module"] == "proxy":
            return Reply({"message": "Unknown module", "result": None, "status": "0"}, 400)
        return self.account(asked)

    def row(self, action, sent, index, leg):
        row = super().row(action, sent, index, leg)
        if action == "txlistinternal":
            row |= {
                "transactionHash": row.pop("hash"),
                "index": row.pop("traceId"),
                "callType": "call",
            }
        return row


class TronGrid(StandIn):
    UNCONFIRMED = 19

    def over_the_rate(self):
        return Reply({"Error": "request rate exceeded the allowed_rps"}, 403)

    def answer(self, asked):
        if asked["headers"].get("TRON-PRO-API-KEY") != KEY:
            return Reply({"Error": "ApiKey not exists"}, 401)
        solid, call = max(len(self.chain.blocks) - 1 - self.UNCONFIRMED, 0), asked["path"]
        if call == "/walletsolidity/getnowblock":
            place = {"number": solid, "timestamp": self.chain.blocks[solid][1] * 1000}
            return Reply({"blockID": "00", "block_header": {"raw_data": place}})
        if call.startswith("/wallet/"):
            sent = self.chain.by_hash.get(f"0x{asked['value']}")
            read = self._info if call.endswith("infobyid") else self._transaction
            return Reply(read(sent) if sent else {})
        asked["address"] = address = addresses.key(call.split("/")[3])
        if int(asked["limit"]) > 200:
            return Reply({"success": False, "error": "Exceeds max limit", "statusCode": 400}, 400)
        times = range(int(asked["min_timestamp"]), int(asked["max_timestamp"]) + 1)
        rows = [
            row
            for sent in self.chain.by_party[address]
            if sent.block <= solid and self._time(sent) in times
            for row in self._rows(sent, address, call.endswith("trc20"))
        ][:: -1 if asked["order_by"].endswith("desc") else 1]
        end = (start := int(asked.get("fingerprint", 0))) + int(asked["limit"])
        meta = {"page_size": len(rows[start:end])} | (
            {"fingerprint": str(end)} if rows[end:] else {}
        )
        return Reply({"data": rows[start:end], "success": True, "meta": meta})

    def _time(self, sent):
        return self.chain.blocks[sent.block][1] * 1000

    def _rows(self, sent, address, of_tokens):
        placed = {"block_timestamp": self._time(sent)}
        for index, leg in enumerate(sent.legs):
            if address not in leg[:2] or of_tokens != (leg.asset not in ("", INNER)):
                continue
            if of_tokens:
                facts = {
                    "address": in_base58(leg.asset),
                    "decimals": 6,
                    "name": "Tether USD",
                    "symbol": "USDT",
                }
                parties = {"from": in_base58(leg.sender), "to": in_base58(leg.recipient)}
                named = {"transaction_id": sent.hash[2:], "token_info": facts, "type": "Transfer"}
                yield placed | named | parties | {"value": str(leg.amount)}
            elif leg.asset:
                parties = {
                    "from_address": f"41{leg.sender[2:]}",
                    "to_address": f"41{leg.recipient[2:]}",
                }
                data = {"note": "call", "rejected": False, "call_value": {"_": leg.amount}}
                yield (
                    placed
                    | parties
                    | {"internal_tx_id": str(index), "tx_id": sent.hash[2:], "data": data}
                )
            else:
                yield placed | self._transaction(sent) | {"blockNumber": sent.block}

    def _transaction(self, sent):
        first, is_a_call = sent.legs[0], len(sent.legs) > 1
        recipient, amount = (
            ("contract_address", "call_value") if is_a_call else ("to_address", "amount")
        )
        value = {
            "owner_address": f"41{first.sender[2:]}",
            recipient: f"41{first.recipient[2:]}",
            amount: first.amount,
        }
        contract = {
            "type": "TriggerSmartContract" if is_a_call else "TransferContract",
            "parameter": {"value": value},
        }
        result = {"contractRet": "REVERT" if sent.failed else "SUCCESS"}
        return {"txID": sent.hash[2:], "ret": [result], "raw_data": {"contract": [contract]}}

    def _info(self, sent):
        inner = [
            {
                "hash": str(index),
                "caller_address": f"41{leg.sender[2:]}",
                "transferTo_address": f"41{leg.recipient[2:]}",
                "callValueInfo": [{"callValue": leg.amount}],
                "note": b"call".hex(),
            }
            for index, leg in enumerate(sent.legs)
            if leg.asset == INNER
        ]
        placed = {"blockNumber": sent.block, "blockTimeStamp": self._time(sent)}
        return placed | {
            "id": sent.hash[2:],
            "log": _logs(sent, ""),
            "internal_transactions": inner,
        }


def _logs(sent, prefix):
    return [
        {
            "address": prefix + leg.asset[2:],
            "topics": [prefix + own[2:].zfill(64) for own in (TRANSFER, leg.sender, leg.recipient)],
            "data": f"{prefix}{leg.amount:064x}",
        }
        for leg in sent.legs
        if leg.asset not in ("", INNER)
    ]


def _notok(said):
    return Reply({"status": "0", "message": "NOTOK", "result": said})


@contextmanager
def standing_in(kind=Etherscan, chain=None, rate=100_000):
    with kind(chain or Chain(), rate) as server:
        server.url += "" if kind is TronGrid else "/v2/api"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        url, size = urlsplit(self.path), int(self.headers.get("content-length", 0))
        asked = dict(parse_qsl(url.query)) | json.loads(self.rfile.read(size) or "{}")
        reply = self.server.reply(asked | {"path": url.path, "headers": self.headers})
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in (("content-type", "application/json"), *reply.headers):
            self.send_header(name, value)
        self.send_header("content-length", str(len(body) + reply.missing))
        self.close_connection = bool(reply.missing)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass
