"""A small real graph bundle, trained on generated data, and graphs to score with it."""

from functools import cache

import numpy as np

from riskline.scoring.local import score_rows
from riskline.training.graphs.generated import NOTICE, generated_graph
from riskline.training.graphs.pipeline import train_graph
from riskline.training.graphs.splits import split_graph
from riskline.training.recipe import load_recipe

FEATURES = 8


def quick_recipe(**graph):
    return load_recipe(
        "graph",
        {
            "name": "generated-graph",
            "network": {"hidden": [12], "compression": "none"},
            "graph": {"min_steps": 0, "dropout": 0.2, **graph},
            "fit": {"epochs": 15, "learning_rate": 0.02},
        },
    )


def training_graph():
    return generated_graph(6, 250, FEATURES, seed=0)


@cache
def trained():
    graph = training_graph()
    return train_graph(quick_recipe(), graph, split_graph(graph, 0, []), 0, notes=[NOTICE])


def graph_bundle():
    """Trained once for each process. Save it with `riskline.bundle.folder.save`."""
    return trained().bundle


def sample_graph(nodes=200, seed=1):
    """Has `.ids`, `.features` and `.edges`. Parents come before their children."""
    return generated_graph(1, nodes, FEATURES, seed)


def score_cones(model, cones, **options):
    targets = np.array([cone.features[0] for cone in cones])
    return score_rows(model, targets, cones=cones, **options)
