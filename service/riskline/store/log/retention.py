"""Deletes old CLEAR decisions that nothing needs, in short transactions."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import DAY, SECOND, Event, EventKind
from riskline.domain.decisions import GraphMode, Route
from riskline.domain.errors import InvalidInputError
from riskline.store.backends import bulk
from riskline.store.backends.database import Database
from riskline.store.log import decision_rows, events
from riskline.store.tables import citations, decisions, requests

# A repeated request id must find its decisions for this long.
FEWEST_DAYS = 7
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
    # Requests go first: one that outlived some of its decisions would return the rest as whole.
    position: str | None = ""
    while position is not None:
        position = database.write(partial(_forget_requests, ids.first_at(cutoff), position))

    # Newest first, since decisions cite older ones, and deleting one frees those that it cites.
    total, position = 0, ids.first_at(cutoff)
    while position is not None:
        deleted, position = database.write(partial(_prune_below, position, cutoff, actor))
        total += deleted
        report(total)
    return total


def _forget_requests(before: str, after_id: str, connection: sa.Connection) -> str | None:
    later = requests.c.request_id > after_id
    step = sa.select(requests.c.request_id).where(later).order_by(requests.c.request_id)
    last: str | None = connection.scalar(step.offset(_ROWS_PER_STEP).limit(1))
    old = sa.delete(requests).where(later, requests.c.decision_prefix < before)
    connection.execute(old if last is None else old.where(requests.c.request_id <= last))
    return last


def _prune_below(
    end: str, cutoff: int, actor: str, connection: sa.Connection
) -> tuple[int, str | None]:
    older = sa.select(decisions.c.id).where(decisions.c.id < end).order_by(decisions.c.id.desc())
    last = connection.scalar(older.offset(_ROWS_PER_STEP).limit(1))
    # A step takes whole calls, whose decisions may depend on one another in any direction.
    start = ids.prefix_of(last) if last else ""

    unneeded = _unneeded(connection, start, end)
    for table, column in ((citations, citations.c.decision_id), (decisions, decisions.c.id)):
        for part in bulk.in_parts(unneeded):
            connection.execute(sa.delete(table).where(column.in_(part)))
    if unneeded:
        before = datetime.fromtimestamp(cutoff // SECOND, UTC).isoformat()
        note = f"{len(unneeded)} CLEAR decisions from before {before}"
        events.append(connection, Event(EventKind.DECISIONS_PRUNED, ids.now(), actor, note))
    return len(unneeded), start or None


def _unneeded(connection: sa.Connection, start: str, end: str) -> list[str]:
    columns = decisions.c["id", "route", "case_id", "lineage"]
    step = sa.select(*columns).where(decisions.c.id >= start, decisions.c.id < end)
    rows = connection.execute(step).all()
    candidates = {row.id for row in rows if row.route == Route.CLEAR and row.case_id is None}

    needs: dict[str, list[str]] = defaultdict(list)
    cited = sa.select(citations).where(citations.c.cited_id >= start, citations.c.cited_id < end)
    for citing_id, cited_id in connection.execute(cited):
        needs[citing_id].append(cited_id)
    kept = [decision_id for decision_id in needs if decision_id not in candidates]
    for row in rows:
        lineage = decision_rows.lineage(row)
        if lineage and lineage.mode is GraphMode.WHOLE:
            # Replaying one node takes its whole graph.
            needs[row.id].append(ids.prefix_of(row.id))
            needs[ids.prefix_of(row.id)].append(row.id)
            if row.id not in candidates:
                kept.append(row.id)
    while kept:
        decision_id = kept.pop()
        candidates.discard(decision_id)
        kept += needs.pop(decision_id, [])
    return sorted(candidates)
