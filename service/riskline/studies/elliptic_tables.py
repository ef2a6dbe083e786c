"""Both papers' Bitcoin experiments."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier

from riskline.bundle.schema import Schema
from riskline.domain.arrays import Bools, Indices
from riskline.files import elliptic
from riskline.studies.comparison.methods import compare
from riskline.training import measures, pipeline, splits, tuning
from riskline.training.graphs.fitting import fit_graph
from riskline.training.graphs.graph import Graph
from riskline.training.graphs.splits import GraphSplit, papers_split
from riskline.training.progress import Advance, within
from riskline.training.recipe import Recipe

TEMPORAL_GCN = "Temporal-GCN"
MLP = "MLP, all features"
FOREST = "Random forest, local features"
FOREST_ALL = "Random forest, all features"

# The temporal-GCN paper's Tables 4 and 5: layers, K, and the accuracy that it reports.
ABLATIONS = (
    (("linear", "tag", "tag"), 3, 0.9766),
    (("lstm", "linear", "tag"), 3, 0.9776),
    (("lstm", "tag", "linear"), 3, 0.9757),
    (("lstm", "linear", "linear"), 3, 0.9744),
    (("linear", "linear", "linear"), 3, 0.9751),
    (("lstm", "tag"), 3, 0.9763),
    (("tag", "tag"), 3, 0.9665),
    (("lstm", "tag", "tag"), 2, 0.9771),
    (("lstm", "tag", "tag"), 1, 0.9775),
)
PAPERS_ACCURACY, PAPERS_F1 = 0.9777, 0.806
# The MC-AA paper gives only a bound for the other three methods.
PAPERS_ERROR_AUROC = {"mc_aa": "0.80"} | dict.fromkeys(("mc_dropout", "duq", "due"), "<= 0.75")
_BITCOIN_DUQ_PENALTY = 0.1


class Predictions(NamedTuple):
    labels: Bools
    predicted: Bools
    steps: Indices

    def accuracy(self) -> float:
        return float(np.mean(self.labels == self.predicted))

    def f1(self, step: int | None = None) -> float | None:
        rows = slice(None) if step is None else self.steps == step
        labels, predicted = self.labels[rows], self.predicted[rows]
        total = labels.sum() + predicted.sum()
        return float(2 * (labels & predicted).sum() / total) if total else None


def study_split(graph: Graph, seed: int) -> GraphSplit:
    """The papers' split, or else 70/30. Validation rows are a part of what classifiers learn."""
    split = papers_split(graph)
    if split is None:
        rows = np.flatnonzero(graph.labelled)
        splits.check_classes(graph.table(rows))
        parts, description = splits.divide(graph.table(rows), (0.6, 0.7), seed)
        split = GraphSplit(rows[parts[0]], rows[parts[1]], rows[parts[2]], f"{description}, 70/30")
    splits.check_parts(split.tables(graph))
    return split


def ablation_name(layers: tuple[str, ...], hops: int) -> str:
    return ", ".join(layers) + (f", K = {hops}" if "tag" in layers else "")


def with_layers(recipe: Recipe, layers: tuple[str, ...], hops: int) -> Recipe:
    assert recipe.graph is not None
    changed = recipe.graph.model_copy(update={"layers": list(layers), "hops": hops})
    return recipe.model_copy(update={"graph": changed})


def classify(
    graph: Graph, networks: dict[str, Recipe], split: GraphSplit, seed: int, advance: Advance
) -> Iterator[tuple[str, Predictions]]:
    """Each network, then the forests, at a threshold of 0.5. `graph` has all 165 features."""
    rows = np.concatenate([split.train, split.validation])
    train, test, local = graph.table(rows), graph.table(split.test), local_features(graph)

    def judged(predicted: Bools) -> Predictions:
        return Predictions(test.labels, predicted, graph.steps[split.test])

    for name, recipe in networks.items():
        with pipeline.repeatable(seed, train):
            if recipe.graph:
                fitted = fit_graph(recipe, local, rows, within(advance, name))
                margins = fitted.margins(local)[split.test]
            else:
                mlp = pipeline.fit(recipe, train, within(advance, name))
                margins = tuning.in_batches(torch.nn.Sequential(mlp.scaler, mlp), test.features)
                margins = margins[:, 1] - margins[:, 0]
        yield name, judged(margins >= 0)
    for name, features in ((FOREST, local.features), (FOREST_ALL, graph.features)):
        advance(name, 0)
        forest = RandomForestClassifier(100, random_state=seed, n_jobs=torch.get_num_threads())
        yield name, judged(forest.fit(features[rows], train.labels).predict(features[split.test]))


def local_features(graph: Graph) -> Graph:
    count = len(elliptic.LOCAL)
    schema = Schema(features=graph.schema.features[:count])
    return replace(graph, schema=schema, features=np.ascontiguousarray(graph.features[:, :count]))


def error_aurocs(
    graph: Graph, mlp: Recipe, split: GraphSplit, seed: int, advance: Advance
) -> dict[str, float | None]:
    """How well each of the MC-AA paper's methods ranks its own errors."""
    judged = compare(mlp, split.tables(graph), seed, advance, duq_penalty=_BITCOIN_DUQ_PENALTY)
    return {name: measures.auroc(one.wrong, one.uncertainty) for name, one in judged.items()}
