"""Everything that is known about a case."""

import json
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from riskline.domain import ids, limits
from riskline.domain.cases import Case, Event
from riskline.domain.decisions import Decision, Inputs
from riskline.store.backends.database import Database
from riskline.store.cases import queue
from riskline.store.log import decisions, events

FORMAT_VERSION = 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Evidence(NamedTuple):
    case: Case
    inputs: Inputs
    history: list[Event]


def recent(database: Database, case_id: str) -> Evidence:
    """With the latest page of history."""
    with database.read() as connection:
        case = queue.get(connection, limits.check_text("id", case_id, required=True))
        [(_, inputs)] = decisions.with_inputs(connection, [case.decision.id])
        return Evidence(case, inputs, events.of_case(connection, case_id, limits.PAGE_SIZE))


def export(database: Database, case_id: str) -> bytes:
    """One JSON file, from one snapshot: every event and decision, and those that they cite."""
    with database.read() as connection:
        case = queue.get(connection, limits.check_text("id", case_id, required=True))
        history = events.of_case(connection, case_id, None)
        own = decisions.with_inputs(connection, [*dict.fromkeys(e.decision_id for e in history)])
        cited = {i for made, _ in own if made.lineage for i in made.lineage.cited_decision_ids}
        ancestors = decisions.with_inputs(connection, sorted(cited))
    now = ids.now()
    lease = case.lease_at(now)
    document = {
        "format_version": FORMAT_VERSION,
        "export_time": now,
        "case": {
            "id": case.id,
            "transaction_id": case.decision.transaction_id,
            "state": case.state,
            "priority": case.priority.name,
            "audit": case.audit,
            "create_time": case.decision.create_time,
            "due_time": case.due_time,
            "holder": lease and lease.holder,
            "resolution": case.resolution and _fields(case.resolution._asdict()),
        },
        "decisions": [_decision(*pair) for pair in own],
        "cited_decisions": [_decision(*pair) for pair in ancestors],
        "history": [_fields(event._asdict()) for event in history],
    }
    document["case"] = _fields(document["case"])
    return json.dumps(_fields(document), indent=1, ensure_ascii=False).encode() + b"\n"


def _decision(decision: Decision, inputs: Inputs) -> dict[str, Any]:
    score, provenance = decision.score, decision.provenance
    return _fields(
        {
            "id": decision.id,
            "create_time": decision.create_time,
            **score._asdict(),
            "reasons": [reason._asdict() for reason in score.reasons],
            **provenance._asdict(),
            "thresholds": asdict(provenance.thresholds),
            "lineage": decision.lineage and decision.lineage._asdict(),
            "transaction": _fields(inputs.transaction._asdict()) | {"features": inputs.features},
        }
    )


def _fields(record: Any) -> dict[str, Any]:
    """Times become RFC 3339."""
    return {
        name: (_EPOCH + timedelta(microseconds=value)).isoformat()
        if name.endswith("_time") and value is not None
        else value
        for name, value in record.items()
    }
