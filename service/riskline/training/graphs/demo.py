"""A graph bundle trained on generated data, with files to score."""

import csv
from pathlib import Path

import numpy as np

from riskline.bundle import folder
from riskline.domain.errors import InvalidInputError
from riskline.training.graphs.generated import NOTICE, generated_graph
from riskline.training.graphs.graph import Graph
from riskline.training.graphs.pipeline import train_graph
from riskline.training.graphs.splits import split_graph
from riskline.training.pipeline import Trained
from riskline.training.progress import Advance
from riskline.training.recipe import load_recipe

MODEL, NODES, EDGES = "model", "generated-nodes.csv", "generated-edges.csv"
_FEATURES = 12
_CHANGES = {
    "name": "generated-graph",
    "network": {"compression": "none"},
    "graph": {"min_steps": 0},
    "fit": {"epochs": 30, "learning_rate": 0.005},
    "card": {"purpose": "For trying Riskline's graph scoring, and nothing else.", "data": NOTICE},
}


def write_demo(out: Path, advance: Advance) -> Trained:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InvalidInputError(f"{out} is not an empty folder; use a new one")
    out.mkdir(parents=True, exist_ok=True)
    graph = generated_graph(10, 600, _FEATURES, seed=0)
    recipe = load_recipe("graph", _CHANGES)
    trained = train_graph(recipe, graph, split_graph(graph, 0, []), 0, advance=advance)
    folder.save(trained.bundle, out / MODEL)
    write_graph(generated_graph(3, 200, _FEATURES, seed=1), out / NODES, out / EDGES)
    return trained


def write_graph(graph: Graph, nodes: Path, edges: Path) -> None:
    """In the layout that both scoring and training read."""
    labels = np.where(graph.labelled, np.where(graph.labels, "1", "0"), "")
    with nodes.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "time_step", "label", *graph.schema.names])
        for *start, features in zip(graph.ids, graph.steps, labels, graph.features, strict=True):
            writer.writerow([*start, *(f"{value:.4f}" for value in features)])
    with edges.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("paying", "spending"), *graph.ids[graph.edges]])
