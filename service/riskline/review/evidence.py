"""The accounts of a case and of a subject as evidence: whole, from one snapshot, and on record."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import IO, Any

import msgspec

from riskline.domain import ids, limits
from riskline.domain.cases import Case, Event, EventKind
from riskline.domain.decisions import CategoryExposure, Decision, Exposure, Inputs, Screening
from riskline.domain.errors import ConflictError
from riskline.domain.transfers import Transfer
from riskline.domain.values import Value, written_amount
from riskline.review import case_account, grounds, search, subject_account
from riskline.review.address_account import AddressAccount
from riskline.review.grounds import Hit
from riskline.review.money import Money
from riskline.review.related import Related
from riskline.review.subject_account import SubjectAccount
from riskline.store.backends import bulk
from riskline.store.backends.database import Connection, Database
from riskline.store.cases import queue
from riskline.store.ledger import accounts, pages, policies, summaries
from riskline.store.log import checkpoints, decisions, events, proof, seal

FORMAT_VERSION = 1
NARRATIVE_BYTES = 32_768
_DECISIONS_AT_ONCE = 64
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Document = dict[str, Any]


def export_case(
    database: Database, case_id: str, actor: str, file: IO[bytes], most_bytes: int | None = None
) -> None:
    """Every event and decision, and those that they cite."""
    with database.read() as connection:
        write_json(_of_case(connection, case_id), file, most_bytes)
    event = Event(EventKind.EVIDENCE_EXPORTED, ids.now(), actor, case_id=case_id)
    database.write(partial(events.append, event=event))


def export_subject(
    database: Database, subject_id: str, actor: str, file: IO[bytes], most_bytes: int | None = None
) -> None:
    report_on(database, subject_id, actor, "", lambda _, own: write_json(own, file, most_bytes))


def report_on(
    database: Database,
    subject_id: str,
    actor: str,
    narrative: str,
    write: Callable[[SubjectAccount, Document], None],
) -> None:
    """The caller hands the result over only once this has returned, and so is on record."""
    limits.check_text("the narrative", narrative, NARRATIVE_BYTES)
    with database.read() as connection:
        account = subject_account.of_subject(connection, subject_id)
        write(account, _of_subject(connection, account))
    details = {"subject": account.subject_id}
    event = Event(EventKind.EVIDENCE_EXPORTED, ids.now(), actor, narrative, details=details)
    database.write(partial(events.append, event=event))


def write_json(content: Document, file: IO[bytes], most_bytes: int | None) -> None:
    for piece in as_json(content):
        file.write(piece)
        if most_bytes and file.tell() > most_bytes:
            raise ConflictError(
                f"the evidence passes the limit of {most_bytes / 2**20:.0f} MiB; "
                "download it from the console"
            )


def _of_case(connection: Connection, case_id: str) -> Document:
    """Its lists are iterators, which read as they are written."""
    account, cited = case_account.of_case(connection, case_id), set[str]()
    case, lead = account.case, account.lead

    def ancestors() -> Iterator[Document]:
        yield from decision_documents(connection, sorted(cited), set())

    today = lead.today.screening
    return heading(connection) | {
        "case": case_document(case),
        "why": lead.why,
        "today": {
            "route": lead.today.score.route,
            "grounds": grounds.in_short(lead.today),
            "exposure": today and _exposure(today.exposure),
        },
        "lists_hit": list(map(_hit, lead.hits)),
        "address": lead.address and _address(lead.address),
        "money": lead.money and _money(lead.money),
        "related": _related(account.related),
        "decisions": decision_documents(connection, queue.decision_ids(connection, case.id), cited),
        "cited_decisions": ancestors(),
        "history": history(connection, case.id),
    }


def _of_subject(connection: Connection, account: SubjectAccount) -> Document:
    def whole(own: AddressAccount) -> Document:
        named = accounts.named(own.known.address, own.known.chain)
        moved = pages.whole(connection, summaries.HISTORIES, named, limits.PAGE_SIZE)
        return _address(own) | {"transfers": map(transfer_document, moved)}

    return heading(connection) | {
        "subject_id": account.subject_id,
        "totals": [
            {"direction": direction, "outcome": outcome} | asdict(total)
            for (direction, outcome), total in account.totals.items()
        ],
        "money": _money(account.money),
        "related": _related(account.related),
        "cases": (
            case_document(case)
            | {"subject_id": tie.subject_id, "history": history(connection, case.id)}
            for case, tie in account.cases
        ),
        "decisions": decision_documents(connection, account.decision_ids, set()),
        "policies": (
            {"version": version, "text": policies.text_of(connection, version)}
            for version in account.policy_versions
        ),
        "addresses": map(whole, account.addresses),
    }


def _address(own: AddressAccount) -> Document:
    return {
        "address": own.known.address,
        "chain": own.known.chain,
        "listings": [listing._asdict() for listing in own.listings],
        "exposure": _exposure(own.most_exposed),
        "exposure_by_asset": [
            {
                "asset": asset,
                "symbol": symbol,
                "today": _exposure(today),
                "decision_id": made and made.id,
                "then": made and made.screening and _exposure(made.screening.exposure),
            }
            for asset, symbol, today, made in own.by_asset
        ],
        "totals": own.totals,
    }


def _money(own: Money) -> Document:
    measures = [
        {
            "unit": measure.unit,
            "sources": [flow._asdict() for flow in measure.sources],
            "destinations": [flow._asdict() for flow in measure.destinations],
            "counterparties": [
                party._asdict() | {"listings": [listing._asdict() for listing in party.listings]}
                for party in measure.counterparties
            ],
        }
        for measure in own.measures
    ]
    return own._asdict() | {"measures": measures}


def _related(own: Related) -> Document:
    return {
        "cases": [case_document(case) | tie._asdict() for case, tie in own.cases],
        "late_labels": [_fields(label._asdict()) | tie._asdict() for label, tie in own.late_labels],
        "addresses_not_read_whole": own.cut,
    }


def _hit(own: Hit) -> Document:
    return {"party": own.party, "id": own.id, "removed": own.removed} | own.listing._asdict()


def heading(connection: Connection) -> Document:
    end = checkpoints.as_json(seal.head(connection))
    return _fields({"format_version": FORMAT_VERSION, "export_time": ids.now(), "checkpoint": end})


def case_document(case: Case) -> Document:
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
) -> Iterator[Document]:
    """Adds what they cite to `cited`."""
    for part in bulk.in_parts(decision_ids, _DECISIONS_AT_ONCE):
        links, found = proof.of_decisions(connection, part), decisions.with_inputs(connection, part)
        fates = search.with_fates(connection, [decision for decision, _ in found])
        for decision, inputs in found:
            cited.update(decision.lineage.cited_decision_ids if decision.lineage else ())
            label = fates.late_labels.get(decision.id)
            hits = grounds.hits_of(connection, decision) if decision.versions.lists else []
            known = {
                "case_id": decision.case_id,
                "outcome": fates.outcome(decision),
                "left_the_chain": decision.id in fates.withdrawn,
                "grounds": grounds.because(decision, hits) or grounds.in_short(decision),
                "lists_hit": list(map(_hit, hits)),
                "late_label": label and _fields(label._asdict()),
            }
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


def history(connection: Connection, case_id: str) -> Iterator[Document]:
    for page in events.pages(connection, case_id):
        links = proof.of_events(connection, [event.id for event in page])
        yield from (_fields(event._asdict()) | _link(links.get(event.id)) for event in page)


def _link(link: seal.Checkpoint | None) -> Document:
    """Null for a row from before the chain that is not sealed yet."""
    return {"chain": link and checkpoints.as_json(link)}


def _decision(decision: Decision, inputs: Inputs) -> Document:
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


def screening_document(known: Screening) -> Document:
    return known._asdict() | {
        "transfer": known.transfer and transfer_document(known.transfer, known.value),
        "calibrated": bool(known.calibrated),
        "value": known.value and known.value._asdict(),
        "tallies": {name: tally._asdict() for name, tally in (known.tallies or {}).items()},
        "exposure": _exposure(known.exposure),
        "coverage": known.covered_by._asdict() | {"written": str(known.covered_by)},
        "ruling": known.ruling and known.ruling.case_id,
    }


def _exposure(own: Exposure) -> Document:
    categories, paid = list(map(_with_path, own.categories)), [one._asdict() for one in own.paid]
    return _with_path(own) | {"categories": categories, "paid": paid}


def _with_path(exposure: Exposure | CategoryExposure) -> Document:
    return exposure._asdict() | {"path": list(map(transfer_document, exposure.path))}


def transfer_document(transfer: Transfer, value: Value | None = None) -> Document:
    return _fields(transfer._asdict()) | {
        # As text, since most readers of JSON would round it.
        "amount": str(transfer.amount),
        "written_amount": written_amount(transfer, value),
        "source": transfer.source.name,
    }


def _fields(record: Any) -> Document:
    """Times become RFC 3339."""
    return {
        name: (_EPOCH + timedelta(microseconds=value)).isoformat()
        if name.rpartition("_")[2] == "time" and value is not None
        else value
        for name, value in record.items()
    }
