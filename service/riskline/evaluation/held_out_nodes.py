"""Finds the test nodes again for a model that was trained on a graph's files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from riskline.bundle.folder import Bundle
from riskline.domain.errors import InvalidInputError
from riskline.files.decimal_mark import DecimalMark
from riskline.training.graphs.from_files import read_for_recipe
from riskline.training.graphs.splits import papers_split, split_graph
from riskline.training.recipe import Recipe
from riskline.training.sources import HeldOut
from riskline.training.splits import SplitChoice, check_test_rows

_OTHER_NODES = (
    "The model was trained on another graph, or on another split of this one. If it has seen any "
    "of these labels, its figures are too good."
)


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
