"""Request ids: a call that was answered before gets the same decisions again."""

import hashlib
import json
from collections.abc import Sequence

import sqlalchemy as sa

from riskline.domain.batches import NO_DETAILS, Call, Decisions, Question
from riskline.domain.transfers import Source, Transfer
from riskline.store.backends import bulk
from riskline.store.log import decisions, events, tables

_KNOWN = bulk.Query(
    "SELECT request_id, digest, decision_prefix FROM call_requests WHERE request_id {keys}"
)
_COLUMNS = tables.requests.c.keys()
_canonical_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


class AnsweredMeanwhileError(Exception):
    """Another thread or replica stored one of these request ids first."""


def answers(connection: sa.Connection, calls: Sequence[Call]) -> list[Decisions | Exception | None]:
    """For each call: its original decisions, a refusal, or None if it is new."""
    named = [call for call in calls if call.request_id]
    for call in named:
        call.digest = call.digest or digest(call)
    found = _KNOWN.rows(connection, keys=[call.request_id for call in named])
    known = {request_id: (stored, prefix) for request_id, stored, prefix in found}

    def answer(call: Call) -> Decisions | Exception:
        stored, prefix = known[call.request_id]
        if stored != call.digest:
            return events.reused(call.request_id)
        return Decisions.of(decisions.of_call(connection, prefix))

    return [answer(call) if call.request_id in known else None for call in calls]


def remember(connection: sa.Connection, made: Sequence[tuple[Call, Decisions]]) -> None:
    rows: bulk.Tuples = [
        (c.request_id, c.digest, own.stamp.prefix) for c, own in made if c.request_id
    ]
    added = bulk.insert_rows(connection, tables.requests, _COLUMNS, rows, on_conflict="DO NOTHING")
    if added < len(rows):
        raise AnsweredMeanwhileError


def digest(call: Call) -> bytes:
    """Identifies a payload. Stored digests outlive releases, so this form must not change.

    It is the SHA-256 of the JSON [model, explain, is a whole graph, rows], then the float32
    features. A row is [id, subject, event time, attributes, parents]. Whatever else a row has goes
    in an object after those, by name and only where it is set.
    """
    named = zip(call.transaction_ids, call.subject_ids, strict=True)
    rows: list[tuple[object, ...]] = [(name, subject, None, None, ()) for name, subject in named]
    for row in range(len(rows)) if call.questions else call.details:
        own = call.details.get(row, NO_DETAILS)
        name, subject = rows[row][:2]
        more: dict[str, object] = {"request_review": True} if own.request_review else {}
        if call.questions:
            sent = call.as_sent[row]
            more |= _fields_of(sent)
            name = sent.transfer.id if sent.transfer else sent.address
            subject = sent.address if subject == call.questions[row].address else subject
        first = name, subject, own.event_time, own.attributes, own.parent_ids
        rows[row] = (*first, more) if more else first
    described = _canonical_json([call.model, call.explain, call.edges is not None, rows])
    features = call.features.astype("<f4", copy=False).tobytes()
    return hashlib.sha256(described.encode() + features).digest()


def _fields_of(sent: Question) -> dict[str, object]:
    fields: dict[str, object] = {"address": sent.address, "direction": sent.direction}
    if sent.transfer:
        named = zip(Transfer._fields, sent.transfer, strict=True)
        fields |= {name: value for name, value in named if value}
        if sent.transfer.source is Source.TABLE:
            del fields["source"]
    elif sent.chain:
        fields["chain"] = sent.chain
    if sent.value_usd is not None:
        fields["value_usd"] = str(sent.value_usd)
    return fields
