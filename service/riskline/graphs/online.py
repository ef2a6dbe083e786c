"""Builds each new transaction's cone from its call and from what the store holds."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from riskline.bundle.manifest import Manifest
from riskline.domain import ids, limits
from riskline.domain.decisions import GraphMode, Lineage, ScoreRequest
from riskline.domain.errors import InvalidInputError
from riskline.graphs.cones import Ancestry, Cone, walk
from riskline.store.backends.database import Connection
from riskline.store.log import graph_nodes
from riskline.store.log.graph_nodes import Node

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
    connection: Connection, model: Manifest, requests: Iterable[ScoreRequest]
) -> Iterator[CallCones]:
    """The cones of the first call, and of the next until one must wait for their commit.

    A call waits if it descends from one of them, even by way of stored transactions.
    """
    uncommitted, size = set[str](), 0
    for request in requests:
        graph = _KnownGraph(connection, model, request, uncommitted)
        try:
            yield graph.cones()
        except _UncommittedAncestorError:
            return
        if (size := size + graph.size) > CONE_SIZE_PER_CALL:
            return
        uncommitted.update(item.id for item in request.transactions)


class _UncommittedAncestorError(Exception):
    pass


class _KnownGraph:
    """A call's transactions, laid over the newest stored decision of every other one."""

    def __init__(
        self,
        connection: Connection,
        model: Manifest,
        request: ScoreRequest,
        uncommitted: set[str],
    ) -> None:
        self._connection, self._model, self._uncommitted = connection, model, uncommitted
        self._hops = model.graph.hops if model.graph else 0
        self._stamp = ids.stamp()
        self._nodes = {
            item.id: Node(self._stamp.id(row), item.id, item.parent_ids, request.features[row])
            for row, item in enumerate(request.transactions)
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
            for node in graph_nodes.latest(self._connection, name, schema_id, sorted(new)):
                self._nodes[node.transaction_id] = node
        return {key: [p for p in parents if p in self._nodes] for key, parents in named.items()}


def _check_size(size: int) -> None:
    if size > CONE_SIZE_PER_CALL:
        raise InvalidInputError(
            f"the cones of this call pass the limit of {CONE_SIZE_PER_CALL:,} nodes and edges "
            "in all; send fewer transactions in a call"
        )
