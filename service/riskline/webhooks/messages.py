"""What an endpoint receives: an event's JSON, and the headers that sign it."""

import base64
import hmac
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

import msgspec

from riskline.domain.cases import Event, EventKind, Outcome, outcome_of
from riskline.domain.decisions import Decision
from riskline.domain.values import plain
from riskline.review import search
from riskline.store.backends.database import Database
from riskline.store.log import decisions

TYPES = {
    EventKind.FLAGGED: "decision.flagged",
    EventKind.CASE_OPENED: "case.opened",
    EventKind.CASE_RESOLVED: "case.resolved",
    EventKind.CASE_REOPENED: "case.reopened",
    EventKind.DEPOSIT_DECIDED: "deposit.decided",
    EventKind.TRANSFER_WITHDRAWN: "transfer.withdrawn",
}
_WITH_AN_OUTCOME = EventKind.CASE_RESOLVED, EventKind.DEPOSIT_DECIDED, EventKind.TRANSFER_WITHDRAWN
_EPOCH = datetime.fromtimestamp(0, UTC)


def body(database: Database, event: Event) -> bytes:
    """Notes and reviewers' names stay in the service."""
    data: dict[str, object] = {
        "model": event.model,
        "transactionId": event.transaction_id,
        "decisionId": event.decision_id,
        "caseId": event.case_id,
    }
    if event.kind in _WITH_AN_OUTCOME:
        data |= _outcome(database, event)
    if event.kind is EventKind.CASE_RESOLVED:
        data["verdict"] = f"VERDICT_{event.verdict}"
        if others := [key for key in event.covered_ids if key != event.decision_id]:
            data["otherDecisionIds"] = others
    moment = _EPOCH + timedelta(microseconds=event.create_time)
    return msgspec.json.encode({"type": TYPES[event.kind], "timestamp": moment, "data": data})


def _outcome(database: Database, event: Event) -> dict[str, object]:
    """No message releases what is no longer released by the time that it is sent."""
    with database.read() as connection:
        stored = decisions.load(connection, {event.decision_id, *event.covered_ids})
        found = search.with_fates(connection, [one.decision for one in stored.values()])
    if event.decision_id not in stored:
        # It was pruned, and nothing can be said of it any more.
        return {}
    if event.kind is EventKind.CASE_RESOLVED:
        return {"outcome": (outcome_of(event.verdict) if found.released else Outcome.HOLD).lower()}
    made = stored[event.decision_id].decision
    outcome = Outcome.HOLD if event.kind is EventKind.TRANSFER_WITHDRAWN else found.outcome(made)
    return {"outcome": outcome.lower(), **_payment(made)}


def _payment(made: Decision) -> dict[str, object]:
    """All that a gate needs to credit a deposit that it never asked about."""
    assert made.screening
    paid, value = made.screening.transfer, made.screening.value
    assert paid
    return {
        "caseId": made.case_id or "",
        "route": f"ROUTE_{made.score.route}",
        "subjectId": made.subject_id,
        "chain": made.screening.chain,
        "hash": paid.hash,
        "sender": paid.sender,
        "recipient": paid.payee,
        "asset": paid.asset,
        "amount": str(paid.amount),
        "symbol": value.symbol if value else "",
        "valueUsd": plain(value and value.usd),
    }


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
