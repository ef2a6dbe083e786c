"""A deposit gate on the Python client: gate.py HASH ADDRESS. See docs/integrating.md."""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

from riskline.client import Client, Outcome, RisklineError

transaction_hash, ours = sys.argv[1:]
webhook = Webhook(os.environ["RISKLINE_WEBHOOK_SECRET"])

# Both by transaction id. A real gate keeps these in its database, and goes on listening: a
# reorganisation or a later listing can take back a release.
decision_ids: dict[str, str] = {}
states: dict[str, str] = {}


def update(transaction_id: str) -> None:
    """Webhooks may come twice, or before the reply, so each is only a cue to ask."""
    found = client.get_decision(decision_ids[transaction_id])
    outcome = Outcome.Name(found.outcome).removeprefix("OUTCOME_").lower()
    state = "withdrawn" if found.withdrawn else outcome
    if state != states.get(transaction_id):
        print(state, transaction_hash, flush=True)
    states[transaction_id] = state


def refuse(reason: object) -> None:
    print(f"refused {transaction_hash}: {reason}")
    sys.exit(1)


class Events(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            # The signature is of the exact bytes, so verify before parsing.
            body = self.rfile.read(int(self.headers["content-length"]))
            data = webhook.verify(body, dict(self.headers))["data"]
        except WebhookVerificationError:
            return self.send_error(400)
        if data["transactionId"] in decision_ids:
            update(data["transactionId"])
        self.send_response(204)
        return self.end_headers()


address, key = os.getenv("RISKLINE_SERVER", "127.0.0.1:50051"), os.getenv("RISKLINE_API_KEY")
with (
    HTTPServer(("127.0.0.1", int(os.getenv("PORT", "9000"))), Events) as listener,
    Client(address, api_key=key) as client,
):
    try:
        # The client retries by itself, and a retry is never decided twice.
        decisions = client.check_transaction(transaction_hash)
    except RisklineError as error:
        refuse(error)
    for decision in decisions:
        # A transaction may pay others too, and anyone can send a token of no value.
        paid = decision.screening
        if paid.transfer.recipient.lower() == ours.lower() and paid.value.symbol:
            decision_ids[decision.transaction_id] = decision.id
            update(decision.transaction_id)
    if not states:
        refuse("it pays us nothing of value")
    while "pending" in states.values():
        listener.handle_request()
