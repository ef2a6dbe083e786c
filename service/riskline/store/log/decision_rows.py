"""Decisions as table rows, and back."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any

import numpy as np
import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.arrays import Float32s
from riskline.domain.decisions import (
    Cause,
    Decision,
    GraphMode,
    Lineage,
    Provenance,
    Reason,
    Route,
    Score,
    Thresholds,
    Transaction,
)
from riskline.store.tables import decisions

# The inputs are large, and only read for one decision at a time.
_INPUTS = ("event_time", "attributes", "parent_ids", "features")
WITHOUT_INPUTS = [column for column in decisions.c if column.name not in _INPUTS]

_thresholds = attrgetter(*(field.name for field in fields(Thresholds)))


def _hash(transaction_id: str) -> int:
    """Stored hashes outlive releases, so this must not change. It fits a signed 32-bit column."""
    return zlib.crc32(transaction_id.encode()) >> 1


def of_transactions(transaction_ids: Sequence[str]) -> sa.ColumnElement[bool]:
    """The hash finds the rows, and the id tells apart those that share one."""
    hashed = decisions.c.transaction_hash.in_([_hash(key) for key in transaction_ids])
    return hashed & decisions.c.transaction_id.in_(transaction_ids)


def of_call(prefix: str) -> sa.ColumnElement[bool]:
    # Not BETWEEN, where PostgreSQL refuses the collation that our text parameters carry.
    lowest, highest = ids.span(prefix)
    return (decisions.c.id >= lowest) & (decisions.c.id <= highest)


def to_row(decision: Decision, transaction: Transaction, features: bytes) -> tuple[Any, ...]:
    score, provenance = decision.score, decision.provenance
    return (
        decision.id,
        decision.create_time,
        transaction.id,
        _hash(transaction.id),
        transaction.subject_id or None,
        *score[:4],
        str(score.route),
        ",".join(score.causes),
        json.dumps(score.reasons) if score.reasons else None,
        np.array(score.sweep, "<f8").tobytes() if score.sweep else None,
        provenance.model,
        provenance.model_version,
        *_thresholds(provenance.thresholds),
        decision.case_id,
        json.dumps(decision.lineage) if decision.lineage else None,
        transaction.event_time,
        json.dumps(transaction.attributes) if transaction.attributes else None,
        json.dumps(transaction.parent_ids) if transaction.parent_ids else None,
        features,
    )


def from_row(row: sa.Row[Any]) -> Decision:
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
    provenance = Provenance(row.model, row.model_version, Thresholds(*_thresholds(row)))
    return Decision(
        row.id,
        row.create_time,
        row.transaction_id,
        row.subject_id or "",
        score,
        provenance,
        row.case_id,
        lineage(row),
    )


def lineage(row: sa.Row[Any]) -> Lineage | None:
    if row.lineage is None:
        return None
    mode, *cone = json.loads(row.lineage)
    return Lineage(GraphMode(mode), *cone)


def transaction(row: sa.Row[Any]) -> Transaction:
    attributes = json.loads(row.attributes) if row.attributes else None
    subject_id = row.subject_id or ""
    return Transaction(row.transaction_id, subject_id, row.event_time, attributes, parent_ids(row))


def parent_ids(row: sa.Row[Any]) -> tuple[str, ...]:
    return tuple(json.loads(row.parent_ids)) if row.parent_ids else ()


def features(row: sa.Row[Any]) -> Float32s:
    return np.frombuffer(row.features, "<f4")
