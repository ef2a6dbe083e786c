"""A call's decisions as stored records, and back. docs/audit-log.md gives the format."""

import functools
import hashlib
import struct
from collections.abc import Container, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from riskline.domain import batches, ids
from riskline.domain.batches import NO_DETAILS, ROUTE_SHIFT, Decisions, Details
from riskline.domain.decisions import (
    Decision,
    Provenance,
    Screening,
    Stored,
    Thresholds,
    Transaction,
    Versions,
)
from riskline.store.log import terms
from riskline.store.log.seal import row_digest

ROWS = 256
# A place is the call's moment, then the record's number within the call.
_NUMBER_BITS = 9
# A pruned row leaves its digest, which is shorter than any row.
_PRUNED_BYTES = 32
_NUMBERS = struct.Struct("<4d")

_encode = msgspec.json.Encoder().encode


class _Header(msgspec.Struct, omit_defaults=True):
    prefix: str
    version: str
    thresholds: tuple[float, float, float, float]
    features: int
    versions: Versions = Versions()
    # By row of the call.
    cases: dict[int, str] = {}


class _Text(NamedTuple):
    transaction_id: str
    subject_id: str
    details: Details = NO_DETAILS


_decode_header = msgspec.json.Decoder(_Header).decode
_decode_text = msgspec.json.Decoder(_Text).decode


class Record(NamedTuple):
    place: int
    model: str
    # A bit for each route that a row took, in the order of `batches.ROUTES`.
    routes: int
    terms: bytes
    header: str
    codes: bytes
    body: bytes

    def digest(self, leaves: bytes | None = None) -> bytes:
        """It covers the rows through their digests, so pruning one leaves it as it was."""
        leaves = leaves or _leaves(self.rows())
        columns = hashlib.sha256(self.terms + self.codes + leaves).digest()
        return row_digest((self.place, self.model, self.routes, self.header, len(leaves), columns))

    def rows(self) -> list[bytes]:
        return [self.body[start:end] for start, end in pairwise(self._starts())]

    def decision_ids(self) -> list[str]:
        """Of all its rows, pruned or not."""
        stamp = ids.Stamp(moment_of(self.place), _decode_header(self.header).prefix)
        return [stamp.id(first_row(self.place) + index) for index in range(len(self.codes) // 2)]

    def indices_of(self, decision_ids: Container[str]) -> list[int]:
        return [index for index, own in enumerate(self.decision_ids()) if own in decision_ids]

    def without(self, pruned: Sequence[int]) -> bytes:
        """The body after pruning these of its rows."""
        rows = self.rows()
        for index in pruned:
            rows[index] = _leaves([rows[index]])
        return _body(rows)

    def is_spent(self) -> bool:
        """Every row is pruned, and its link lets it be deleted whole."""
        plain = self.routes == 1 and not _decode_header(self.header).cases
        return plain and all(len(row) == _PRUNED_BYTES for row in self.rows())

    def wrongly_pruned(self, with_a_case: Container[str]) -> bool | None:
        """None where no row is pruned but `with_a_case`; else whether one was no plain CLEAR."""
        pruned = {index for index, row in enumerate(self.rows()) if len(row) == _PRUNED_BYTES}
        if not (pruned := pruned and pruned - set(self.indices_of(with_a_case))):
            return None
        codes, cases = np.frombuffer(self.codes, "<u2"), _decode_header(self.header).cases
        return any(codes[index] or first_row(self.place) + index in cases for index in pruned)

    def rewritten(self, index: int, given: Transaction, decision: Decision) -> "Record":
        """With these ids, attributes, parents and lineage in a row. The rest keeps its bytes."""
        rows, text = self.rows(), _NUMBERS.size + 4 * _decode_header(self.header).features
        _, _, *rest = msgspec.json.decode(rows[index][text:], type=list[msgspec.Raw])
        kept = msgspec.json.decode(rest[0], type=dict[str, msgspec.Raw]) if rest else {}
        new = {
            "attributes": given.attributes,
            "parent_ids": given.parent_ids,
            "lineage": decision.lineage,
        }
        details = {name: value for name, value in {**kept, **new}.items() if value}
        rows[index] = rows[index][:text] + _encode((given.id, given.subject_id, details))
        named = given.id, given.subject_id, given.subject_id.strip()
        own = [*filter(None, named), *terms.beside_ids(decision.screening, decision.lineage)]
        return self._replace(terms=terms.replaced(self.terms, index, own), body=_body(rows))

    def read(self, indices: Sequence[int] | None = None) -> Iterator[Stored]:
        """Those of these rows that are there, or all of them."""
        header, starts, body = _decode_header(self.header), self._starts(), self.body
        stamp, first = ids.Stamp(moment_of(self.place), header.prefix), first_row(self.place)
        provenance = _provenance(self.model, header.version, header.thresholds)
        codes = np.frombuffer(self.codes, "<u2").tolist()
        for index in range(len(codes)) if indices is None else indices:
            if index >= len(codes) or starts[index + 1] - (start := starts[index]) == _PRUNED_BYTES:
                continue
            text = start + _NUMBERS.size + 4 * header.features
            transaction_id, subject_id, details = _decode_text(body[text : starts[index + 1]])
            if details.screening and not details.screening.chain:
                details = replace(details, screening=_without_chains(details.screening))
            decision = batches.decision(
                stamp=stamp,
                row=first + index,
                provenance=provenance,
                versions=header.versions,
                transaction_id=transaction_id,
                subject_id=subject_id,
                numbers=_NUMBERS.unpack_from(body, start),
                code=codes[index],
                details=details,
                case_id=header.cases.get(first + index),
            )
            features = np.frombuffer(body[start + _NUMBERS.size : text], "<f4")
            yield Stored(decision, details.transaction(transaction_id, subject_id), features)

    def _starts(self) -> list[int]:
        count = len(self.codes) // 2
        return list(accumulate(struct.unpack_from(f"<{count}L", self.body), initial=4 * count))


class Draft(NamedTuple):
    """A record but for its cases. Making it is most of the work, and needs no lock."""

    made: Decisions
    rows: range
    terms: bytes
    body: bytes
    leaves: bytes

    def finished(self) -> tuple[Record, bytes, bool]:
        """The record, its digest, and whether pruning may take all of it."""
        made, rows = self.made, self.rows
        codes, provenance = made.codes[rows.start : rows.stop], made.provenance
        cases = {row: case_id for row, case_id in made.case_ids.items() if row in rows}
        thresholds, width = tuple(vars(provenance.thresholds).values()), made.features.shape[1]
        header = _Header(
            made.stamp.prefix, provenance.model_version, thresholds, width, made.versions, cases
        )
        record = Record(
            place_of(made.stamp.moment, rows.start),
            provenance.model,
            sum({1 << (code >> ROUTE_SHIFT) for code in set(codes)}),
            self.terms,
            _encode(header).decode(),
            struct.pack(f"<{len(codes)}H", *codes),
            self.body,
        )
        return record, record.digest(self.leaves), record.routes == 1 and not cases


def drafts(made: Decisions) -> Iterator[Draft]:
    numbers = made.numbers.astype("<f8", copy=False).tobytes()
    features, details = made.features.astype("<f4", copy=False).tobytes(), made.details
    width = len(features) // len(made)
    for start in range(0, len(made), ROWS):
        span = range(start, min(start + ROWS, len(made)))
        named = made.transaction_ids[start : span.stop], made.subject_ids[start : span.stop]
        rows = [
            numbers[row * 32 : row * 32 + 32]
            + features[row * width : row * width + width]
            + _encode((name, subject, details[row]) if row in details else (name, subject))
            for row, name, subject in zip(span, *named, strict=True)
        ]
        own = {row - start: details[row] for row in span if row in details} if details else {}
        yield Draft(made, span, terms.of_rows(*named, own), _body(rows), _leaves(rows))


def place_of(moment: int, row: int = 0) -> int:
    """Sorts records by time. Two replicas' records can share a place."""
    return min(max(moment, 0), 2**53) << _NUMBER_BITS | min(row // ROWS, 2**_NUMBER_BITS - 1)


def moment_of(place: int) -> int:
    return place >> _NUMBER_BITS


def first_row(place: int) -> int:
    return place % (1 << _NUMBER_BITS) * ROWS


def _without_chains(old: Screening) -> Screening:
    """Its transfers are from before there were chains, and must not pass for Ethereum's."""
    path = tuple(hop._replace(chain="") for hop in old.exposure.path)
    transfer = old.transfer and old.transfer._replace(chain="")
    return old._replace(transfer=transfer, exposure=old.exposure._replace(path=path))


def _body(rows: list[bytes]) -> bytes:
    return b"".join([struct.pack(f"<{len(rows)}L", *map(len, rows)), *rows])


def _leaves(rows: list[bytes]) -> bytes:
    sha256 = hashlib.sha256
    return b"".join([row if len(row) == _PRUNED_BYTES else sha256(row).digest() for row in rows])


@functools.lru_cache(maxsize=64)
def _provenance(model: str, version: str, thresholds: tuple[float, ...]) -> Provenance:
    return Provenance(model, version, Thresholds(*thresholds))
