"""Calls laid end to end for one sweep, and their decisions taken apart again."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
from msgspec.structs import replace

from riskline.domain import ids, limits
from riskline.domain.batches import (
    CAUSE_CODE,
    NO_DETAILS,
    ROUTE_CODE,
    Call,
    Codes,
    Decisions,
    Details,
)
from riskline.domain.cases import ReviewSettings
from riskline.domain.decisions import Cause, GraphMode, Lineage, Route, Screening, Versions
from riskline.domain.errors import InvalidInputError
from riskline.graphs import online
from riskline.models.model import Model, Rows, Scores
from riskline.routing.facts import Facts
from riskline.routing.router import Routes
from riskline.store.backends.database import Connection
from riskline.store.ledger.rechecks import Basis
from riskline.store.log.writing import Entry

# Upper bounds on encoded sizes, without the callers' own text.
_DECISION_BYTES, _REASON_BYTES, _ID_BYTES, _GROUNDS_BYTES, _TRANSFER_BYTES = 290, 44, 38, 160, 180
_REVIEW, _FLAG = ROUTE_CODE[Route.REVIEW], ROUTE_CODE[Route.FLAG]
_REQUESTED = CAUSE_CODE[Cause.REQUESTED]


@dataclass
class Batch:
    calls: list[Call]
    rows: Rows
    # Online cones cite their own call's decisions, so those ids are made early.
    stamps: list[ids.Stamp] = field(default_factory=list)
    basis: Basis = field(default_factory=Basis)

    def __post_init__(self) -> None:
        self._starts = list(accumulate(map(len, self.calls), initial=0))
        self.transaction_ids = [name for call in self.calls for name in call.transaction_ids]
        self.subject_ids = [name for call in self.calls for name in call.subject_ids]
        self.details = {
            start + row: own for start, call in self._each() for row, own in call.details.items()
        }

    def add(self, row: int, **found: object) -> None:
        self.details[row] = replace(self.details.get(row, NO_DETAILS), **found)

    @property
    def screenings(self) -> dict[int, Screening]:
        return {row: own.screening for row, own in self.details.items() if own.screening}

    def facts(self, model: Model, scores: Scores, model_codes: Codes) -> Facts:
        return Facts(
            model=model.name,
            transaction_ids=self.transaction_ids,
            subject_ids=self.subject_ids,
            details=self.details,
            feature_names=model.schema.names,
            features=self.rows.features,
            numbers=scores.numbers,
            model_codes=model_codes,
        )

    def entries(
        self, scores: Scores, routes: Routes, versions: Versions, review: ReviewSettings
    ) -> list[Entry]:
        """Every row that can open a case is explained, since every case has its reasons."""
        codes, numbers, features = routes.codes, scores.numbers, self.rows.features
        needing = {
            row
            for row, code in enumerate(codes)
            if code
            and (code < _FLAG or code & _REQUESTED or review.review_flags or self._is_transfer(row))
        }
        share = review.audit_share
        drawn = {row for row in range(len(codes)) if random.random() < share} if share else set()
        asked = [range(start, start + len(call)) for start, call in self._each() if call.explain]
        alerted = [row for row, grounds in routes.grounds.items() if grounds.alerts]
        if explained := sorted(needing.union(drawn, alerted, *asked)):
            for row, (reasons, sweep) in zip(
                explained, scores.explain(np.array(explained)), strict=True
            ):
                self.add(row, reasons=reasons, sweep=sweep)
        for row, grounds in routes.grounds.items():
            self.add(row, grounds=grounds)

        entries = []
        for index, (start, call) in enumerate(self._each()):
            own = range(start, end := start + len(call))
            made = Decisions(
                stamp=self.stamps[index] if self.stamps else ids.stamp(),
                provenance=scores.provenance,
                versions=versions,
                transaction_ids=call.transaction_ids,
                subject_ids=call.subject_ids,
                features=features[start:end],
                numbers=numbers[start:end],
                codes=codes[start:end],
                details={row - start: self.details[row] for row in own if row in self.details},
            )
            _check_reply_size(made)
            chosen = ({row - start for row in rows.intersection(own)} for rows in (needing, drawn))
            entries.append(Entry.of(call, made, *chosen))
        return entries

    def _each(self) -> Iterator[tuple[int, Call]]:
        return zip(self._starts, self.calls, strict=False)

    def _is_transfer(self, row: int) -> bool:
        """Someone must be able to release a flagged transfer, so it needs a case."""
        own = self.details.get(row)
        return bool(own and own.screening and own.screening.transfer)


# Makes a batch of the first of these calls, at least one.
Gather = Callable[[Connection, Model, list[Call]], Batch]


def of_rows(_: Connection, __: Model, calls: list[Call]) -> Batch:
    return Batch(calls, Rows(np.concatenate([call.features for call in calls])))


def of_whole_graph(_: Connection, __: Model, calls: list[Call]) -> Batch:
    batch = Batch(calls[:1], Rows(calls[0].features, calls[0].edges))
    for row in range(len(calls[0])):
        batch.add(row, lineage=Lineage(GraphMode.WHOLE))
    return batch


def of_cones(connection: Connection, model: Model, calls: list[Call]) -> Batch:
    """A call that descends from an earlier one waits for its commit, and so finds its parents."""
    built = list(online.leading_cones(connection, model.bundle.manifest, calls))
    calls, cones = calls[: len(built)], [cone for own in built for cone in own.cones]
    rows = Rows(np.concatenate([call.features for call in calls]), cones=cones)
    batch = Batch(calls, rows, [own.stamp for own in built])
    for row, lineage in enumerate(lineage for own in built for lineage in own.lineages):
        batch.add(row, lineage=lineage)
    return batch


def _check_reply_size(made: Decisions) -> None:
    """Refuses a reply that could not be sent, while its decisions are not yet stored."""
    texts = [*made.transaction_ids, *made.subject_ids]
    size = (_DECISION_BYTES + len(made.provenance.model) + 20 * any(made.versions)) * len(made)
    size += sum(_reply_bytes(own, texts) for own in made.details.values())
    if size + len("".join(texts).encode()) > limits.MESSAGE_BYTES:
        raise InvalidInputError(
            f"the reply would pass the limit of {limits.MESSAGE_BYTES >> 20} MiB; "
            "send fewer transactions or shorter ids, or leave explain off"
        )


def _reply_bytes(own: Details, texts: list[str]) -> int:
    """Adds the row's texts to `texts`, and returns the size of the rest."""
    size = (
        8 * len(own.sweep) + _REASON_BYTES * len(own.reasons) + _GROUNDS_BYTES * bool(own.grounds)
    )
    texts += [reason.feature for reason in own.reasons]
    if lineage := own.lineage:
        size += _ID_BYTES * len(lineage.cited_decision_ids) + 3 * len(lineage.unknown_parent_ids)
        texts += lineage.unknown_parent_ids
    if screened := own.screening:
        shown = [*filter(None, [screened.transfer]), *screened.exposure.path]
        shown += (hop for category in screened.exposure.categories for hop in category.path)
        size += _TRANSFER_BYTES * (len(shown) + 3)
        texts += screened.address, screened.covered_by.waits_for
        for t in shown:
            texts += t.hash, t.sender, t.payee, t.asset, t.token_name, t.chain, t.block_hash
    return size
