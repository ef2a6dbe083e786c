"""What a model can learn from and be judged by: verdicts, and labels that come late."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from riskline.domain import addresses, ids, limits
from riskline.domain.batches import route_and_causes
from riskline.domain.cases import CONCLUSIVE, Case, CaseState, Event, EventKind, LateLabel, Verdict
from riskline.domain.decisions import Decision, Inputs, Route
from riskline.domain.errors import InvalidInputError
from riskline.models import judging
from riskline.models.model import Model, Rows
from riskline.store.backends import bulk
from riskline.store.backends.database import Connection, Database
from riskline.store.cases import labels, queue
from riskline.store.log import decisions

MOST_COMPARED = 10_000


class Notice(NamedTuple):
    """A label as it arrives. Its id is a decision's, a transaction's or a transfer's hash."""

    id: str
    verdict: Verdict | None
    note: str = ""


class Conflict(NamedTuple):
    id: str
    decision_id: str
    # Empty where what stands is an earlier label.
    case_id: str
    standing: Verdict


class Imported(NamedTuple):
    added: int
    unchanged: int
    unknown_ids: list[str]
    conflicts: list[Conflict]
    ambiguous_ids: list[str]


class Marks(NamedTuple):
    """How routes fared against late labels."""

    right: int
    missed: int
    false_alarms: int
    reviews: int


def from_verdicts(
    database: Database, model: str, after_id: str, limit: int
) -> list[tuple[Case, Inputs]]:
    """A verdict labels the worst of the decisions that it covers."""
    with database.read() as connection:
        found = queue.labelled(connection, model, after_id, limit)
        judged = decisions.with_inputs(connection, [case.lead.id for case in found])
    return [(case, inputs) for case, (_, inputs) in zip(found, judged, strict=True)]


def late(
    database: Database, model: str, before_id: str, limit: int
) -> list[tuple[LateLabel, Inputs]]:
    with database.read() as connection:
        found = {x.decision_id: x for x in labels.of_model(connection, model, before_id, limit)}
        return [(found[d.id], inputs) for d, inputs in decisions.with_inputs(connection, [*found])]


def import_late(database: Database, notices: Sequence[Notice], actor: str) -> Imported:
    """Repeating it adds nothing, and it overwrites neither a verdict nor a label."""
    limits.check_text("reviewer", actor, required=True)
    for row, (key, verdict, note) in enumerate(notices):
        limits.check_text(f"labels[{row}].id", key, required=True)
        limits.check_text(f"labels[{row}].note", note, limits.NOTE_BYTES)
        if verdict not in CONCLUSIVE:
            raise InvalidInputError(f"labels[{row}].verdict must be licit or illicit")
    with database.read() as connection:
        named, shared = _named(connection, {addresses.key(notice.id.strip()) for notice in notices})
    ambiguous = [notice.id for notice in notices if addresses.key(notice.id.strip()) in shared]
    notices = [notice for notice in notices if addresses.key(notice.id.strip()) not in shared]

    def write(connection: Connection) -> Imported:
        bulk.hold(connection, bulk.Lock.PRUNING, shared=True)
        stored = decisions.load(connection, (key for own in named.values() for key in own))
        known = {key: x.verdict for key, x in labels.of_decisions(connection, stored).items()}
        verdicts = _final_verdicts(connection, (s.decision for s in stored.values()))
        added, unchanged, unknown, conflicts = [], 0, [], []
        for key, verdict, note in notices:
            own = [
                stored[k].decision for k in named.get(addresses.key(key.strip()), ()) if k in stored
            ]
            if not own:
                unknown.append(key)
            for d in own:
                if (given := verdicts.get(d.case_id)) and given is not verdict:
                    conflicts.append(Conflict(key, d.id, d.case_id or "", given))
                elif d.id not in known and verdict:
                    known[d.id] = verdict
                    about = d.provenance.model, d.transaction_id, d.id, d.case_id or ""
                    added.append(
                        Event(EventKind.LABEL_ADDED, ids.now(), actor, note, *about, verdict)
                    )
                elif known[d.id] is verdict:
                    unchanged += 1
                else:
                    conflicts.append(Conflict(key, d.id, "", known[d.id]))
        labels.add(connection, added)
        return Imported(len(added), unchanged, unknown, conflicts, ambiguous)

    return database.write(write)


def compare(database: Database, name: str, versions: Sequence[Model]) -> tuple[Marks, list[Marks]]:
    """On the latest labelled decisions: the routes that they got, and each table model's own."""
    with database.read() as connection:
        truth = {
            x.decision_id: x.verdict for x in labels.of_model(connection, name, "", MOST_COMPARED)
        }
        found = decisions.with_inputs(connection, [*truth])

    def marks_of(model: Model) -> Marks:
        names = model.schema.names
        usable = [(d, row.features) for d, row in found if row.features.keys() >= {*names}]
        if not usable:
            return _marks([])
        scores = model.sweep(
            Rows(np.array([[row[n] for n in names] for _, row in usable], np.float32))
        )
        screenings = {
            row: judging.in_scope(model.bundle.manifest, made.screening)
            for row, (made, _) in enumerate(usable)
            if made.screening
        }
        codes = judging.by_score(scores, screenings)
        routes = (route_and_causes(int(code))[0] for code in codes)
        return _marks(zip(routes, (truth[d.id] for d, _ in usable), strict=True))

    return _marks((d.score.route, truth[d.id]) for d, _ in found), list(map(marks_of, versions))


def _marks(pairs: Iterable[tuple[Route, Verdict]]) -> Marks:
    count = Counter(pairs)
    right = count[Route.CLEAR, Verdict.LICIT] + count[Route.FLAG, Verdict.ILLICIT]
    wrong = count[Route.CLEAR, Verdict.ILLICIT], count[Route.FLAG, Verdict.LICIT]
    return Marks(right, *wrong, count.total() - right - sum(wrong))


def _named(connection: Connection, keys: set[str]) -> tuple[dict[str, list[str]], set[str]]:
    """The decisions that each key names, and the keys that were scored for several subjects.

    A transaction's id names its latest decision for each model.
    """
    by_id = decisions.load(connection, (key.lower() for key in keys))
    named = {key: [key.lower()] for key in keys if key.lower() in by_id}
    seen, subjects = set(), defaultdict[str, set[str]](set)
    spelled = [text for key in sorted(keys - named.keys()) for text in addresses.spellings(key)]
    for d, _, _ in decisions.with_terms(connection, spelled):
        transfer, own = d.screening and d.screening.transfer, addresses.key(d.transaction_id)
        for key in keys & {own, addresses.key(transfer.hash) if transfer else own}:
            subjects[key].add(addresses.key(d.subject_id))
            if (key, d.provenance.model, own) not in seen:
                seen.add((key, d.provenance.model, own))
                named.setdefault(key, []).append(d.id)
    return named, {key for key, own in subjects.items() if len(own - {""}) > 1}


def _final_verdicts(connection: Connection, of: Iterable[Decision]) -> dict[str | None, Verdict]:
    return {
        case.id: case.resolution.verdict
        for part in bulk.in_parts(list({d.case_id for d in of if d.case_id}))
        for case in queue.among(connection, part)
        if case.resolution and case.state is CaseState.RESOLVED
        if case.resolution.verdict in CONCLUSIVE
    }
