"""Runs a graph's sweep, within a cap on memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskline.domain.arrays import Float32s, Indices
from riskline.engines.adjacency import Adjacency, adjacency, weighted
from riskline.engines.base import Device, Session, check_alive

INPUTS = (
    "features",
    "targets",
    "eps",
    *(f"{side}_{field}" for side in ("parents", "children") for field in Adjacency._fields),
)
# Nodes and edges, times the eps that are swept together: a CPU's cache, or a part of a GPU.
ROWS_AT_ONCE = {Device.CPU: 4_096, Device.CUDA: 1_000_000}


class Swept(NamedTuple):
    margins: Float32s
    # What each node's hidden layers took from its ancestors.
    context: Float32s


class GraphEngine:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.device = session.device

    def run(
        self,
        features: Float32s,
        edges: Indices,
        eps: Float32s,
        in_degree: Indices | None = None,
        targets: Sequence[int] | Indices | None = None,
    ) -> Swept:
        """Sweeps along the gradient of the targets' loss, and returns a row for each target.

        Edges must be distinct and in range. By default every node is a target, and has no
        parents but those in `edges`.
        """
        try:
            return self._sweep(features, edges, eps, in_degree, targets)
        except Exception:
            check_alive(lambda: self.warm_up(features.shape[1]))
            raise

    def warm_up(self, width: int) -> None:
        chain = np.array([[0, 1], [1, 2]])
        self._sweep(np.zeros((3, width), np.float32), chain, eps_values(1, 3), None, None)

    def _sweep(
        self,
        features: Float32s,
        edges: Indices,
        eps: Float32s,
        in_degree: Indices | None,
        targets: Sequence[int] | Indices | None,
    ) -> Swept:
        nodes = len(features)
        if in_degree is None:
            in_degree = np.bincount(edges[:, 1], minlength=nodes)
        edges, weights = weighted(edges, in_degree)
        paying, spending = edges.T
        rows = slice(None) if targets is None else targets
        counted = np.zeros((nodes, 1), np.float32)
        counted[rows] = 1
        room = max(1, min(len(eps), ROWS_AT_ONCE[self.device] // (nodes + len(edges))))
        copies = next(count for count in range(room, 0, -1) if len(eps) % count == 0)
        arrays = (
            features,
            counted,
            eps.reshape(-1, copies, 1),
            *adjacency(paying, spending, weights, nodes),
            *adjacency(spending, paying, weights, nodes),
        )
        margins, context = self._session.call(dict(zip(INPUTS, arrays, strict=True)))
        return Swept(margins.reshape(nodes, -1)[rows], context[rows])


def eps_values(eps_max: float, steps: int) -> Float32s:
    half = steps // 2
    return (np.arange(-half, half + 1) * eps_max / half).astype(np.float32)
