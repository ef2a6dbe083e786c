"""Reading decisions back, from call records and from earlier rows alike."""

import functools
import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import sqlalchemy as sa

from riskline.domain import addresses, ids
from riskline.domain.batches import ROUTES
from riskline.domain.decisions import Decision, Inputs, Route, Stored
from riskline.domain.errors import NotFoundError, quoted
from riskline.store import bundles
from riskline.store.backends import bulk
from riskline.store.backends.database import Database
from riskline.store.log import earlier, lookups, records, terms
from riskline.store.log.records import Record
from riskline.store.log.tables import decisions

_RECORDS_AT_ONCE = 16
_PLACES_AT_ONCE = 256
_END_OF_TIME = 2**53

_AT_PLACES = bulk.Query(f"SELECT {', '.join(Record._fields)} FROM calls WHERE place {{keys}}")
_NEWEST = "SELECT DISTINCT place FROM calls WHERE place >= ? AND place < ? {} ORDER BY place DESC"
_PLACES = bulk.Query(_NEWEST.format("") + f" LIMIT {_PLACES_AT_ONCE}")
_PLACES_OF_KIND = bulk.Query(
    _NEWEST.format("AND model = ? AND routes = ?") + f" LIMIT {_PLACES_AT_ONCE}"
)
_LATE_CASES = bulk.Query("SELECT decision_id, case_id FROM late_cases WHERE decision_id {keys}")
_MODELS = bulk.Query("SELECT DISTINCT model FROM model_versions")


class DecisionFilter(NamedTuple):
    model: str = ""
    # Or the hash of a transfer.
    transaction_id: str = ""
    # Or the address that was scored.
    subject_id: str = ""
    route: Route | None = None
    start_time: int | None = None
    end_time: int | None = None

    def admits(self, decision: Decision) -> bool:
        screening = decision.screening
        transfer, address = (screening.transfer, screening.address) if screening else (None, "")
        transactions = "", decision.transaction_id, transfer.hash if transfer else ""
        subjects = "", decision.subject_id, address
        return (
            self.model in ("", decision.provenance.model)
            and self.route in (None, decision.score.route)
            and addresses.key(self.transaction_id) in map(addresses.key, transactions)
            and addresses.key(self.subject_id) in map(addresses.key, subjects)
        )


def load(connection: sa.Connection, wanted: Iterable[str]) -> dict[str, Stored]:
    """Those of the decisions that exist, by id."""
    wanted, rows = set(wanted), defaultdict[int, list[int]](list)
    for moment, row in filter(None, map(ids.locate, wanted)):
        rows[records.place_of(moment, row)].append(row % records.ROWS)
    found = {
        stored.decision.id: stored
        for record in _records(connection, rows)
        for stored in record.read(rows[record.place])
        if stored.decision.id in wanted
    }
    for part in bulk.in_parts(sorted(wanted - found.keys())):
        found |= {s.decision.id: s for s in earlier.where(connection, decisions.c.id.in_(part))}
    return {s.decision.id: s for s in with_late_cases(connection, list(found.values()))}


def get(database: Database, decision_id: str) -> tuple[Decision, Inputs]:
    with database.read() as connection:
        if found := with_inputs(connection, [decision_id]):
            return found[0]
    raise NotFoundError(f"no decision has the id {quoted(decision_id)}")


def with_inputs(connection: sa.Connection, wanted: Sequence[str]) -> list[tuple[Decision, Inputs]]:
    """Those of the decisions that exist, in the order given."""
    names = functools.cache(functools.partial(bundles.feature_names, connection))
    found = load(connection, wanted)

    def named(stored: Stored) -> tuple[Decision, Inputs]:
        version, values = stored.decision.provenance.model_version, stored.features.tolist()
        features = dict(zip(names(version), values, strict=True))
        return stored.decision, Inputs(stored.transaction, features)

    return [named(found[key]) for key in wanted if key in found]


def of_call(connection: sa.Connection, prefix: str) -> list[Stored]:
    """In the call's order, and as they were answered: without cases that were opened later."""
    lowest, highest = ids.span(prefix)
    moment, _ = ids.locate(lowest) or (0, 0)
    places = _places(connection, records.place_of(moment), records.place_of(moment + 1))
    found = [s for s in _read(connection, places) if s.decision.id.startswith(prefix)]
    return (found or list(earlier.where(connection, earlier.between(lowest, highest))))[::-1]


def between(connection: sa.Connection, start: int, end: int) -> list[Stored]:
    """Every decision from one moment up to another."""
    places = _places(connection, records.place_of(start), records.place_of(end))
    rows = earlier.where(connection, earlier.between(ids.first_at(start), ids.first_at(end)))
    return with_late_cases(connection, [*_read(connection, places), *rows])


def with_terms(
    connection: sa.Connection, texts: Sequence[str], before_id: str | None = None
) -> Iterator[Stored]:
    """The decisions that have one of these `terms`, in any letter case, newest first."""
    if not texts:
        return iter(())
    hashes, wanted = terms.hashes(texts), {text.casefold() for text in texts}
    places = lookups.places(connection, hashes)
    places = places[: places.searchsorted(_end_place(None, before_id))][::-1]

    def has_term(decision: Decision) -> bool:
        own = terms.beside_ids(decision.screening, decision.lineage)
        own += decision.transaction_id, decision.subject_id, decision.subject_id.strip()
        return not wanted.isdisjoint(map(str.casefold, own))

    found = (s for s in _read(connection, map(int, places), hashes) if has_term(s.decision))
    return _merged(before_id, found, _earlier_with_terms(connection, texts, before_id))


def search(
    connection: sa.Connection, wanted: DecisionFilter, before_id: str | None = None
) -> Iterator[Stored]:
    """Newest first, read as far as it is followed."""
    models = [name for (name,) in _MODELS.rows(connection)] if wanted.model or wanted.route else []
    if wanted.model and wanted.model not in models:
        return
    start, end = wanted.start_time or 0, wanted.end_time
    if text := wanted.transaction_id or wanted.subject_id:
        found = with_terms(connection, addresses.spellings(text), before_id)
    else:
        bit = 1 << ROUTES.index(wanted.route) if wanted.route else 0b111
        span = records.place_of(start), _end_place(end, before_id)
        kinds = [(m, r) for m in models if wanted.model in ("", m) for r in range(8) if r & bit]
        each = [_places(connection, *span, *kind) for kind in kinds] or [_places(connection, *span)]
        places = (place for place, _ in groupby(heapq.merge(*each, reverse=True)))
        conditions = _earlier_conditions(wanted)
        rows = _earlier_pages(connection, before_id, *conditions)
        found = _merged(before_id, _read(connection, places), rows)
    for stored in found:
        if (moment := stored.decision.create_time) < start:
            return
        if (end is None or moment < end) and wanted.admits(stored.decision):
            yield stored


def newest_first(
    database: Database, wanted: DecisionFilter, before_id: str | None, limit: int
) -> list[Decision]:
    with database.read() as connection:
        found = list(islice(search(connection, wanted, before_id), limit))
        return [stored.decision for stored in with_late_cases(connection, found)]


def with_late_cases(connection: sa.Connection, found: list[Stored]) -> list[Stored]:
    """Gives decisions the cases that were opened on them after they were made."""
    caseless = [stored.decision.id for stored in found if not stored.decision.case_id]
    late: dict[str, str] = dict(_LATE_CASES.rows(connection, keys=caseless))
    return [
        s._replace(decision=s.decision._replace(case_id=late[s.decision.id]))
        if s.decision.id in late
        else s
        for s in found
    ]


def _order(decision_id: str) -> tuple[int, str]:
    return records.place_of(*ids.locate(decision_id) or (0, 0)), decision_id


def _end_place(end_time: int | None, before_id: str | None) -> int:
    end = records.place_of(_END_OF_TIME if end_time is None else end_time)
    return min(end, _order(before_id)[0] + 1) if before_id else end


def _merged(before_id: str | None, *sources: Iterable[Stored]) -> Iterator[Stored]:
    found = heapq.merge(*sources, key=lambda stored: _order(stored.decision.id), reverse=True)
    last = _order(before_id) if before_id else None
    return (s for s in found if last is None or _order(s.decision.id) < last)


def _places(connection: sa.Connection, start: int, end: int, *kind: object) -> Iterator[int]:
    while found := (_PLACES_OF_KIND if kind else _PLACES).rows(connection, start, end, *kind):
        yield from (place for (place,) in found)
        end = found[-1][0] if len(found) == _PLACES_AT_ONCE else start


def _records(connection: sa.Connection, places: Iterable[int]) -> Iterator[Record]:
    """Those of falling places come newest first."""
    remaining = iter(places)
    while some := list(islice(remaining, _RECORDS_AT_ONCE)):
        found = map(Record._make, _AT_PLACES.rows(connection, keys=some))
        # A header starts with the prefix of its ids.
        yield from sorted(found, key=lambda record: (record.place, record.header), reverse=True)


def _read(
    connection: sa.Connection, places: Iterable[int], hashes: terms.Hashes | None = None
) -> Iterator[Stored]:
    for record in _records(connection, places):
        every = range(len(record.codes) // 2)[::-1]
        yield from record.read(every if hashes is None else terms.rows_with(record.terms, hashes))


def _earlier_conditions(wanted: DecisionFilter) -> Iterator[sa.ColumnElement[bool]]:
    end = _END_OF_TIME if wanted.end_time is None else wanted.end_time
    yield earlier.between(ids.first_at(wanted.start_time or 0), ids.first_at(end))
    if wanted.model:
        yield decisions.c.model == wanted.model
    if wanted.route:
        yield decisions.c.route == str(wanted.route)
    if wanted.route in (Route.FLAG, Route.REVIEW):
        # Written out, since a planner only uses the partial index for a literal.
        yield sa.literal_column("route") != sa.literal_column("'CLEAR'")


def _earlier_with_terms(
    connection: sa.Connection, texts: Sequence[str], before_id: str | None
) -> Iterator[Stored]:
    """These rows were indexed as they were spelled, so a few spellings are tried."""
    if not earlier.newest_id(connection):
        return
    pages = []
    for part in bulk.in_parts(texts, 1000):
        spellings = list({spelled for text in part for spelled in (text, text.lower())})
        cited = [text[1:] for text in part if text == terms.citing(text[1:])]
        conditions = [earlier.of_transactions(spellings), decisions.c.subject_id.in_(spellings)]
        conditions += [earlier.citing(cited)] if cited else []
        pages += [_earlier_pages(connection, before_id, condition) for condition in conditions]
    yield from (next(same) for _, same in groupby(_merged(None, *pages), lambda s: s.decision.id))


def _earlier_pages(
    connection: sa.Connection, before_id: str | None, *conditions: sa.ColumnElement[bool]
) -> Iterator[Stored]:
    while True:
        before = [decisions.c.id < before_id] if before_id else []
        page = list(earlier.where(connection, *conditions, *before, limit=_PLACES_AT_ONCE))
        yield from page
        if len(page) < _PLACES_AT_ONCE:
            return
        before_id = page[-1].decision.id
