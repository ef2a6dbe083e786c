"""A partly labelled transaction graph."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from riskline.bundle.schema import Schema
from riskline.domain.arrays import Bools, Float32s, Indices
from riskline.graphs.cones import Cone, walk
from riskline.training.dataset import Dataset, Texts


@dataclass(frozen=True)
class Graph:
    schema: Schema
    ids: Texts
    features: Float32s
    # Distinct (paying, spending) rows, without self-loops.
    edges: Indices
    # `labels` means nothing where `labelled` is false.
    labels: Bools
    labelled: Bools
    steps: Indices

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def in_degree(self) -> Indices:
        return np.bincount(self.edges[:, 1], minlength=len(self))

    def table(self, rows: Indices) -> Dataset:
        """Some nodes, without their edges."""
        features = self.features[rows]
        blank = np.zeros(features.shape, bool)
        return Dataset(self.schema, features, self.labels[rows], blank, self.ids[rows])

    def keep(self, nodes: Bools) -> Self:
        return replace(
            self,
            ids=self.ids[nodes],
            features=self.features[nodes],
            edges=edges_within(self.edges, nodes)[0],
            labels=self.labels[nodes],
            labelled=self.labelled[nodes],
            steps=self.steps[nodes],
        )

    def around(self, rows: Indices) -> tuple[Self, Indices]:
        """All that is connected to `rows` and no later than they are, and their places in it."""
        past = self.steps <= self.steps[rows].max()
        edges = self.edges[past[self.edges].all(axis=1)]
        matrix = coo_array((np.ones(len(edges), bool), edges.T), shape=(len(self), len(self)))
        component = connected_components(matrix, directed=False)[1]
        nodes = np.isin(component, component[rows])
        return self.keep(nodes), (nodes.cumsum() - 1)[rows]

    def cones(self, rows: Indices, hops: int, max_nodes: int) -> list[Cone]:
        paying = self.edges[self.edges[:, 1].argsort(kind="stable"), 0].tolist()
        ends = [0, *self.in_degree.cumsum().tolist()]

        def parents_of(nodes: list[int]) -> dict[int, list[int]]:
            return {node: paying[ends[node] : ends[node + 1]] for node in nodes}

        return [
            Cone(self.features[found.nodes], found.edges, found.in_degree)
            for found in walk(rows.tolist(), parents_of, hops, max_nodes)
        ]


def edges_within(edges: Indices, nodes: Bools) -> tuple[Indices, Bools]:
    """The edges among `nodes`, renumbered, and which ones they were."""
    inside = np.asarray(nodes[edges].all(axis=1))
    return (nodes.cumsum() - 1)[edges[inside]], inside
