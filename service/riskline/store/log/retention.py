"""Deletes old CLEAR decisions that nothing needs, in short transactions."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from itertools import islice

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import DAY, SECOND, Event, EventKind
from riskline.domain.decisions import GraphMode, Route
from riskline.domain.errors import InvalidInputError
from riskline.store.backends import bulk
from riskline.store.backends.database import Database
from riskline.store.cases import labels
from riskline.store.ledger import hits
from riskline.store.log import decisions, events, records, tables, terms
from riskline.store.log.tables import calls, citations, requests

# A repeated request id must find its decisions for this long.
FEWEST_DAYS = 7
# Twice the longest window of a rule, for transfers that are screened late.
_WINDOW_DAYS = 62
_ROWS_PER_STEP = 2000


def prune(
    database: Database, days: int, actor: str, report: Callable[[int], None] = lambda _: None
) -> int:
    """Returns how many decisions were deleted. It is safe to interrupt, and to run again."""
    if days < FEWEST_DAYS:
        raise InvalidInputError(
            f"decisions are kept for at least {FEWEST_DAYS} days, so that retries stay safe"
        )
    cutoff = max(ids.now() - days * DAY, 0)
    database.write(partial(hits.drop_before, time=min(cutoff, ids.now() - _WINDOW_DAYS * DAY)))
    # Requests go first: one that outlived some of its decisions would return the rest as whole.
    position: str | None = ""
    while position is not None:
        position = database.write(partial(_forget_requests, ids.first_at(cutoff), position))

    # Newest first, since decisions cite older ones, and deleting one frees those that it cites.
    total, end = 0, cutoff
    while end:
        with database.read() as connection:
            older = decisions.search(connection, decisions.DecisionFilter(end_time=end))
            last = next(islice(older, _ROWS_PER_STEP, None), None)
        # A step takes whole calls, whose decisions may depend on one another in any direction.
        start = last.decision.create_time if last else 0
        total += database.write(partial(_prune_between, start, end, cutoff, actor))
        report(total)
        end = start
    return total


def _forget_requests(before: str, after_id: str, connection: sa.Connection) -> str | None:
    later = requests.c.request_id > after_id
    step = sa.select(requests.c.request_id).where(later).order_by(requests.c.request_id)
    last: str | None = connection.scalar(step.offset(_ROWS_PER_STEP).limit(1))
    old = sa.delete(requests).where(later, requests.c.decision_prefix < before)
    connection.execute(old if last is None else old.where(requests.c.request_id <= last))
    return last


def _prune_between(start: int, end: int, cutoff: int, actor: str, connection: sa.Connection) -> int:
    bulk.hold(connection, bulk.Lock.PRUNING)
    if not (unneeded := _unneeded(connection, start, end)):
        return 0
    for column in (citations.c.decision_id, tables.decisions.c.id):
        for part in bulk.in_parts(sorted(unneeded)):
            connection.execute(sa.delete(column.table).where(column.in_(part)))
    span = calls.c.place >= records.place_of(start), calls.c.place < records.place_of(end)
    stored = sa.select(calls.c.position, *calls.c[records.Record._fields]).where(*span)
    for position, *fields in connection.execute(stored).all():
        record, own = records.Record(*fields), calls.c.position == position
        if gone := record.indices_of(unneeded):
            left = record._replace(body=record.without(gone))
            change = (
                sa.delete(calls) if left.is_spent() else sa.update(calls).values(body=left.body)
            )
            connection.execute(change.where(own))

    before = datetime.fromtimestamp(cutoff // SECOND, UTC).isoformat()
    note = f"{len(unneeded)} CLEAR decisions from before {before}"
    event = Event(EventKind.DECISIONS_PRUNED, ids.now(), actor, note, details={"before": cutoff})
    events.append(connection, event)
    return len(unneeded)


def _unneeded(connection: sa.Connection, start: int, end: int) -> set[str]:
    step = [stored.decision for stored in decisions.between(connection, start, end)]
    candidates = {d.id for d in step if d.score.route is Route.CLEAR and d.case_id is None}
    # Retraining needs what a late label is about.
    candidates -= labels.of_decisions(connection, candidates).keys()

    needs: dict[str, list[str]] = defaultdict(list)
    for citing, _, _ in decisions.with_terms(connection, list(map(terms.citing, candidates))):
        needs[citing.id] += citing.lineage.cited_decision_ids if citing.lineage else ()
    kept = [decision_id for decision_id in needs if decision_id not in candidates]
    for decision in step:
        if decision.lineage and decision.lineage.mode is GraphMode.WHOLE:
            # Replaying one node takes its whole graph.
            needs[decision.id].append(ids.prefix_of(decision.id))
            needs[ids.prefix_of(decision.id)].append(decision.id)
            if decision.id not in candidates:
                kept.append(decision.id)
    while kept:
        decision_id = kept.pop()
        candidates.discard(decision_id)
        kept += needs.pop(decision_id, [])
    return candidates
