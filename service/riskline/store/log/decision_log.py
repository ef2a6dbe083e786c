"""Commits a group of calls together: their decisions, features, cases and events."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import EventKind, ReviewPolicy
from riskline.domain.decisions import Decision, Lineage, Provenance, Route, Score, ScoreRequest
from riskline.store.backends import bulk
from riskline.store.backends.database import Database
from riskline.store.cases.intake import CaseIntake
from riskline.store.log import decision_rows, events
from riskline.store.tables import citations, decisions, requests

_EVENT_COLUMNS = ("kind", "case_id", "create_time", "model", "transaction_id", "decision_id")
_KNOWN_REQUESTS = bulk.Lookup(
    "SELECT request_id, digest, decision_prefix FROM requests WHERE request_id {keys}"
)
_COLUMNS = {table: table.c.keys() for table in (requests, decisions, citations)}
_canonical_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


class Entry(NamedTuple):
    request: ScoreRequest
    stamp: ids.Stamp
    scores: list[Score]
    provenance: Provenance
    # The rows that were drawn for the audit sample.
    audited: Container[int] = ()
    lineages: Sequence[Lineage] | None = None


class Receipt(NamedTuple):
    decisions: list[Decision]
    # True where the request id was known, and these are the original decisions.
    repeated: bool


def record(
    database: Database, entries: Sequence[Entry], policy: ReviewPolicy
) -> list[Receipt | Exception]:
    """Returns a receipt or a refusal for each entry, once all of them are on disk."""

    def commit(connection: sa.Connection) -> list[Receipt | Exception]:
        group = _Group(connection, entries, policy)
        receipts = [group.add(entry) for entry in entries]
        group.flush()
        return receipts

    return database.write(commit)


class _Group:
    def __init__(
        self, connection: sa.Connection, entries: Sequence[Entry], policy: ReviewPolicy
    ) -> None:
        self._connection = connection
        named = [entry.request.request_id for entry in entries if entry.request.request_id]
        self._known: dict[str, tuple[bytes, str]] = {
            request_id: (digest, prefix)
            for request_id, digest, prefix in _KNOWN_REQUESTS.rows(connection, keys=named)
        }
        scored: dict[str, list[str]] = defaultdict(list)
        for entry in entries:
            scored[entry.provenance.model] += [item.id for item in entry.request.transactions]
        self._intake = CaseIntake(connection, scored, policy)
        self._case_routes = policy.case_routes
        self._made: dict[str, list[Decision]] = {}
        self._rows: dict[sa.Table, bulk.Rows] = defaultdict(list)
        self._events: bulk.Rows = []

    def add(self, entry: Entry) -> Receipt | Exception:
        request_id, prefix = entry.request.request_id, entry.stamp.prefix
        if request_id in self._known:
            digest, original = self._known[request_id]
            if digest != _digest(entry):
                return events.reused(request_id)
            return Receipt(self._made.get(original) or self._stored(original), repeated=True)
        if request_id:
            self._known[request_id] = (_digest(entry), prefix)
            self._rows[requests].append((request_id, *self._known[request_id]))
        self._made[prefix] = list(self._decide(entry))
        return Receipt(self._made[prefix], repeated=False)

    def flush(self) -> None:
        for table, columns in _COLUMNS.items():
            bulk.insert_rows(self._connection, table, columns, self._rows[table])
        self._intake.flush()
        events.append_rows(self._connection, _EVENT_COLUMNS, self._events)

    def _decide(self, entry: Entry) -> Iterator[Decision]:
        request, stamp, scores, provenance, audited, lineages = entry
        moment, model = stamp.moment, provenance.model
        unresolved, case_routes = self._intake.unresolved[model], self._case_routes
        packed = request.features.astype("<f4", copy=False).tobytes()
        width = len(packed) // len(scores)
        new_rows = self._rows[decisions]

        rows = zip(request.transactions, scores, lineages or repeat(None), strict=False)
        for row, (item, score, lineage) in enumerate(rows):
            decision = Decision(
                stamp.id(row), moment, item.id, item.subject_id, score, provenance, None, lineage
            )
            if score.route is Route.FLAG:
                self._events.append((EventKind.FLAGGED, None, moment, model, item.id, decision.id))
            if item.id in unresolved or score.route in case_routes or row in audited:
                kind, case_id = self._intake.take(decision, drawn=row in audited)
                decision = decision._replace(case_id=case_id)
                self._events.append((kind, case_id, moment, model, item.id, decision.id))
            if lineage:
                self._rows[citations] += zip(repeat(decision.id), lineage.cited_decision_ids)
            features = packed[row * width : (row + 1) * width]
            new_rows.append(decision_rows.to_row(decision, item, features))
            yield decision

    def _stored(self, prefix: str) -> list[Decision]:
        of_call = decision_rows.of_call(prefix)
        query = sa.select(*decision_rows.WITHOUT_INPUTS).where(of_call).order_by(decisions.c.id)
        return list(map(decision_rows.from_row, self._connection.execute(query)))


def _digest(entry: Entry) -> bytes:
    """Identifies a payload. Stored digests outlive releases, so this layout must not change."""
    request = entry.request
    whole_graph = request.edges is not None
    described = [entry.provenance.model, request.explain, whole_graph, request.transactions]
    digest = hashlib.sha256(_canonical_json(described).encode())
    digest.update(request.features.astype("<f4", copy=False).tobytes())
    return digest.digest()
