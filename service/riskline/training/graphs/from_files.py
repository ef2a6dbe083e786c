"""Training from the Elliptic files, or from a user's nodes and edges."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from riskline.domain.errors import InvalidInputError
from riskline.files.decimal_mark import DecimalMark
from riskline.training import pipeline
from riskline.training.graphs.graph import Graph
from riskline.training.graphs.pipeline import train_graph
from riskline.training.graphs.reading import ELLIPTIC_CREDIT, read_elliptic, read_labelled_graph
from riskline.training.graphs.splits import papers_split, split_graph
from riskline.training.leaks import leak_warnings
from riskline.training.progress import Advance
from riskline.training.recipe import Recipe
from riskline.training.splits import SplitChoice, check_parts, imbalance_warnings


def train_from_graph_files(
    recipe: Recipe,
    data: Path,
    edges: Path | None,
    choice: SplitChoice | None,
    seed: int,
    decimal: DecimalMark | None,
    tell: Callable[[str], None],
    advance: Advance,
) -> pipeline.Trained:
    """A recipe without a graph section learns from the labelled nodes alone, as a table."""
    advance("Reading", 0)
    notes: list[str] = []
    graph = read_for_recipe(recipe, data, edges, notes, decimal)
    split = papers_split(graph) if edges is None and choice is None else None
    split = split or split_graph(graph, seed, notes, choice)
    tables = split.tables(graph)
    check_parts(tables)
    notes += imbalance_warnings(tables)
    if edges is not None and recipe.data.features is None:
        notes += leak_warnings(tables)
    if recipe.graph and not np.any(graph.in_degree[graph.edges[:, 0]]):
        notes.append("No edge leaves a node that has a parent, so the edges affect no score.")
    for note in notes:
        tell(note)
    if recipe.graph is None:
        return pipeline.train(recipe, tables, seed, notes=notes, advance=advance)
    return train_graph(recipe, graph, split, seed, notes=notes, advance=advance)


def read_for_recipe(
    recipe: Recipe, data: Path, edges: Path | None, notes: list[str], decimal: DecimalMark | None
) -> Graph:
    if edges is not None:
        if recipe.graph is None:
            raise InvalidInputError("this recipe trains a table model, which takes no --edges")
        return read_labelled_graph(data, edges, recipe.data, notes, decimal)
    if recipe.data.elliptic is None:
        raise InvalidInputError("this recipe trains a graph model; give its edges with --edges")
    notes.append(ELLIPTIC_CREDIT)
    return read_elliptic(data, aggregated=recipe.data.elliptic == "all")
