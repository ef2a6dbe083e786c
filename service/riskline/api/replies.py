"""Turns records into protobuf messages."""

import functools
from collections.abc import Sequence
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from riskline.domain import ids
from riskline.domain.cases import Case, Event
from riskline.domain.decisions import Cause, Decision, Inputs, Provenance, Route
from riskline.v1 import case_pb2, decision_pb2

_ROUTES = {route: decision_pb2.Route.Value(f"ROUTE_{route}") for route in Route}
_CAUSES = {cause: decision_pb2.Cause.Value(f"CAUSE_{cause}") for cause in Cause}


def add_decisions(field: Any, of_one_call: Sequence[Decision]) -> None:
    """Fills a repeated field in place, which spares a copy of every message."""
    shared, add = _shared_fields(of_one_call[0]), field.add
    for decision in of_one_call:
        _fill(add(), shared, decision)


def _fill(message: decision_pb2.Decision, shared: bytes, decision: Decision) -> None:
    score = decision.score
    message.MergeFromString(shared)
    message.id = decision.id
    message.transaction_id = decision.transaction_id
    message.illicit_probability = score.illicit_probability
    message.unperturbed_probability = score.unperturbed_probability
    message.mutual_information = score.mutual_information
    message.mutual_information_percentile = score.mutual_information_percentile
    message.route = _ROUTES[score.route]
    if decision.subject_id:
        message.subject_id = decision.subject_id
    if decision.case_id:
        message.case_id = decision.case_id
    for cause in score.causes:
        message.causes.append(_CAUSES[cause])
    if score.sweep:
        message.sweep.extend(score.sweep)
        add = message.reasons.add
        for name, push, value, low, high in score.reasons:
            add(feature=name, contribution=push, value=value, typical_low=low, typical_high=high)
    if lineage := decision.lineage:
        message.lineage.mode = decision_pb2.GraphMode.Value(f"GRAPH_MODE_{lineage.mode}")
        message.lineage.unknown_parent_ids.extend(lineage.unknown_parent_ids)
        message.lineage.cone_capped = lineage.cone_capped
        message.lineage.cited_decision_ids.extend(lineage.cited_decision_ids)


def decision(record: Decision) -> decision_pb2.Decision:
    message = decision_pb2.Decision()
    _fill(message, _shared_fields(record), record)
    return message


def transaction(inputs: Inputs) -> decision_pb2.Transaction:
    stored = inputs.transaction
    return decision_pb2.Transaction(
        id=stored.id,
        features=inputs.features,
        subject_id=stored.subject_id,
        event_time=timestamp(stored.event_time),
        attributes=stored.attributes,
        parent_ids=stored.parent_ids,
    )


def case(record: Case) -> case_pb2.Case:
    message = case_pb2.Case(
        id=record.id,
        transaction_id=record.decision.transaction_id,
        state=case_pb2.CaseState.Value(f"CASE_STATE_{record.state}"),
        decision=decision(record.decision),
        create_time=timestamp(record.decision.create_time),
        priority=case_pb2.Priority.Value(f"PRIORITY_{record.priority.name}"),
        audit=record.audit,
        due_time=timestamp(record.due_time),
    )
    if lease := record.lease_at(ids.now()):
        expiry = timestamp(lease.expire_time)
        message.lease.CopyFrom(case_pb2.Lease(id=lease.id, holder=lease.holder, expire_time=expiry))
    if resolution := record.resolution:
        message.MergeFrom(
            case_pb2.Case(
                verdict=case_pb2.Verdict.Value(f"VERDICT_{resolution.verdict}"),
                reviewer=resolution.reviewer,
                note=resolution.note,
                approver=resolution.approver,
                resolve_time=timestamp(resolution.resolve_time),
            )
        )
    return message


def event(record: Event) -> case_pb2.Event:
    return case_pb2.Event(
        kind=case_pb2.EventKind.Value(f"EVENT_KIND_{record.kind}"),
        create_time=timestamp(record.create_time),
        actor=record.actor,
        decision_id=record.decision_id,
        verdict=case_pb2.Verdict.Value(f"VERDICT_{record.verdict or 'UNSPECIFIED'}"),
        note=record.note,
        cursor=f"{record.id}-{record.create_time:x}",
        case_id=record.case_id,
        transaction_id=record.transaction_id,
        model=record.model,
    )


def _shared_fields(decision: Decision) -> bytes:
    """What all the decisions of one call have in common, encoded once."""
    message = decision_pb2.Decision()
    seconds, microseconds = divmod(decision.create_time, 10**6)
    message.create_time.seconds, message.create_time.nanos = seconds, microseconds * 1000
    return _provenance_fields(decision.provenance) + message.SerializeToString()


@functools.lru_cache(maxsize=32)
def _provenance_fields(provenance: Provenance) -> bytes:
    return decision_pb2.Decision(
        model=provenance.model,
        model_version=provenance.model_version,
        thresholds=decision_pb2.Thresholds(**vars(provenance.thresholds)),
    ).SerializeToString()


def timestamp(moment: int | None) -> Timestamp | None:
    if moment is None:
        return None
    seconds, microseconds = divmod(moment, 10**6)
    return Timestamp(seconds=seconds, nanos=microseconds * 1000)
