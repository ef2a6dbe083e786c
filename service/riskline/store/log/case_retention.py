"""Deletes long-closed cases, each with its events and with every decision that names it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import DAY, SECOND, Event, EventKind
from riskline.domain.decisions import Decision, GraphMode
from riskline.store.backends import bulk, rewriting
from riskline.store.backends.database import Database
from riskline.store.cases import agreement, labels
from riskline.store.cases import tables as of_cases
from riskline.store.cases.tables import cases, payees
from riskline.store.log import amendments, decisions, earlier, events, records, tables, terms
from riskline.store.log.seal import row_digest

_CASES_PER_STEP = 200
_events, _calls = tables.events.c, tables.calls.c


def prune(database: Database, days: int, actor: str) -> int:
    """Returns how many were deleted. Prune decisions first, which forgets their request ids."""
    while database.write(earlier.seal_step):
        pass
    cutoff = max(ids.now() - days * DAY, 0)
    total, step = 0, sa.select(cases.c.id).where(_closed_before(cutoff)).limit(_CASES_PER_STEP)
    # Newest first, since a deleted decision frees the older ones that it cites.
    query = step = step.order_by(cases.c.id.desc())
    while True:
        with database.read() as connection:
            case_ids = connection.scalars(query).all()
        if not case_ids:
            return total
        total += database.write(partial(_prune, case_ids, cutoff, actor))
        query = step.where(cases.c.id < case_ids[-1])


def _closed_before(cutoff: int) -> sa.ColumnElement[bool]:
    """A comment, or a decision that its verdict governed, starts the period again."""
    touched = sa.exists().where(_events.case_id == cases.c.id, _events.create_time >= cutoff)
    return (cases.c.resolve_time < cutoff) & cases.c.reopener.is_(None) & ~touched


def _prune(candidates: Sequence[str], cutoff: int, actor: str, connection: sa.Connection) -> int:
    rewriting.stop_writers(connection)
    still = sa.select(cases).where(cases.c.id.in_(candidates), _closed_before(cutoff))
    agreement.check_some(connection, rows := connection.execute(still).all())
    told = sa.select(*_events[events.SEALED]).where(_events.case_id.in_([row.id for row in rows]))
    history = connection.execute(told).all()
    by_case = defaultdict[str | None, list[Decision]](list)
    for stored in decisions.load(connection, {e.decision_id for e in history} - {None}).values():
        by_case[stored.decision.case_id].append(stored.decision)
    case_ids = {row.id for row in rows if not _is_needed(connection, by_case[row.id])}
    if not case_ids:
        return 0

    decision_ids = {decision.id for case_id in case_ids for decision in by_case[case_id]}
    digests = _digests(connection, [e for e in history if e.case_id in case_ids], decision_ids)
    amendments.require_intact(connection, amendments.of_erasures(connection), digests)
    before = datetime.fromtimestamp(cutoff // SECOND, UTC).isoformat()
    note = f"{len(case_ids)} cases closed before {before}, with {len(decision_ids)} decisions"
    details = {"deleted": sorted(digests), "decisions": sorted(decision_ids)}
    # Before the deletions, so that no event's id is given twice.
    event = Event(EventKind.DECISIONS_PRUNED, ids.now(), actor, note, details=details)
    events.append(connection, event)
    with rewriting.unguarded(connection):
        _delete_cases(connection, case_ids)
        _delete_decisions(connection, decision_ids)
    return len(case_ids)


def _is_needed(connection: sa.Connection, own: Sequence[Decision]) -> bool:
    """By retraining, for a late label, or by the replay of another decision."""
    own_ids = {decision.id for decision in own}
    needing = list(decisions.with_terms(connection, list(map(terms.citing, own_ids))))
    for decision in own:
        if decision.lineage and decision.lineage.mode is GraphMode.WHOLE:
            needing += decisions.of_call(connection, ids.prefix_of(decision.id))
    others = {stored.decision.id for stored in needing} - own_ids
    return bool(others or labels.of_decisions(connection, own_ids))


def _digests(
    connection: sa.Connection, history: Sequence[sa.Row[Any]], decision_ids: Collection[str]
) -> dict[int, bytes]:
    """By position: those of the records that go whole."""
    older = {events.key(row.id): row for row in history if row.position is None}
    for part in bulk.in_parts(list(decision_ids)):
        rows = sa.select(tables.decisions).where(tables.decisions.c.id.in_(part))
        older |= {row.id: row for row in connection.execute(rows)}
    positions = amendments.positions_of_earlier(connection, older)
    found = {row.position: row_digest(row) for row in history if row.position is not None}
    return found | {positions[key]: row_digest(row) for key, row in older.items()}


def _delete_cases(connection: sa.Connection, case_ids: Collection[str]) -> None:
    # A recipient that was paid still shows up its look-alikes.
    paid = sa.select(payees.c.customer, payees.c.address).where(
        payees.c.case_id == cases.c.id,
        cases.c.id.in_(case_ids),
        cases.c.verdict.in_(("LICIT", "CLEARED")),
    )
    rows: bulk.Tuples = [(*row, "") for row in connection.execute(paid.distinct())]
    bulk.insert_rows(connection, payees, payees.c.keys(), rows, on_conflict="DO NOTHING")
    naming = payees, of_cases.late_cases, of_cases.recheck_cases, of_cases.waiting_decisions
    for column in (*(table.c.case_id for table in naming), _events.case_id, cases.c.id):
        connection.execute(sa.delete(column.table).where(column.in_(case_ids)))


def _delete_decisions(connection: sa.Connection, decision_ids: Collection[str]) -> None:
    naming = tables.citations, of_cases.deferred_findings
    for column in (*(table.c.decision_id for table in naming), tables.decisions.c.id):
        for part in bulk.in_parts(sorted(decision_ids)):
            connection.execute(sa.delete(column.table).where(column.in_(part)))
    query = sa.select(_calls.position, *_calls[records.Record._fields])
    for place in {records.place_of(*at) for at in map(ids.locate, decision_ids) if at}:
        for position, *fields in connection.execute(query.where(_calls.place == place)).all():
            record = records.Record(*fields)
            if gone := record.indices_of(decision_ids):
                change = sa.update(tables.calls).values(body=record.without(gone))
                connection.execute(change.where(_calls.position == position))
