"""Training from a user's graph or the Elliptic files, and finding their test nodes again."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from riskline.bundle.folder import Bundle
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
from riskline.training.sources import HeldOut
from riskline.training.splits import SplitChoice, check_parts, check_test_rows, imbalance_warnings

_OTHER_NODES = (
    "The model was trained on another graph, or on another split of this one. If it has seen any "
    "of these labels, its figures are too good."
)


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


def held_out_nodes(
    bundle: Bundle,
    data: Path,
    edges: Path | None,
    choice: SplitChoice | None,
    overrides: dict[str, str | None],
    decimal: DecimalMark | None,
) -> HeldOut:
    training: dict[str, Any] = bundle.manifest.training
    names, recipe = bundle.manifest.inputs.names, Recipe.model_validate(training["recipe"])
    columns = {k: v for k, v in overrides.items() if v} | {"features": list(names)}
    recipe = recipe.model_copy(update={"data": recipe.data.model_copy(update=columns)})
    graph = read_for_recipe(recipe, data, edges, [], decimal)
    if not set(names) <= set(graph.schema.names):
        raise InvalidInputError("this model was trained on a node table; give one, with --edges")

    rows, tables, description, known = np.flatnonzero(graph.labelled), None, "labelled nodes", False
    if choice is not None or len(rows) == sum(training["rows"].values()):
        split = papers_split(graph) if edges is None and choice is None else None
        split = split or split_graph(graph, training["seed"], [], choice)
        parts = split.tables(graph).keep_features(names)
        known = parts.train.digest() == training.get("train_digest")
        if known or choice is not None:
            check_test_rows(parts)
            rows, tables, description = split.test, parts, f"test nodes ({split.description})"
    if not len(rows):
        raise InvalidInputError(f"no node in {data} has a label; evaluation needs some")

    test, steps = graph.table(rows).keep_features(names), graph.steps[rows]
    if np.ptp(steps):
        test = replace(test, times=steps.astype(float), time_texts=steps.astype(str).astype(object))
    warnings = [] if known else [_OTHER_NODES]
    if recipe.graph is None:
        return HeldOut(test, tables, description, warnings)
    return HeldOut(test, tables, f"{description} in whole-graph mode", warnings, graph.around(rows))
