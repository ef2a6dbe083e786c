"""Labelled graphs from files: the Elliptic data set, or a user's nodes and edges."""

from pathlib import Path

import numpy as np

from riskline.bundle.schema import Feature, Schema
from riskline.domain.arrays import Bools, Float64s, Indices
from riskline.domain.errors import InvalidInputError, quoted
from riskline.engines.adjacency import distinct
from riskline.files import elliptic, numbers
from riskline.files.decimal_mark import DecimalMark
from riskline.files.graphs import Nodes, first_headers, node_ids, open_edges, read_edges, read_nodes
from riskline.files.table import Table
from riskline.training import dataset
from riskline.training.graphs.graph import Graph
from riskline.training.recipe import DataRecipe

ELLIPTIC_CREDIT = (
    "The data is laid out as the Elliptic data set (Weber et al., 2019), which Elliptic collected "
    "and labelled. That data set is reported to be licensed CC BY-NC-ND 4.0; check its terms "
    "before you use or share a model trained on it."
)
_UNLABELLED = ("", "unknown")
_ILLICIT_CLASS, _CLASSES = "1", ("1", "2", "unknown")
_MOST_STEPS = 100


def read_elliptic(path: Path, *, aggregated: bool = False) -> Graph:
    """`path` is a zip of the three files, or a folder that holds them, each zipped or not."""
    features_table, classes = (
        elliptic.open_table(_locate(path, name), name, decimal=DecimalMark.POINT)
        for name in (elliptic.FEATURES_FILE, elliptic.CLASSES_FILE)
    )
    links = open_edges(_locate(path, elliptic.EDGES_FILE))
    if not features_table.has(elliptic.LOCAL[0]):
        raise InvalidInputError(
            f"{features_table.path} is not as published: it should have no header, and 167 "
            "numbers on each line"
        )
    schema = Schema(
        features=tuple(
            Feature(name=name) for name in elliptic.LOCAL + elliptic.AGGREGATED * aggregated
        ),
        id_column=elliptic.ID,
        unused_columns=(elliptic.TIME_STEP, *(() if aggregated else elliptic.AGGREGATED)),
    )
    columns = [*schema.features, Feature(name=elliptic.TIME_STEP)]
    nodes = read_nodes(features_table, columns, elliptic.ID, limited=False)
    steps = nodes.features[:, -1].astype(np.intp)
    nodes = nodes._replace(features=np.ascontiguousarray(nodes.features[:, :-1]))
    return _graph(schema, nodes, links, *_classes(classes, nodes.rows), steps)


def read_labelled_graph(
    nodes_path: Path,
    edges_path: Path,
    recipe: DataRecipe,
    notes: list[str],
    decimal: DecimalMark | None = None,
) -> Graph:
    """A node whose label is blank or "unknown" stays in the graph, unlabelled."""
    table, links = Table(nodes_path, recipe.features, decimal), open_edges(edges_path)
    if not table.has(recipe.label_column):
        raise InvalidInputError(
            f"{nodes_path} has no column {quoted(recipe.label_column)} in its first row, which "
            f"starts with {first_headers(table)}; name the labels with --label-column"
        )
    roles = {"id": node_ids(table, recipe.id_column), "label": recipe.label_column}
    if recipe.time_column or table.has(elliptic.TIME_STEP):
        roles["time"] = recipe.time_column or elliptic.TIME_STEP
    times = [roles["time"]] if "time" in roles else []
    schema = dataset._schema(table, recipe, roles, notes)
    nodes = read_nodes(table, schema.features, roles["id"], times, limited=False)

    # Read apart, since the checked text columns may not be blank.
    columns = (numbers.to_text(c.columns[0]).fill_null("") for c in table.chunks([roles["label"]]))
    cells = np.array([cell for column in columns for cell in column.to_pylist()], object)
    labelled = np.array([cell.casefold() not in _UNLABELLED for cell in cells])
    if not labelled.any():
        raise InvalidInputError(f"no node in {nodes_path} has a label; training needs some")
    labels = np.zeros(len(cells), bool)
    positions = np.array(nodes.positions)[labelled].tolist()
    labels[labelled] = dataset.parsed_labels(cells[labelled], recipe.illicit, table, positions)

    steps = np.ones(len(cells), np.intp)
    if times:
        steps = _steps(dataset._times(np.array(nodes.texts[0], object), table, nodes.positions))
        notes.append(f"Column {quoted(times[0])} gives time steps 1 to {steps.max()}.")
    return _graph(schema, nodes, links, labels, labelled, steps)


def _graph(
    schema: Schema, nodes: Nodes, links: Table, labels: Bools, labelled: Bools, steps: Indices
) -> Graph:
    edges = distinct(read_edges(links, nodes.rows, limited=False), len(labels))
    ids = np.array(list(nodes.rows), object)
    return Graph(schema, ids, nodes.features, edges, labels, labelled, steps)


def _locate(path: Path, name: str) -> Path:
    if path.suffix.lower() == ".zip" and path.is_file():
        return path
    if not path.is_dir():
        problem = "is not a folder or a zip" if path.exists() else "does not exist"
        raise InvalidInputError(
            f"{path} {problem}; give the folder of the three Elliptic files, or for your own "
            "graph use the recipe graph with --edges"
        )
    # torch-geometric keeps them in raw/, and Kaggle's download in a folder of its own.
    for folder in (path, path / "raw", path / "elliptic_bitcoin_dataset"):
        for file in (folder / name, folder / f"{name}.zip"):
            if file.is_file():
                return file
    raise InvalidInputError(f"{path} has no {name} or {name}.zip; it needs all three files")


def _classes(table: Table, rows: dict[str, int]) -> tuple[Bools, Bools]:
    classes = np.full(len(rows), "", object)
    for chunk in table.rows((), [elliptic.ID, "class"]):
        for position, node, name in zip(chunk.positions, *chunk.texts, strict=True):
            if node not in rows:
                raise table.error(position, "this id is not in the features file", node)
            if name not in _CLASSES:
                raise table.error(position, f"class {quoted(name)} is not 1, 2 or unknown", node)
            if classes[rows[node]]:
                raise table.error(position, "this id is listed twice", node)
            classes[rows[node]] = name
    if missing := [node for node, name in zip(rows, classes, strict=True) if not name]:
        raise InvalidInputError(
            f"{table.path} has no class for {len(missing):,} nodes, such as {quoted(missing[0])}; "
            "it may be cut short"
        )
    return np.equal(classes, _ILLICIT_CLASS), np.not_equal(classes, "unknown")


def _steps(times: Float64s) -> Indices:
    """Numbers the times from 1. Timestamps are grouped into steps of about equal size."""
    if len(np.unique(times)) > _MOST_STEPS:
        earlier = np.sort(times).searchsorted(times)
        times = (earlier * (_MOST_STEPS // 2) // len(times)).astype(np.float64)
    return np.unique(times, return_inverse=True)[1] + 1
