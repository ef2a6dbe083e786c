"""Builds each new transaction's cone from its call and from what the store holds."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from riskline.bundle.manifest import Manifest
from riskline.domain import ids, limits
from riskline.domain.arrays import Float32s
from riskline.domain.batches import NO_DETAILS, Call
from riskline.domain.decisions import GraphMode, Lineage
from riskline.domain.errors import InvalidInputError
from riskline.graphs.cones import Ancestry, Cone, walk
from riskline.store.backends.database import Connection
from riskline.store.log import graph_nodes

# Bounds a call's memory, its citations and its reply.
CONE_SIZE_PER_CALL = 500_000
# However many calls share a batch, it holds no more cone nodes than one call may.
ROWS_PER_BATCH = CONE_SIZE_PER_CALL // limits.CONE_NODES
_TARGETS_AT_ONCE = 64


class CallCones(NamedTuple):
    stamp: ids.Stamp
    cones: list[Cone]
    lineages: list[Lineage]


def leading_cones(
    connection: Connection, model: Manifest, calls: Iterable[Call]
) -> Iterator[CallCones]:
    """The cones of the first call, and of the next until one must wait for their commit.

    A call waits if it descends from one of them, even by way of stored transactions.
    """
    uncommitted, size = set[str](), 0
    for call in calls:
        graph = _KnownGraph(connection, model, call, uncommitted)
        try:
            yield graph.cones()
        except _UncommittedAncestorError:
            return
        if (size := size + graph.size) > CONE_SIZE_PER_CALL:
            return
        uncommitted.update(call.transaction_ids)


class _Node(NamedTuple):
    decision_id: str
    parent_ids: tuple[str, ...]
    features: Float32s


class _UncommittedAncestorError(Exception):
    pass


class _KnownGraph:
    """A call's transactions, laid over the newest stored decision of every other one."""

    def __init__(
        self,
        connection: Connection,
        model: Manifest,
        call: Call,
        uncommitted: set[str],
    ) -> None:
        self._connection, self._model, self._uncommitted = connection, model, uncommitted
        self._hops = model.graph.hops if model.graph else 0
        self._stamp = ids.stamp()
        self._nodes = {
            name: _Node(
                self._stamp.id(row),
                call.details.get(row, NO_DETAILS).parent_ids,
                call.features[row],
            )
            for row, name in enumerate(call.transaction_ids)
        }
        self._asked = set(self._nodes)
        self.size = 0

    def cones(self) -> CallCones:
        built, targets = CallCones(self._stamp, [], []), list(self._nodes)
        for start in range(0, len(targets), _TARGETS_AT_ONCE):
            some = targets[start : start + _TARGETS_AT_ONCE]
            for ancestry in walk(some, self._known_parents, self._hops, limits.CONE_NODES):
                self.size += len(ancestry.nodes) + len(ancestry.edges)
                _check_size(self.size)
                features = np.array([self._nodes[key].features for key in ancestry.nodes])
                built.cones.append(Cone(features, ancestry.edges, ancestry.in_degree))
                built.lineages.append(self._lineage(ancestry))
        return built

    def _lineage(self, ancestry: Ancestry[str]) -> Lineage:
        target, *ancestors = (self._nodes[key] for key in ancestry.nodes)
        return Lineage(
            GraphMode.ONLINE,
            [key for key in dict.fromkeys(target.parent_ids) if key not in self._nodes],
            ancestry.capped,
            [node.decision_id for node in ancestors],
            ancestry.in_degree.tolist(),
            ancestry.edges.tolist(),
        )

    def _known_parents(self, keys: list[str]) -> dict[str, list[str]]:
        named = {key: self._nodes[key].parent_ids for key in keys}
        if new := {parent for parents in named.values() for parent in parents} - self._asked:
            if not new.isdisjoint(self._uncommitted):
                raise _UncommittedAncestorError
            self._asked |= new
            # Parents beyond the rim or the cap are read too, for the in-degrees.
            _check_size(len(self._asked))
            name, schema_id = self._model.name, self._model.inputs.id
            for made, sent, features in graph_nodes.latest(
                self._connection, name, schema_id, sorted(new)
            ):
                self._nodes[sent.id] = _Node(made.id, sent.parent_ids, features)
        return {key: [p for p in parents if p in self._nodes] for key, parents in named.items()}


def _check_size(size: int) -> None:
    if size > CONE_SIZE_PER_CALL:
        raise InvalidInputError(
            f"the cones of this call pass the limit of {CONE_SIZE_PER_CALL:,} nodes and edges "
            "in all; send fewer transactions in a call"
        )
