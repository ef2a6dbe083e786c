"""Late labels. Each is a copy of its event, kept where a decision's id finds it."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from riskline.domain.cases import Event, LateLabel, Verdict
from riskline.store.backends import bulk
from riskline.store.cases.tables import cases, late_labels
from riskline.store.log import events
from riskline.store.log.seal import Seal

_own = late_labels.c
_REVISE = (
    sa.update(cases)
    .where(cases.c.id == sa.bindparam("case_id"))
    .values(revision=cases.c.revision + sa.bindparam("count"))
)


def add(connection: sa.Connection, added: Sequence[Event]) -> None:
    """Each one revises its decision's case, so that no verdict is given without seeing it."""
    revised = Counter(event.case_id for event in added if event.case_id)
    if changes := [{"case_id": key, "count": revised[key]} for key in sorted(revised)]:
        connection.execute(_REVISE, changes)
    rows: bulk.Tuples = [
        (e.decision_id, e.model, str(e.verdict), e.create_time, e.actor, e.note or None)
        for e in added
    ]
    bulk.insert_rows(connection, late_labels, LateLabel._fields, rows)
    seal = Seal(connection)
    events.append_all(connection, seal, added)
    seal.flush()


def of_decisions(connection: sa.Connection, decision_ids: Collection[str]) -> dict[str, LateLabel]:
    queries = (
        sa.select(late_labels).where(_own.decision_id.in_(part))
        for part in bulk.in_parts(list(decision_ids))
    )
    return {row.decision_id: _label(row) for query in queries for row in connection.execute(query)}


def of_model(connection: sa.Connection, model: str, before_id: str, limit: int) -> list[LateLabel]:
    """Newest decision first."""
    earlier = [_own.decision_id < before_id] if before_id else []
    query = sa.select(late_labels).where(_own.model == model, *earlier)
    return list(
        map(_label, connection.execute(query.order_by(_own.decision_id.desc()).limit(limit)))
    )


def _label(row: sa.Row[Any]) -> LateLabel:
    return LateLabel._make(row)._replace(verdict=Verdict(row.verdict), note=row.note or "")
