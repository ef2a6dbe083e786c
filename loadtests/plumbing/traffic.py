"""Requests that are serialised once, and get fresh ids each time they are sent."""

import binascii
import itertools
import os
import re
from collections.abc import Iterable, Iterator

import numpy as np

from riskline.client import Model, Transaction, pack
from riskline.domain import limits
from riskline.domain.arrays import Float32s, Indices
from riskline.domain.errors import InvalidInputError
from riskline.v1.scoring_pb2 import Edge, ScoreGraphRequest, ScoreRequest

_SERVICE = "/riskline.v1.ScoringService/"
_ID_BYTES = 32
_PLACEHOLDER = re.compile(rb"<a fresh id goes here #(\d{8})>")


def placeholder(number: int) -> str:
    """Stands for an id. Within a message, equal numbers get equal ids."""
    return f"<a fresh id goes here #{number:08d}>"


class Traffic:
    def __init__(self, method: str, messages: Iterable[bytes], rows_per_call: int) -> None:
        self.method, self.rows_per_call = method, rows_per_call
        self.streamed = method.endswith("/ScoreStream")
        templates = [_Template(message) for message in messages]
        self.bytes_per_call = max(template.size for template in templates)
        if self.bytes_per_call > limits.MESSAGE_BYTES:
            raise InvalidInputError(
                f"a call would have {self.bytes_per_call:,} bytes; the limit is "
                f"{limits.MESSAGE_BYTES:,}, so send fewer rows a call"
            )
        self._templates = itertools.cycle(templates)

    def fresh_message(self) -> bytes:
        return next(self._templates).fill()


class _Template:
    def __init__(self, message: bytes) -> None:
        self.size = len(message)
        self._pieces = _PLACEHOLDER.split(message)
        self._pieces[0] = self.size.to_bytes(5) + self._pieces[0]
        starts = [_ID_BYTES * int(number) for number in self._pieces[1::2]]
        self._ids = [slice(start, start + _ID_BYTES) for start in starts]
        self._random_bytes = (max(starts) + _ID_BYTES) // 2

    def fill(self) -> bytes:
        # Random, as hashes are: ids in order would flatter the store's indexes.
        digits = binascii.hexlify(os.urandom(self._random_bytes))
        self._pieces[1::2] = map(digits.__getitem__, self._ids)
        return b"".join(self._pieces)


def batches(rows: Float32s, size: int) -> Iterator[Float32s]:
    """Covers every row, and fills the last batch from the first rows."""
    for start in range(0, len(rows), size):
        yield rows.take(np.arange(start, start + size), axis=0, mode="wrap")


def scoring(model: Model, rows: Float32s, rows_per_call: int, *, streamed: bool = False) -> Traffic:
    # A stream's messages have the same fields.
    requests = (
        ScoreRequest(
            request_id=placeholder(0),
            model=model.name,
            schema_id=model.schema_id,
            transactions=_transactions(batch),
        ).SerializeToString()
        for batch in batches(rows, rows_per_call)
    )
    return Traffic(_SERVICE + ("ScoreStream" if streamed else "Score"), requests, rows_per_call)


def graph(model: Model, nodes: Float32s, edges: Indices) -> Traffic:
    request = ScoreGraphRequest(
        request_id=placeholder(0),
        model=model.name,
        schema_id=model.schema_id,
        nodes=_transactions(nodes),
        edges=(
            Edge(source_id=placeholder(paying + 1), target_id=placeholder(spending + 1))
            for paying, spending in edges.tolist()
        ),
    )
    return Traffic(_SERVICE + "ScoreGraph", [request.SerializeToString()], len(nodes))


def _transactions(rows: Float32s) -> list[Transaction]:
    return [
        Transaction(id=placeholder(n), packed_features=pack(row)) for n, row in enumerate(rows, 1)
    ]
