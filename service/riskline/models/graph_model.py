"""A graph bundle made ready to score, as a whole graph or one transaction at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from riskline.bundle.folder import Bundle
from riskline.domain import limits
from riskline.domain.arrays import Float32s, Indices
from riskline.domain.decisions import Thresholds
from riskline.domain.errors import InvalidInputError, quoted
from riskline.engines.adjacency import distinct
from riskline.engines.base import CPU_TILE_ROWS, Device, Runtime
from riskline.engines.choice import open_graph_engines
from riskline.engines.graph_engine import ROWS_AT_ONCE, GraphEngine, Swept, eps_values
from riskline.graphs.cones import Cone
from riskline.models.model import Model, Rows, Scores


class GraphModel(Model):
    """Edges are (paying, spending) row numbers. A repeated edge counts once, a self-loop is
    ignored, and a cycle is followed like any other path.
    """

    hops: int

    def __init__(
        self,
        bundle: Bundle,
        runtime: Runtime = Runtime.ONNX,
        device: Device = Device.AUTO,
        *,
        threads: int | None = None,
        thresholds: Thresholds | None = None,
        online_thresholds: Thresholds | None = None,
    ) -> None:
        manifest, online = bundle.manifest, bundle.reference.online
        if manifest.graph is None or online is None:
            raise InvalidInputError(
                f"model {quoted(manifest.name)} scores tables and takes no edges; use a graph model"
            )
        self._sweep, reasons = open_graph_engines(bundle.files, runtime, device, threads)
        super().__init__(bundle, runtime, reasons, thresholds)
        self.hops = manifest.graph.hops
        self.online_thresholds = online_thresholds or manifest.graph.online_thresholds
        self._online = self._scale_of(self.online_thresholds, online.mutual_information_quantiles)
        self._eps = eps_values(manifest.sweep.eps_max, manifest.sweep.steps)

    def sweep(self, rows: Rows) -> Scores:
        """With cones, each target is scored whatever the others hold. With edges, all together."""
        features, edges, cones = rows
        if cones is not None:
            return self._scores(self._online, features, *sweep_cones(self._sweep, cones, self._eps))
        assert edges is not None
        limits.check_graph(len(features), len(edges))
        edges = distinct(_checked(edges, len(features)), len(features))
        return self._scores(self._scale, features, *self._sweep.run(features, edges, self._eps))

    def warm_up(self) -> None:
        for nodes in (CPU_TILE_ROWS, 1):
            chain = np.column_stack([np.arange(nodes - 1), np.arange(1, nodes)])
            features = np.zeros((nodes, len(self.schema.names)), np.float32)
            self.sweep(Rows(features, chain)).explain(np.arange(nodes))


def sweep_cones(engine: GraphEngine, cones: Sequence[Cone], eps: Float32s) -> Swept:
    """Lays cones side by side as one graph, in which none can reach another."""
    parts = []
    for batch in _batches(cones, ROWS_AT_ONCE[engine.device]):
        sizes = np.array([len(cone.features) for cone in batch])
        counts = [len(cone.edges) for cone in batch]
        starts = sizes.cumsum() - sizes
        edges = np.concatenate([cone.edges.reshape(-1, 2) for cone in batch])
        edges = _checked(edges, sizes.repeat(counts)) + starts.repeat(counts)[:, None]
        features = np.concatenate([cone.features for cone in batch])
        in_degree = np.concatenate([cone.in_degree for cone in batch]).astype(np.intp)
        parts.append(engine.run(features, distinct(edges, len(features)), eps, in_degree, starts))
    return Swept(*map(np.concatenate, zip(*parts, strict=True)))


def _batches(cones: Sequence[Cone], rows_at_once: int) -> Iterator[Sequence[Cone]]:
    start = rows = 0
    for index, cone in enumerate(cones):
        size = len(cone.features) + len(cone.edges)
        if rows and rows + size > rows_at_once:
            yield cones[start:index]
            start, rows = index, 0
        rows += size
    yield cones[start:]


def _checked(edges: Indices, nodes: int | Indices) -> Indices:
    """ONNX Runtime would read a negative row number as counting from the end."""
    if not edges.size:
        return np.empty((0, 2), np.intp)
    if edges.shape[1:] != (2,) or edges.dtype.kind not in "iu":
        raise InvalidInputError("edges must be pairs of row numbers: paying, then spending")
    outside = (edges < 0) | (nodes <= edges.T).T
    if outside.any():
        edge, end = np.argwhere(outside)[0]
        raise InvalidInputError(f"edges[{edge}] names row {edges[edge, end]}, which is not a node")
    return edges.astype(np.intp, copy=False)
