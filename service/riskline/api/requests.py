"""Checks callers' messages and turns them into records."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import Message

from riskline.bundle.schema import Schema, unusable
from riskline.domain import limits
from riskline.domain.arrays import Float32s, Indices
from riskline.domain.decisions import ScoreRequest, Transaction
from riskline.domain.errors import InvalidInputError, quoted
from riskline.v1 import decision_pb2, scoring_pb2

ScoreMessage = scoring_pb2.ScoreRequest | scoring_pb2.ScoreStreamRequest

# The years 1 to 9999, as google.protobuf.Timestamp defines.
_SECONDS = range(-62_135_596_800, 253_402_300_800)

_MOST_PARENTS = 10_000

_Choice = TypeVar("_Choice", bound=Enum)


def count_rows(message: ScoreMessage) -> int:
    rows = len(message.transactions)
    if rows == 0:
        raise InvalidInputError("transactions is empty; send at least one")
    if rows > limits.ROWS_PER_CALL:
        raise InvalidInputError(
            f"transactions has {rows:,} rows; the limit is {limits.ROWS_PER_CALL:,} a call"
        )
    return rows


def read_score_request(message: ScoreMessage, schema: Schema, *, graph: bool) -> ScoreRequest:
    request = _read(message, "transactions", schema)
    if graph:
        _rows_by_id(request.transactions, "transactions")
    else:
        _refuse_parents(request, "transactions", "this model scores tables; use a graph model")
    return request


def read_graph_request(message: scoring_pb2.ScoreGraphRequest, schema: Schema) -> ScoreRequest:
    request = _read(message, "nodes", schema)
    _refuse_parents(request, "nodes", "a whole graph's links go in edges")
    rows = _rows_by_id(request.transactions, "nodes")
    ends = [rows.get(end, -1) for edge in message.edges for end in (edge.source_id, edge.target_id)]
    edges: Indices = np.array(ends, np.intp).reshape(-1, 2)
    if -1 in ends:
        index, end = divmod(ends.index(-1), 2)
        field = ("source_id", "target_id")[end]
        raise InvalidInputError(
            f"edges[{index}]: {field} {quoted(getattr(message.edges[index], field))} is not among "
            "the nodes; add that node or remove this edge"
        )
    nodes = request.transactions
    parents: list[list[str]] = [[] for _ in nodes]
    for source, target in zip(ends[::2], ends[1::2], strict=True):
        parents[target].append(nodes[source].id)
    linked = [Transaction(*node[:4], tuple(own)) for node, own in zip(nodes, parents, strict=True)]
    return replace(request, transactions=linked, edges=edges)


def _read(
    message: ScoreMessage | scoring_pb2.ScoreGraphRequest, field: str, schema: Schema
) -> ScoreRequest:
    request_id = limits.check_text("request_id", message.request_id)
    items, schema_id = getattr(message, field), message.schema_id
    if schema_id and schema_id != schema.id:
        raise InvalidInputError(
            f"schema_id {quoted(schema_id)} is not the model's ({schema.id}); "
            "take the feature order from GetModel"
        )
    transactions, rows = [], []
    for index, item in enumerate(items):
        try:
            transactions.append(_transaction(item))
            rows.append(_features(item, schema, schema_id))
        except InvalidInputError as error:
            raise _at(field, index, item.id, str(error)) from None
    features: Float32s = np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), -1)

    if not (finite := np.isfinite(features)).all():
        index, column = np.argwhere(~finite)[0].tolist()
        item, name = items[index], schema.names[column]
        value = item.features.get(name, float(features[index, column]))
        raise _at(field, index, item.id, f"feature {quoted(name)} {unusable(value)}")
    return ScoreRequest(request_id, transactions, features, message.explain)


def _rows_by_id(transactions: list[Transaction], field: str) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, item in enumerate(transactions):
        if (first := rows.setdefault(item.id, row)) != row:
            raise _at(field, row, item.id, f"{field}[{first}] has this id too; list a node once")
    return rows


def _refuse_parents(request: ScoreRequest, field: str, reason: str) -> None:
    for row, item in enumerate(request.transactions):
        if item.parent_ids:
            raise _at(field, row, item.id, f"it has parent_ids, but {reason}")


def read_time(message: Message, field: str) -> int | None:
    if not message.HasField(field):
        return None
    stamp = getattr(message, field)
    if stamp.seconds not in _SECONDS or not 0 <= stamp.nanos < 10**9:
        raise InvalidInputError(f"{field} is not a time in the years 1 to 9999")
    return int(stamp.seconds * 10**6 + stamp.nanos // 1000)


def read_choice(message: Any, field: str, choices: type[_Choice]) -> _Choice | None:
    """An enum field as a record's enum; None where it is unspecified."""
    number = getattr(message, field)
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    if number not in values:
        raise InvalidInputError(f"{field} is {number}, which is not one of its values")
    prefix = values[0].name.removesuffix("UNSPECIFIED")
    return choices[values[number].name.removeprefix(prefix)] if number else None


def _transaction(item: decision_pb2.Transaction) -> Transaction:
    subject_id, attributes, parents = item.subject_id, item.attributes, item.parent_ids
    return Transaction(
        limits.check_text("id", item.id, required=True),
        subject_id and limits.check_text("subject_id", subject_id),
        read_time(item, "event_time"),
        _attributes(attributes) if attributes else None,
        _parent_ids(parents) if parents else (),
    )


def _parent_ids(parents: Sequence[str]) -> tuple[str, ...]:
    if len(parents) > _MOST_PARENTS:
        raise InvalidInputError(f"it has {len(parents):,} parents; the limit is {_MOST_PARENTS:,}")
    return tuple(limits.check_text("a parent's id", parent, required=True) for parent in parents)


def _attributes(attributes: Mapping[str, str]) -> dict[str, str]:
    if len(attributes) > limits.ATTRIBUTES:
        raise InvalidInputError(
            f"attributes has {len(attributes):,} entries; the limit is {limits.ATTRIBUTES}"
        )
    return {
        limits.check_text("an attribute's name", name, required=True): limits.check_text(
            f"attribute {quoted(name)}", value, limits.ATTRIBUTE_BYTES
        )
        for name, value in attributes.items()
    }


def _features(item: decision_pb2.Transaction, schema: Schema, schema_id: str) -> bytes:
    names, named, packed = schema.names, item.features, item.packed_features
    if not packed:
        values = list(map(named.get, names))
        if len(named) != len(names) or None in values:
            raise _wrong_names(named, names)
        # An overflow becomes infinity here, and is reported with the other unusable values.
        with np.errstate(over="ignore"):
            return np.array(values, "<f4").tobytes()
    if named:
        raise InvalidInputError("it has both features and packed_features; send one of them")
    if not schema_id:
        raise InvalidInputError("packed_features needs the request's schema_id, from GetModel")
    if len(packed) != 4 * len(names):
        raise InvalidInputError(
            f"packed_features has {len(packed):,} bytes; "
            f"the model's {len(names)} float32 features take {4 * len(names):,}"
        )
    return packed


def _wrong_names(named: Mapping[str, float], names: tuple[str, ...]) -> InvalidInputError:
    if len(named) > limits.FEATURES:
        return InvalidInputError(
            f"it has {len(named):,} features; the limit is {limits.FEATURES:,}"
        )
    missing = [name for name in names if name not in named]
    if unknown := sorted(set(named) - set(names)):
        close = difflib.get_close_matches(unknown[0][: limits.ID_BYTES].lower(), missing, n=1)
        advice = f"did you mean {quoted(close[0])}?" if close else "GetModel lists the features"
        return InvalidInputError(f"feature {quoted(unknown[0])} is unknown; {advice}")
    others = f", with {len(missing) - 1} more" if len(missing) > 1 else ""
    return InvalidInputError(
        f"feature {quoted(missing[0])} is missing{others}; send all that GetModel lists"
    )


def _at(field: str, index: int, transaction_id: str, problem: str) -> InvalidInputError:
    return InvalidInputError(f"{field}[{index}] (id {quoted(transaction_id)}): {problem}")
