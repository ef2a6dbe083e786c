"""A deposit gate on the Python client. docs/integrating.md says how to run it."""

import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from google.protobuf.json_format import Parse
from standardwebhooks import Webhook, WebhookVerificationError

from riskline.client import Client, Route, Transfer
from riskline.v1.ledger_pb2 import RecordTransfersRequest

EXAMPLES = Path(__file__).resolve().parents[1]
webhook = Webhook(os.environ["RISKLINE_WEBHOOK_SECRET"])

# By transaction id. A real gate keeps these in its database.
held: dict[str, Transfer] = {}


def release(deposit: Transfer) -> None:
    print(f"released {deposit.hash}", flush=True)


class Events(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            # The signature is of the exact bytes, so verify before parsing.
            body = self.rfile.read(int(self.headers["content-length"]))
            data = webhook.verify(body, dict(self.headers))["data"]
        except WebhookVerificationError:
            return self.send_error(400)
        # An event may come twice. The second time, its deposit is no longer held.
        if data.get("outcome") == "release" and data["transactionId"] in held:
            release(held.pop(data["transactionId"]))
        self.send_response(204)
        return self.end_headers()


history = Parse((EXAMPLES / "history.json").read_text(), RecordTransfersRequest())
deposit = Parse((EXAMPLES / "deposit.json").read_text(), Transfer())
address, key = os.getenv("RISKLINE_SERVER", "127.0.0.1:50051"), os.getenv("RISKLINE_API_KEY")

with (
    HTTPServer(("127.0.0.1", int(os.getenv("PORT", "9000"))), Events) as listener,
    Client(address, api_key=key) as client,
):
    client.record_transfers(history.transfers)
    # The client retries by itself, and a retry is never scored twice.
    [decision] = client.score_transfers([deposit])

    if decision.route == Route.ROUTE_CLEAR:
        release(deposit)
    else:
        held[decision.transaction_id] = deposit
        print(f"held {deposit.hash} for case {decision.case_id}", flush=True)
    while held:
        listener.handle_request()
