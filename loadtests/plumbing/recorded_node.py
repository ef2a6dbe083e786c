"""A node on loopback whose chain is a few recorded blocks, over and over under new hashes."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

_START = 1_700_000_000
# Stand for what differs from block to block, and for the start of a transaction's hash.
_NUMBER, _HASH, _PARENT, _TIME, _PREFIX = "@number", "@hash", "@parent", "@time", "@prefix"
_PARTS = {
    "eth_getBlockByNumber": "block",
    "eth_getBlockReceipts": "receipts",
    "debug_traceBlockByHash": "traces",
    "debug_traceBlockByNumber": "traces",
}


class Recorded:
    """One folder's block.json, receipts.json and traces.json, as templates."""

    def __init__(self, folder: Path) -> None:
        block, receipts, frames = (
            json.loads((folder / f"{name}.json").read_bytes())
            for name in ("block", "receipts", "traces")
        )
        placed = {"blockHash": _HASH, "blockNumber": _NUMBER}
        for sent, receipt in zip(block["transactions"], receipts, strict=True):
            name = _PREFIX + sent["hash"][10:]
            sent |= placed | {"hash": name}
            for part in receipt, *receipt["logs"]:
                part |= placed | {"transactionHash": name}
        block |= {"number": _NUMBER, "hash": _HASH, "parentHash": _PARENT, "timestamp": _TIME}
        self.parts = {
            "block": json.dumps(block),
            "receipts": json.dumps(receipts),
            "traces": json.dumps([{"result": frame} for frame in frames]),
        }
        self.receipts = [json.dumps(receipt) for receipt in receipts]
        self.positions = {
            own["transactionHash"][len(_PREFIX) :]: n for n, own in enumerate(receipts)
        }


class RecordedNode(ThreadingHTTPServer):
    def __init__(self, folder: Path, head: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self._head = f"http://127.0.0.1:{self.server_port}", head
        self._blocks = [Recorded(own) for own in sorted(folder.iterdir()) if own.is_dir()]

    def answer(self, call: dict[str, Any]) -> str:
        return f'{{"jsonrpc": "2.0", "id": {call["id"]}, "result": {self._result(call)}}}'

    def _result(self, call: dict[str, Any]) -> str:
        method, [asked, *_] = call["method"], call.get("params") or [""]
        if method in ("eth_chainId", "eth_blockNumber"):
            return json.dumps(hex(1 if method == "eth_chainId" else self._head))
        of_a_receipt = method == "eth_getTransactionReceipt"
        number = int(asked[:10] if of_a_receipt else asked, 16)
        recorded = self._blocks[number % len(self._blocks)]
        if of_a_receipt:
            text = recorded.receipts[recorded.positions[asked[10:]]]
        else:
            text = recorded.parts[_PARTS[method]]
        for mark, value in (
            (_NUMBER, hex(number)),
            (_HASH, f"0x{number:064x}"),
            (_PARENT, f"0x{max(number - 1, 0):064x}"),
            (_TIME, hex(_START + 12 * number)),
            (_PREFIX, f"0x{number:08x}"),
        ):
            text = text.replace(mark, value)
        return text


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: RecordedNode

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if isinstance(asked, list):
            reply = f"[{','.join(map(self.server.answer, asked))}]".encode()
        else:
            reply = self.server.answer(asked).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_: Any) -> None:
        pass


if __name__ == "__main__":
    with RecordedNode(Path(sys.argv[1]), int(sys.argv[2])) as node:
        print(node.url, flush=True)
        node.serve_forever()
