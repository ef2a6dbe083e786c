"""A learner from a user's table, a user's graph or the Elliptic files."""

from pathlib import Path

from riskline.files.decimal_mark import DecimalMark
from riskline.studies.active.learners import Learner, TableLearner
from riskline.training.dataset import read_dataset
from riskline.training.leaks import leak_warnings
from riskline.training.recipe import Recipe
from riskline.training.splits import (
    SplitChoice,
    check_classes,
    check_parts,
    check_test_rows,
    split_rows,
)

# Every seed of a study shares one split, so that its curves can be compared.
_SPLIT_SEED = 0


def read_learner(
    recipe: Recipe,
    data: Path,
    edges: Path | None,
    choice: SplitChoice | None,
    decimal: DecimalMark | None,
    notes: list[str],
) -> Learner:
    if recipe.graph or recipe.data.elliptic or edges:
        return _from_graph(recipe, data, edges, choice, decimal, notes)
    rows = read_dataset(data, recipe.data, notes, decimal)
    check_classes(rows)
    split = split_rows(rows, choice, _SPLIT_SEED, notes, drop_repeats=recipe.data.drop_repeats)
    check_parts(split)
    if recipe.data.features is None:
        notes += leak_warnings(split)
    return TableLearner(recipe, split)


def _from_graph(
    recipe: Recipe,
    data: Path,
    edges: Path | None,
    choice: SplitChoice | None,
    decimal: DecimalMark | None,
    notes: list[str],
) -> Learner:
    # torch-geometric takes seconds to load, and tables do not need it.
    from riskline.studies.active.graph_learner import GraphLearner
    from riskline.training.graphs.node_sources import read_for_recipe
    from riskline.training.graphs.splits import papers_split, split_graph

    graph = read_for_recipe(recipe, data, edges, notes, decimal)
    split = papers_split(graph) if edges is None and choice is None else None
    split = split or split_graph(graph, _SPLIT_SEED, notes, choice)
    tables = split.tables(graph)
    check_parts(tables)
    check_test_rows(tables)
    return GraphLearner(recipe, graph, split) if recipe.graph else TableLearner(recipe, tables)
