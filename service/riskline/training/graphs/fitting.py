"""Fits the temporal-GCN to some of a graph's labels."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from riskline.domain.arrays import Float32s, Indices
from riskline.domain.errors import InvalidInputError
from riskline.engines.adjacency import weighted
from riskline.training import preparation
from riskline.training.graphs.graph import Graph, edges_within
from riskline.training.graphs.temporal_gcn import TemporalGcn, edge_index
from riskline.training.progress import Advance, silent
from riskline.training.recipe import Recipe, Supervised
from riskline.training.supervised import annealing


class _Batch(NamedTuple):
    inputs: Tensor
    edge_index: Tensor
    weights: Tensor
    targets: Tensor
    labels: Tensor


def fit_graph(
    recipe: Recipe, graph: Graph, rows: Indices, advance: Advance = silent
) -> TemporalGcn:
    """Learns from the labels of `rows` alone; other nodes lend only their features.

    Randomness comes from torch's generator. The network is returned with dropout off.
    """
    fit = recipe.fit
    assert recipe.graph is not None
    assert isinstance(fit, Supervised)
    scaler = preparation.new_network(recipe.network, seen_features(graph, rows)).scaler
    network = TemporalGcn(scaler, recipe.graph, recipe.network.hidden[0])
    batches = list(_batches(network, graph, rows, fit.batch_size))
    epochs = max(fit.epochs, math.ceil(recipe.graph.min_steps / len(batches)))
    optimiser = torch.optim.Adam(network.parameters(), fit.learning_rate, fused=True)
    schedule = annealing(optimiser, epochs * len(batches)) if fit.anneal else None
    class_weights = torch.tensor(fit.class_weights)
    for epoch in range(epochs):
        advance("Training", epoch / epochs)
        for batch in batches:
            optimiser.zero_grad()
            logits = network(batch.inputs, batch.edge_index, batch.weights)[batch.targets]
            torch.autograd.backward(
                nn.functional.cross_entropy(logits, batch.labels, class_weights)
            )
            optimiser.step()
            if schedule:
                schedule.step()
    if not all(values.isfinite().all() for values in network.state_dict().values()):
        raise InvalidInputError("training diverged; lower fit.learning_rate")
    return network.eval()


def seen_features(graph: Graph, rows: Indices) -> Float32s:
    """Those of every node, labelled or not, up to the last time step of `rows`."""
    return graph.features[np.flatnonzero(graph.steps <= graph.steps[rows].max())]


def _batches(network: TemporalGcn, graph: Graph, rows: Indices, size: int) -> Iterator[_Batch]:
    """A time step's labelled nodes, with only the ancestors that can affect them."""
    edges, weights = weighted(graph.edges, graph.in_degree)
    rows = np.sort(rows)
    for step in np.unique(graph.steps[rows]):
        of_step = rows[graph.steps[rows] == step]
        # Shuffled, since files are often sorted by label.
        of_step = of_step[torch.randperm(len(of_step)).numpy()]
        for targets in np.array_split(of_step, math.ceil(len(of_step) / size)):
            nodes = np.zeros(len(graph), bool)
            nodes[targets] = True
            for _ in range(network.reach):
                nodes[edges[nodes[edges[:, 1]], 0]] = True
            inner, inside = edges_within(edges, nodes)
            yield _Batch(
                network.scaler(torch.from_numpy(graph.features[nodes])),
                edge_index(inner),
                torch.from_numpy(weights[inside]),
                torch.from_numpy((nodes.cumsum() - 1)[targets]),
                torch.from_numpy(graph.labels[targets]).long(),
            )
