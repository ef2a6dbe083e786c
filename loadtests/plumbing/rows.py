"""The rows that load is made of."""

from pathlib import Path

import numpy as np

from loadtests.plumbing import networks
from riskline import terminal
from riskline.bundle import folder
from riskline.bundle.folder import Bundle
from riskline.bundle.schema import Feature, Schema
from riskline.client import Model as Served
from riskline.domain.arrays import Float32s, Indices
from riskline.domain.decisions import Route
from riskline.domain.errors import InvalidInputError
from riskline.engines.base import Device
from riskline.files.decimal_mark import DecimalMark
from riskline.files.graphs import read_graph
from riskline.files.table import Table
from riskline.models.table_model import TableModel
from riskline.scoring.local import score_rows

GENERATED_ROWS = 4096
MOST_FILE_ROWS = 50_000


def usual_mix(bundle: Bundle) -> Float32s:
    """Generated rows in a usual mix of routes, since a case costs more than a cleared row."""
    rows = networks.generated_rows(bundle.reference.feature_quantiles, GENERATED_ROWS)
    routes = np.array(
        [score.route for score in score_rows(TableModel(bundle, device=Device.CPU), rows)]
    )
    shares = {Route.REVIEW: networks.REVIEW_SHARE, Route.FLAG: networks.FLAG_SHARE}
    shares[Route.CLEAR] = 1 - sum(shares.values())
    chosen = []
    for route, share in shares.items():
        if not (candidates := np.flatnonzero(routes == route)).size:
            raise InvalidInputError(f"no generated row takes route {route}; give a file of rows")
        chosen.append(np.resize(candidates, round(share * GENERATED_ROWS)))
    order = np.random.default_rng(0).permutation(np.concatenate(chosen))
    return rows.take(order, axis=0)


def generated(model: Served, count: int = GENERATED_ROWS) -> Float32s:
    """Like the training rows where this checkout has the bundle; otherwise standard normal."""
    for path in (networks.SHIPPED, networks.PAPER):
        if (bundle := folder.load(path)).version == model.version:
            return np.resize(usual_mix(bundle), (count, len(model.features)))
    terminal.note("Generated rows may take other routes than yours do; --file gives a true mix.")
    return np.random.default_rng(0).standard_normal((count, len(model.features)), np.float32)


def generated_graph(model: Served, nodes: int) -> tuple[Float32s, Indices]:
    """Every node but the first spends from one of the few before it."""
    spending = np.arange(1, nodes)
    paying = spending - np.random.default_rng(0).integers(1, np.minimum(spending, 40) + 1)
    return generated(model, nodes), np.column_stack([paying, spending])


def from_file(path: Path, model: Served, decimal: DecimalMark | None) -> Float32s:
    schema = _schema(model)
    table = Table(path, [*schema.names, *schema.unused_columns], decimal)
    chunks: list[Float32s] = []
    for chunk in table.rows(schema.features):
        chunks.append(chunk.features)
        if sum(map(len, chunks)) >= MOST_FILE_ROWS:
            break
    return np.concatenate(chunks)[:MOST_FILE_ROWS]


def graph_from_files(
    nodes: Path, edges: Path, model: Served, decimal: DecimalMark | None
) -> tuple[Float32s, Indices]:
    graph = read_graph(nodes, edges, _schema(model), decimal=decimal)
    return graph.features, graph.edges


def _schema(model: Served) -> Schema:
    return Schema(
        features=tuple(
            Feature(name=item.name, fill=item.fill if item.HasField("fill") else None)
            for item in model.features
        ),
        id_column=model.id_column,
        unused_columns=tuple(model.unused_columns),
    )
