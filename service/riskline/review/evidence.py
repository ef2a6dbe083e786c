"""Everything that is known about a case."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import IO, Any, NamedTuple

import msgspec

from riskline.domain import ids, limits
from riskline.domain.cases import Case, Event, LateLabel
from riskline.domain.decisions import CategoryExposure, Decision, Exposure, Inputs, Screening
from riskline.domain.errors import ConflictError
from riskline.domain.transfers import Transfer
from riskline.domain.values import Value, written_amount
from riskline.store.backends import bulk
from riskline.store.backends.database import Connection, Database
from riskline.store.cases import labels, queue
from riskline.store.log import checkpoints, decisions, events, proof, seal

FORMAT_VERSION = 1
DECISIONS_SHOWN = 100
_DECISIONS_AT_ONCE = 64
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class CaseFile(NamedTuple):
    case: Case
    # Oldest first: the one that opened it, its worst, and the latest.
    decisions: list[tuple[Decision, Inputs]]
    # The latest page.
    history: list[Event]
    late_labels: dict[str, LateLabel]


def recent(database: Database, case_id: str) -> CaseFile:
    with database.read() as connection:
        case = queue.get(connection, limits.check_text("id", case_id, required=True))
        own = {case.lead.id, *queue.decision_ids(connection, case_id, DECISIONS_SHOWN)}
        found = decisions.with_inputs(
            connection, [case.decision.id, *sorted(own - {case.decision.id})]
        )
        latest = events.of_case(connection, case_id, limits.PAGE_SIZE)
        return CaseFile(
            case, found, latest, labels.of_decisions(connection, own | {case.decision.id})
        )


def export(
    database: Database, case_id: str, file: IO[bytes], most_bytes: int | None = None
) -> None:
    """One JSON file, from one snapshot: every event and decision, and those that they cite."""
    with database.read() as connection:
        case = queue.get(connection, limits.check_text("id", case_id, required=True))
        write_json(document(connection, case), file, most_bytes)


def write_json(content: dict[str, Any], file: IO[bytes], most_bytes: int | None) -> None:
    for piece in as_json(content):
        file.write(piece)
        if most_bytes and file.tell() > most_bytes:
            raise ConflictError(
                f"the evidence passes the limit of {most_bytes / 2**20:.0f} MiB; "
                "download it from the console"
            )


def document(connection: Connection, case: Case) -> dict[str, Any]:
    """Its lists are iterators, which read as they are written."""
    cited = set[str]()

    def ancestors() -> Iterator[dict[str, Any]]:
        yield from decision_documents(connection, sorted(cited), set())

    return heading(connection) | {
        "case": case_document(case),
        "decisions": decision_documents(connection, queue.decision_ids(connection, case.id), cited),
        "cited_decisions": ancestors(),
        "history": history(connection, case.id),
    }


def heading(connection: Connection) -> dict[str, Any]:
    end = checkpoints.as_json(seal.head(connection))
    return _fields({"format_version": FORMAT_VERSION, "export_time": ids.now(), "checkpoint": end})


def case_document(case: Case) -> dict[str, Any]:
    lease = case.lease_at(ids.now())
    return _fields(
        {
            "id": case.id,
            "transaction_id": case.decision.transaction_id,
            "state": case.state,
            "revision": case.revision,
            "priority": case.priority.name,
            "route": case.lead.score.route,
            "audit": case.audit,
            "create_time": case.create_time,
            "due_time": case.due_time,
            "holder": lease and lease.holder,
            "resolution": case.resolution and _fields(case.resolution._asdict()),
            "reopener": case.reopener or None,
        }
    )


def decision_documents(
    connection: Connection, decision_ids: Sequence[str], cited: set[str]
) -> Iterator[dict[str, Any]]:
    """Adds what they cite to `cited`."""
    for part in bulk.in_parts(decision_ids, _DECISIONS_AT_ONCE):
        links, late = proof.of_decisions(connection, part), labels.of_decisions(connection, part)
        for decision, inputs in decisions.with_inputs(connection, part):
            cited.update(decision.lineage.cited_decision_ids if decision.lineage else ())
            label = late.get(decision.id)
            known = {"case_id": decision.case_id, "late_label": label and _fields(label._asdict())}
            yield _decision(decision, inputs) | known | _link(links.get(decision.id))


def as_json(value: Any) -> Iterator[bytes]:
    """A piece at a time, so that no iterator in it is ever held whole."""
    if isinstance(value, Iterator):
        yield b"["
        for index, item in enumerate(value):
            yield b"," * bool(index)
            yield from as_json(item)
        yield b"]\n"
    elif isinstance(value, dict) and any(isinstance(own, Iterator) for own in value.values()):
        for index, (name, own) in enumerate(value.items()):
            yield (b"," if index else b"{") + b"\n" + msgspec.json.encode(name) + b": "
            yield from as_json(own)
        yield b"}\n"
    else:
        yield msgspec.json.format(msgspec.json.encode(value), indent=1)


def history(connection: Connection, case_id: str) -> Iterator[dict[str, Any]]:
    for page in events.pages(connection, case_id):
        links = proof.of_events(connection, [event.id for event in page])
        yield from (_fields(event._asdict()) | _link(links.get(event.id)) for event in page)


def _link(link: seal.Checkpoint | None) -> dict[str, Any]:
    """Null for a row from before the chain that is not sealed yet."""
    return {"chain": link and checkpoints.as_json(link)}


def _decision(decision: Decision, inputs: Inputs) -> dict[str, Any]:
    score, provenance, grounds = decision.score, decision.provenance, decision.grounds
    return _fields(
        {
            "id": decision.id,
            "create_time": decision.create_time,
            **score._asdict(),
            "reasons": [reason._asdict() for reason in score.reasons],
            **provenance._asdict(),
            "thresholds": asdict(decision.thresholds),
            "rule": grounds.rule if grounds else "",
            "list": grounds.deciding_list if grounds else "",
            "alerts": grounds.alerts if grounds else (),
            "policy_version": decision.versions.policy,
            "lists_version": decision.versions.lists,
            "lineage": decision.lineage and decision.lineage._asdict(),
            "screening": decision.screening and screening_document(decision.screening),
            "transaction": _fields(inputs.transaction._asdict()) | {"features": inputs.features},
        }
    )


def screening_document(known: Screening) -> dict[str, Any]:
    exposure = known.exposure
    return known._asdict() | {
        "transfer": known.transfer and transfer_document(known.transfer, known.value),
        "calibrated": bool(known.calibrated),
        "value": known.value and known.value._asdict(),
        "tallies": {name: tally._asdict() for name, tally in (known.tallies or {}).items()},
        "exposure": _with_path(exposure)
        | {
            "categories": list(map(_with_path, exposure.categories)),
            "paid": [paid._asdict() for paid in exposure.paid],
        },
    }


def _with_path(exposure: Exposure | CategoryExposure) -> dict[str, Any]:
    return exposure._asdict() | {"path": list(map(transfer_document, exposure.path))}


def transfer_document(transfer: Transfer, value: Value | None = None) -> dict[str, Any]:
    return _fields(transfer._asdict()) | {
        # As text, since most readers of JSON would round it.
        "amount": str(transfer.amount),
        "written_amount": written_amount(transfer, value),
        "source": transfer.source.name,
    }


def _fields(record: Any) -> dict[str, Any]:
    """Times become RFC 3339."""
    return {
        name: (_EPOCH + timedelta(microseconds=value)).isoformat()
        if name.rpartition("_")[2] == "time" and value is not None
        else value
        for name, value in record.items()
    }
