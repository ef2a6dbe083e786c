"""What an endpoint receives: an event's JSON, and the headers that sign it."""

import base64
import hmac
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import msgspec

from riskline.domain.cases import Event, EventKind, outcome_of

TYPES = {
    EventKind.FLAGGED: "decision.flagged",
    EventKind.CASE_OPENED: "case.opened",
    EventKind.CASE_RESOLVED: "case.resolved",
    EventKind.CASE_REOPENED: "case.reopened",
}
_EPOCH = datetime.fromtimestamp(0, UTC)


def body(event: Event) -> bytes:
    """Notes and reviewers' names stay in the service."""
    data: dict[str, object] = {
        "model": event.model,
        "transactionId": event.transaction_id,
        "decisionId": event.decision_id,
        "caseId": event.case_id,
    }
    if event.kind is EventKind.CASE_RESOLVED:
        data["verdict"] = f"VERDICT_{event.verdict}"
        data["outcome"] = outcome_of(event.verdict).lower()
        if others := [key for key in event.covered_ids if key != event.decision_id]:
            data["otherDecisionIds"] = others
    moment = _EPOCH + timedelta(microseconds=event.create_time)
    return msgspec.json.encode({"type": TYPES[event.kind], "timestamp": moment, "data": data})


def headers(message_id: str, content: bytes, keys: Iterable[bytes], now: int) -> dict[str, str]:
    """There is a signature for each key, so that a receiver can change keys when it likes."""
    signed = f"{message_id}.{now}.".encode() + content
    digests = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys)
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(now),
        "webhook-signature": " ".join(f"v1,{digest}" for digest in digests),
    }
