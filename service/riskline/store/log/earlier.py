"""The rows that were written before there was a chain: reading them, and sealing them."""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any

import numpy as np
import sqlalchemy as sa

from riskline.domain.decisions import (
    Cause,
    Decision,
    GraphMode,
    Lineage,
    Provenance,
    Reason,
    Route,
    Score,
    Stored,
    Thresholds,
    Transaction,
)
from riskline.store.backends import bulk
from riskline.store.log import events, tables
from riskline.store.log.seal import LinkKind, Seal, row_digest
from riskline.store.log.tables import citations, decisions

# Sorts after the key of every event and decision.
END = "end"
_ROWS_PER_STEP = 500

_ANY = bulk.Query("SELECT max(id) FROM decisions")
_SEALED_TO = bulk.Query("SELECT max(key) FROM chain WHERE kind >= 4")
_thresholds = attrgetter(*(field.name for field in fields(Thresholds)))


def newest_id(connection: sa.Connection) -> str:
    """Empty in a database that began with the chain."""
    return _ANY.rows(connection)[0][0] or ""


def where(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool], limit: int | None = None
) -> Iterator[Stored]:
    """Newest first."""
    query = sa.select(decisions).where(*conditions).order_by(decisions.c.id.desc()).limit(limit)
    return map(_stored, connection.execute(query).all())


def of_transactions(transaction_ids: Sequence[str]) -> sa.ColumnElement[bool]:
    """The hash finds the rows, and the id tells apart those that share one."""
    hashes = [zlib.crc32(key.encode()) >> 1 for key in transaction_ids]
    return decisions.c.transaction_hash.in_(hashes) & decisions.c.transaction_id.in_(
        transaction_ids
    )


def between(start: str, end: str) -> sa.ColumnElement[bool]:
    # Not BETWEEN, where PostgreSQL refuses the collation that our text parameters carry.
    return (decisions.c.id >= start) & (decisions.c.id < end)


def citing(decision_ids: Sequence[str]) -> sa.ColumnElement[bool]:
    cited = sa.select(citations.c.decision_id).where(citations.c.cited_id.in_(decision_ids))
    return decisions.c.id.in_(cited)


def sealed_to(connection: sa.Connection) -> str:
    """The key of the last row that is sealed: events go first, then decisions, then END."""
    return _SEALED_TO.rows(connection)[0][0] or ""


def seal_step(connection: sa.Connection) -> bool:
    """Seals the next rows, and returns whether more are left."""
    seal = Seal(connection)
    if (done := sealed_to(connection)) == END:
        return False
    room = _ROWS_PER_STEP
    if not done or done.isdigit():
        own = tables.events.c
        later = sa.select(*own[events.SEALED]).where(
            own.id > int(done or 0), own.position.is_(None)
        )
        for row in connection.execute(later.order_by(own.id).limit(room)):
            seal.add(LinkKind.EARLIER_EVENT, events.key(row.id), row_digest(row))
            room -= 1
    later = sa.select(decisions).where(decisions.c.id > done).order_by(decisions.c.id)
    for row in connection.execute(later.limit(room)):
        plain = row.route == Route.CLEAR and row.case_id is None
        seal.add(
            LinkKind.EARLIER_CLEAR if plain else LinkKind.EARLIER_DECISION, row.id, row_digest(row)
        )
        room -= 1
    if room:
        seal.add(LinkKind.EARLIER_END, END, row_digest(()))
    seal.flush()
    return not room


def _stored(row: sa.Row[Any]) -> Stored:
    score = Score(
        row.illicit_probability,
        row.unperturbed_probability,
        row.mutual_information,
        row.mutual_information_percentile,
        Route(row.route),
        tuple(Cause(cause) for cause in row.causes.split(",") if cause),
        tuple(Reason(*reason) for reason in json.loads(row.reasons or "[]")),
        tuple(np.frombuffer(row.sweep or b"", "<f8").tolist()),
    )
    lineage = None
    if row.lineage is not None:
        mode, *cone = json.loads(row.lineage)
        lineage = Lineage(GraphMode(mode), *cone)
    names = row.transaction_id, row.subject_id or ""
    provenance = Provenance(row.model, row.model_version, Thresholds(*_thresholds(row)))
    attributes, parents = json.loads(row.attributes or "null"), json.loads(row.parent_ids or "[]")
    return Stored(
        Decision(row.id, row.create_time, *names, score, provenance, row.case_id, lineage),
        Transaction(*names, row.event_time, attributes, tuple(parents)),
        np.frombuffer(row.features, "<f4"),
    )
