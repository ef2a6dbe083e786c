"""Edges as the weighted sparse matrices that a graph's sweep takes."""

from typing import NamedTuple

import numpy as np

from riskline.domain.arrays import Float32s, Indices


class Adjacency(NamedTuple):
    """The arrays of `networks.graph_network.Links`."""

    first_from: Indices
    first_weights: Float32s
    group_from: Indices
    group_weights: Float32s
    group_to: Indices


def distinct(edges: Indices, nodes: int) -> Indices:
    """Each edge once and no self-loop, in an order that does not depend on the one given."""
    paying, spending = edges.T
    keys = (spending * nodes + paying)[paying != spending]
    keys.sort()
    keys = np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
    return np.array([keys % nodes, keys // nodes]).T


def weighted(edges: Indices, in_degree: Indices) -> tuple[Indices, Float32s]:
    """TAGConv's weights. An edge from a node without parents weighs nothing, and is left out."""
    degrees = in_degree[edges[:, 0]] * in_degree[edges[:, 1]]
    live = degrees > 0
    return edges[live], (degrees[live] ** -0.5).astype(np.float32)


def adjacency(sources: Indices, sinks: Indices, weights: Float32s, nodes: int) -> Adjacency:
    """The matrix that adds each source's row, times its weight, to its sink's."""
    order = sinks.argsort(kind="stable")
    sources, sinks, weights = sources[order], sinks[order], weights[order]
    rank = np.arange(len(sinks)) - sinks.searchsorted(sinks)
    size = _group_size(rank)
    # A sink's first entry takes the sink's own place. Groups follow the places of all nodes.
    column = (rank - 1) % size
    opens = (column == 0) & (rank > 0)
    places = np.where(rank, nodes + (opens.cumsum() - 1) * size + column, sinks)
    group_to = sinks[opens, None]
    count = nodes + len(group_to) * size
    rows, scales = np.zeros(count, np.intp), np.zeros(count, np.float32)
    rows[places], scales[places] = sources, weights
    return Adjacency(
        rows[:nodes],
        scales[:nodes, None],
        rows[nodes:].reshape(-1, size),
        scales[nodes:].reshape(-1, 1, size),
        group_to,
    )


def _group_size(rank: Indices) -> int:
    """What a row that needs groups holds on average, so that padding at most doubles them."""
    return max(1, int(np.count_nonzero(rank)) // max(1, int(np.count_nonzero(rank == 1))))
