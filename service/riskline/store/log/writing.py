"""Commits a group of calls together: their records, cases, events and links."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.batches import ROUTE_CODE, Call, Decisions
from riskline.domain.cases import DAY, Event, EventKind, ReviewSettings
from riskline.domain.decisions import Route
from riskline.domain.errors import UnavailableError
from riskline.store.backends import bulk
from riskline.store.cases.intake import CaseIntake
from riskline.store.log import decisions, events, records, repeats, tables
from riskline.store.log.retention import FEWEST_DAYS
from riskline.store.log.seal import LinkKind, Seal

_COLUMNS = ("position", *records.Record._fields)
_FLAG = ROUTE_CODE[Route.FLAG]


class Entry(NamedTuple):
    call: Call
    made: Decisions
    drafts: list[records.Draft]
    # The rows that need a person, and those drawn for the audit sample.
    needing_review: Collection[int]
    audited: Collection[int]

    @classmethod
    def of(
        cls, call: Call, made: Decisions, needing_review: Collection[int], audited: Collection[int]
    ) -> "Entry":
        return cls(call, made, list(records.drafts(made)), needing_review, audited)


def record(connection: sa.Connection, entries: Sequence[Entry], settings: ReviewSettings) -> None:
    """Takes one model's calls, and gives their decisions their `case_ids`."""
    _keep_cited(connection, entries)
    repeats.remember(connection, [(entry.call, entry.made) for entry in entries])
    scored = [name for entry in entries for name in entry.made.transaction_ids]
    intake = CaseIntake(connection, entries[0].made.provenance.model, scored, settings)
    happened = [event for entry in entries for event in _open_cases(entry, intake)]
    happened += intake.flush()

    finished = [draft.finished() for entry in entries for draft in entry.drafts]
    seal = Seal(connection)
    rows: bulk.Tuples = [
        (seal.add(LinkKind.CLEAR_CALL if plain else LinkKind.CALL, str(one.place), digest), *one)
        for one, digest, plain in finished
    ]
    bulk.insert_rows(connection, tables.calls, _COLUMNS, rows)
    events.append_all(connection, seal, happened)
    seal.flush()


def _open_cases(entry: Entry, intake: CaseIntake) -> list[Event]:
    made, needing, audited = entry.made, entry.needing_review, entry.audited
    moment, model = made.stamp.moment, made.provenance.model
    # The transaction may be running for a second time.
    made.case_ids.clear()
    grounds = {row: own.grounds for row, own in made.details.items() if own.grounds}
    alerted = {row for row, own in grounds.items() if own.alerts}
    governed = {row: own.governed_by for row, own in grounds.items() if own.governed_by}
    happened, has_case = [], intake.has_case
    for row, (name, code) in enumerate(zip(made.transaction_ids, made.codes, strict=True)):
        if code >= _FLAG:
            happened.append(
                Event(EventKind.FLAGGED, moment, "", "", model, name, made.stamp.id(row))
            )
        if row in governed and not has_case(name):
            made.case_ids[row] = case_id = governed[row]
            kind = EventKind.DECISION_GOVERNED
            happened.append(Event(kind, moment, "", "", model, name, made.stamp.id(row), case_id))
        elif row in needing or row in audited or row in alerted or has_case(name):
            decision = made.decision(row)
            event = intake.take(decision, moment, needed=row in needing, drawn=row in audited)
            made.case_ids[row] = event.case_id
            happened.append(event)
        if entry.call.announced:
            kind = EventKind.DEPOSIT_DECIDED
            happened.append(Event(kind, moment, "", "", model, name, made.stamp.id(row)))
    return happened


def _keep_cited(connection: sa.Connection, entries: Sequence[Entry]) -> None:
    """An old ancestor may have been pruned since its cone was read."""
    lineages = [own.lineage for e in entries for own in e.made.details.values() if own.lineage]
    if not lineages:
        return
    prunable = ids.first_at(ids.now() - FEWEST_DAYS * DAY)
    if old := {key for lineage in lineages for key in lineage.cited_decision_ids if key < prunable}:
        bulk.hold(connection, bulk.Lock.PRUNING, shared=True)
        if len(decisions.load(connection, old)) < len(old):
            raise UnavailableError("an ancestor was pruned meanwhile; retry the call")
