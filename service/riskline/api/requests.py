"""Checks callers' messages and turns them into records."""

import difflib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from riskline.bundle.schema import Schema, unusable
from riskline.domain import limits
from riskline.domain.arrays import Float32s
from riskline.domain.batches import NO_DETAILS, Call, Details
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.messages import read_time
from riskline.models.slot import Slot
from riskline.v1 import decision_pb2, scoring_pb2

ScoreMessage = scoring_pb2.ScoreRequest | scoring_pb2.ScoreStreamRequest

_Choice = TypeVar("_Choice", bound=Enum)


def count_rows(field: str, rows: int) -> int:
    if rows == 0:
        raise InvalidInputError(f"{field} is empty; send at least one")
    if rows > limits.ROWS_PER_CALL:
        raise InvalidInputError(
            f"{field} has {rows:,} rows; the limit is {limits.ROWS_PER_CALL:,} a call"
        )
    return rows


def read_score_call(message: ScoreMessage, slot: Slot) -> Call:
    call = _read(message, "transactions", slot)
    if slot.is_graph:
        _rows_by_id(call.transaction_ids, "transactions")
    else:
        _refuse_parents(call, "transactions", "this model scores tables; use a graph model")
    return call


def read_graph_call(message: scoring_pb2.ScoreGraphRequest, slot: Slot) -> Call:
    call = _read(message, "nodes", slot)
    _refuse_parents(call, "nodes", "a whole graph's links go in edges")
    rows = _rows_by_id(call.transaction_ids, "nodes")
    ends = [rows.get(end, -1) for edge in message.edges for end in (edge.source_id, edge.target_id)]
    if -1 in ends:
        index, end = divmod(ends.index(-1), 2)
        field = ("source_id", "target_id")[end]
        raise InvalidInputError(
            f"edges[{index}]: {field} {quoted(getattr(message.edges[index], field))} is not among "
            "the nodes; add that node or remove this edge"
        )
    parents = defaultdict[int, list[str]](list)
    for source, target in zip(ends[::2], ends[1::2], strict=True):
        parents[target].append(call.transaction_ids[source])
    for row, own in parents.items():
        call.details[row] = replace(call.details.get(row, NO_DETAILS), parent_ids=tuple(own))
    call.edges = np.array(ends, np.intp).reshape(-1, 2)
    return call


def _read(message: ScoreMessage | scoring_pb2.ScoreGraphRequest, field: str, slot: Slot) -> Call:
    request_id, schema = limits.check_text("request_id", message.request_id), slot.schema
    items, schema_id = getattr(message, field), message.schema_id
    if schema_id and schema_id != schema.id:
        raise InvalidInputError(
            f"schema_id {quoted(schema_id)} is not the model's ({schema.id}); "
            "take the feature order from GetModel"
        )
    names, subjects, rows, details = [], [], [], {}
    packed_size = 4 * len(schema.names) if schema_id else -1
    for index, item in enumerate(items):
        try:
            names.append(limits.check_text("id", item.id, required=True))
            subjects.append(
                (subject := item.subject_id) and limits.check_text("subject_id", subject)
            )
            if (
                item.attributes
                or item.parent_ids
                or item.request_review
                or item.HasField("event_time")
            ):
                details[index] = _details(item)
            if len(packed := item.packed_features) != packed_size or item.features:
                packed = _features(item, schema, schema_id)
            rows.append(packed)
        except InvalidInputError as error:
            raise at_row(field, index, item.id, str(error)) from None
    features: Float32s = np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), -1)

    if np.count_nonzero(finite := np.isfinite(features)) < finite.size:
        index, column = np.argwhere(~finite)[0].tolist()
        item, name = items[index], schema.names[column]
        value = item.features.get(name, float(features[index, column]))
        raise at_row(field, index, item.id, f"feature {quoted(name)} {unusable(value)}")
    return Call(request_id, slot.name, names, subjects, features, details, message.explain)


def _rows_by_id(transaction_ids: list[str], field: str) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, name in enumerate(transaction_ids):
        if (first := rows.setdefault(name, row)) != row:
            raise at_row(field, row, name, f"{field}[{first}] has this id too; list a node once")
    return rows


def _refuse_parents(call: Call, field: str, reason: str) -> None:
    for row, own in call.details.items():
        if own.parent_ids:
            raise at_row(field, row, call.transaction_ids[row], f"it has parent_ids, but {reason}")


def read_choice(message: Any, field: str, choices: type[_Choice]) -> _Choice | None:
    """An enum field as a record's enum; None where it is unspecified."""
    number = getattr(message, field)
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    if number not in values:
        raise InvalidInputError(f"{field} is {number}, which is not one of its values")
    prefix = values[0].name.removesuffix("UNSPECIFIED")
    return choices[values[number].name.removeprefix(prefix)] if number else None


def _details(item: decision_pb2.Transaction) -> Details:
    return Details(
        read_time(item, "event_time"),
        read_attributes(item.attributes) if item.attributes else None,
        _parent_ids(item.parent_ids),
        item.request_review,
    )


def _parent_ids(parents: Sequence[str]) -> tuple[str, ...]:
    if len(parents) > limits.PARENTS:
        raise InvalidInputError(f"it has {len(parents):,} parents; the limit is {limits.PARENTS:,}")
    return tuple(limits.check_text("a parent's id", parent, required=True) for parent in parents)


def read_attributes(attributes: Mapping[str, str]) -> dict[str, str]:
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


def at_row(field: str, index: int, name: str, problem: str, key: str = "id") -> InvalidInputError:
    return InvalidInputError(f"{field}[{index}] ({key} {quoted(name)}): {problem}")
