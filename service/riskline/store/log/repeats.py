"""Request ids: a call that was answered before gets the same decisions again."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import sqlalchemy as sa

from riskline.domain import released
from riskline.domain.addresses import folded
from riskline.domain.batches import NO_DETAILS, Call, Decisions
from riskline.domain.transfers import Source
from riskline.store.backends import bulk
from riskline.store.log import decisions, events, tables

_KNOWN = bulk.Query(
    "SELECT request_id, digest, decision_prefix FROM call_requests WHERE request_id {keys}"
)
_COLUMNS = tables.requests.c.keys()
_canonical_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode
_sorted_json = msgspec.json.Encoder(order="deterministic").encode
# Of a transfer. A later field must join the digest only where it is set.
_DIGESTED_FIELDS = 18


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
        if stored != call.digest and not call.questions:
            return events.reused(call.request_id)
        made = Decisions.of(decisions.of_call(connection, prefix))
        if stored == call.digest or stored in _earlier_digests(call, made.provenance.model):
            return made
        return events.reused(call.request_id)

    return [answer(call) if call.request_id in known else None for call in calls]


def prefix_of(connection: sa.Connection, request_id: str) -> str:
    """That of the call's decision ids. Empty if no call had this request id."""
    return next((prefix for _, _, prefix in _KNOWN.rows(connection, keys=[request_id])), "")


def remember(connection: sa.Connection, made: Sequence[tuple[Call, Decisions]]) -> None:
    rows: bulk.Tuples = [
        (c.request_id, c.digest, own.stamp.prefix) for c, own in made if c.request_id
    ]
    added = bulk.insert_rows(connection, tables.requests, _COLUMNS, rows, on_conflict="DO NOTHING")
    if added < len(rows):
        raise AnsweredMeanwhileError


def digest(call: Call) -> bytes:
    """Identifies a payload. Stored digests outlive releases, so its forms must not change.

    It is the SHA-256 of the JSON [model, explain, is a whole graph, rows], then the float32
    features. A row is [id, subject, event time, attributes, parents]. Whatever else a row has goes
    in an object after those, by name and only where it is set.
    """
    if call.questions:
        return _digest_of_questions(call)
    named = zip(call.transaction_ids, call.subject_ids, strict=True)
    rows: list[tuple[object, ...]] = [(name, subject, None, None, ()) for name, subject in named]
    for row, own in call.details.items():
        first = (*rows[row][:2], own.event_time, own.attributes, own.parent_ids)
        rows[row] = (*first, {"request_review": True}) if own.request_review else first
    return _hashed(call, rows)


def _hashed(call: Call, rows: Sequence[object]) -> bytes:
    described = _canonical_json([call.model, call.explain, call.edges is not None, rows])
    features = call.features.astype("<f4", copy=False).tobytes()
    return hashlib.sha256(described.encode() + features).digest()


def _digest_of_questions(call: Call) -> bytes:
    """By position, which costs a tenth of naming each field."""
    rows = [
        (
            sent if isinstance(sent, str) else sent[:_DIGESTED_FIELDS],
            subject,
            (question.direction, question.chain, question.value_usd),
            (own := call.details.get(row, NO_DETAILS)).attributes,
            own.request_review,
        )
        for row, (sent, subject, question) in enumerate(
            zip(call.as_sent, call.subject_ids, call.questions, strict=True)
        )
    ]
    return hashlib.sha256(_sorted_json([call.model, call.explain, rows])).digest()


def _earlier_digests(call: Call, model_then: str) -> tuple[bytes, bytes]:
    then = replace(call, model=model_then) if call.any_model else call
    return _digest_of_questions(then), _digest_before_chains(then)


def _digest_before_chains(call: Call) -> bytes:
    """What database format 0005 holds for a call of transfers."""
    rows = []
    for row, (sent, question) in enumerate(zip(call.as_sent, call.questions, strict=True)):
        own = call.details.get(row, NO_DETAILS)
        more: dict[str, object] = {"request_review": own.request_review}
        if isinstance(sent, str):
            name = address = folded(sent.strip())
        else:
            transfer = released.as_spelled(sent)
            name, address = transfer.id, transfer.screened_address(question.direction)
            more |= transfer._asdict() | {"source": transfer.source is not Source.TABLE}
        more |= {"address": address, "direction": question.direction, "chain_asked": question.chain}
        more["value_usd"] = question.value_usd is not None
        subject = address if call.subject_ids[row] == question.address else call.subject_ids[row]
        given = {field: value for field, value in more.items() if value}
        rows.append((name, subject, own.event_time, own.attributes, (), given))
    return _hashed(call, rows)
