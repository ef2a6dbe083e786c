"""Active learning with the temporal-GCN. Every node stays in the graph; only labels are hidden."""

import hashlib
from typing import NamedTuple

import numpy as np

from riskline.domain.arrays import Float32s, Indices
from riskline.studies.active.learners import EPS_MAX, SWEEP_STEPS, Fitted
from riskline.studies.active.strategies import Sampler
from riskline.studies.comparison.baselines import PASSES
from riskline.training.graphs.fitting import fit_graph
from riskline.training.graphs.graph import Graph
from riskline.training.graphs.splits import GraphSplit
from riskline.training.graphs.temporal_gcn import TemporalGcn
from riskline.training.recipe import Recipe


class GraphLearner:
    def __init__(self, recipe: Recipe, graph: Graph, split: GraphSplit) -> None:
        self._graph, self._nodes = graph, np.concatenate([split.train, split.validation])
        self.recipe, self.split_description = recipe, split.description
        self.pool, self.test = graph.table(self._nodes), graph.table(split.test)
        self.around_pool, self.around_test = graph.around(self._nodes), graph.around(split.test)
        whole = hashlib.sha256()
        for array in (graph.features, graph.edges, graph.steps):
            whole.update(np.ascontiguousarray(array).data)
        self.digest = self.pool.digest() + self.test.digest() + whole.hexdigest()[:16]

    def fit(self, rows: Indices) -> Fitted:
        return _FittedGraph(self, fit_graph(self.recipe, self._graph, self._nodes[rows]))


class _FittedGraph(NamedTuple):
    learner: GraphLearner
    network: TemporalGcn

    def test_margins(self) -> Float32s:
        graph, places = self.learner.around_test
        return self.network.margins(graph)[places]

    def samples(self, sampler: Sampler, rows: Indices) -> Float32s:
        (graph, places), network = self.learner.around_pool, self.network
        if sampler is Sampler.MC_AA:
            eps = np.linspace(-EPS_MAX, EPS_MAX, SWEEP_STEPS, dtype=np.float32)
            return network.swept_margins(graph, eps)[places[rows]]
        network.train()
        try:
            return np.stack([network.margins(graph)[places[rows]] for _ in range(PASSES)], axis=1)
        finally:
            network.eval()
