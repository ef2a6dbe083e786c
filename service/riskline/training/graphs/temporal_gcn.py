"""The temporal-GCN as it is trained: torch's LSTM and torch-geometric's TAGConv."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from riskline.domain.arrays import Float32s, Indices
from riskline.engines.adjacency import weighted
from riskline.engines.base import Device
from riskline.engines.graph_engine import GraphEngine
from riskline.engines.torch_engine import TorchSession
from riskline.networks.graph_network import Convolution, GraphNetwork
from riskline.networks.graph_sweep import GraphSweep
from riskline.networks.network import Scaler
from riskline.training.graphs.graph import Graph
from riskline.training.recipe import GraphRecipe

# torch-geometric calls torch.jit.script as it loads, which torch deprecates.
with warnings.catch_warnings(action="ignore"):
    from torch_geometric.nn import TAGConv


class TemporalGcn(nn.Module):
    """After `.train()`, dropout is on, so `margins` gives MC-dropout samples."""

    def __init__(self, scaler: Scaler, recipe: GraphRecipe, width: int) -> None:
        super().__init__()
        self.scaler, self.recipe, self.width = scaler, recipe, width
        self.reach = recipe.hops * recipe.layers.count("tag")
        widths = [len(scaler.mean), *[width] * (len(recipe.layers) - 1), 2]
        self.layers = nn.ModuleList(
            nn.LSTM(inputs, outputs)
            if kind == "lstm"
            # With K = 0 it is a linear layer. Edges come weighted, so that a part of a graph
            # can keep the in-degrees of the whole.
            else TAGConv(inputs, outputs, K=recipe.hops * (kind == "tag"), normalize=False)
            for kind, inputs, outputs in zip(recipe.layers, widths, widths[1:], strict=False)
        )
        self.dropout = nn.Dropout(recipe.dropout)

    def forward(self, inputs: Tensor, edge_index: Tensor, weights: Tensor | None = None) -> Tensor:
        """Standardised inputs to the licit and illicit logits."""
        values = inputs
        for index, layer in enumerate(self.layers):
            if index:
                values = self.dropout(values.relu())
            if isinstance(layer, nn.LSTM):
                # Each node is a sequence of one, so the order of rows does not matter.
                values = layer(values[None])[0][0]
            else:
                values = layer(values, edge_index, weights)
        return values

    def margins(self, graph: Graph) -> Float32s:
        """Every node's log-odds."""
        edges, weights = weighted(graph.edges, graph.in_degree)
        with torch.no_grad():
            inputs = self.scaler(torch.from_numpy(graph.features))
            logits = self.forward(inputs, edge_index(edges), torch.from_numpy(weights))
        return (logits[:, 1] - logits[:, 0]).numpy()

    def swept_margins(self, graph: Graph, eps: Float32s) -> Float32s:
        """Whole-graph MC-AA, without dropout: log-odds of shape (nodes, eps)."""
        session = TorchSession(GraphSweep(self.frozen()), Device.CPU, torch.get_num_threads())
        return GraphEngine(session).run(graph.features, graph.edges, eps.astype(np.float32)).margins

    def frozen(self) -> GraphNetwork:
        """The same function, in the form that is exported and served."""
        recipe, scaler = self.recipe, self.scaler
        network = GraphNetwork(
            len(scaler.mean), recipe.layers, self.width, recipe.hops, scaler.compressed
        )
        network.scaler.load_state_dict(scaler.state_dict())
        *hidden, last = (part for layer in self.layers for part in _convolutions(layer))
        for layer, (weights, bias) in zip([*network.gates, *network.middle], hidden, strict=True):
            _load(layer, weights, bias)
        _load(network.output, [weight.diff(dim=0) for weight in last[0]], last[1].diff())
        return network.eval()


def edge_index(edges: Indices) -> Tensor:
    return torch.from_numpy(edges).T.contiguous()


def _convolutions(layer: Any) -> list[tuple[list[Tensor], Tensor]]:
    if not isinstance(layer, nn.LSTM):
        return [([linear.weight for linear in layer.lins], layer.bias)]
    state = layer.state_dict()
    weights = state["weight_ih_l0"].chunk(4)
    biases = (state["bias_ih_l0"] + state["bias_hh_l0"]).chunk(4)
    # torch's order is input, forget, cell, output.
    return [([weights[gate]], biases[gate]) for gate in (0, 2, 3)]


def _load(layer: Convolution, weights: list[Tensor], bias: Tensor) -> None:
    layer.load_state_dict({"bias": bias} | {f"weights.{k}": w.T for k, w in enumerate(weights)})
