"""Generated graphs, for trying things out. They say nothing about real laundering."""

import numpy as np

from riskline.bundle.schema import Feature, Schema
from riskline.domain.arrays import Bools, Float32s, Indices
from riskline.engines.adjacency import distinct
from riskline.training.graphs.graph import Graph

NOTICE = "The data is generated, so the figures say nothing about real transactions."
_TELLING_FEATURES = 6


def generated_graph(steps: int, nodes_per_step: int, features: int, seed: int) -> Graph:
    """Parents come before their children, and illicit money tends to stay illicit."""
    random = np.random.default_rng(seed)
    count = steps * nodes_per_step
    labels = random.random(count) < 0.1
    edges = []
    for node in range(count):
        earlier = min(node % nodes_per_step, 40)
        wanted = min(earlier, random.choice([0, 1, 2, 6], p=[0.2, 0.6, 0.17, 0.03]))
        parents = node - 1 - random.choice(earlier, wanted, replace=False)
        if wanted and random.random() < 0.75:
            labels[node] = labels[parents[0]] or random.random() < 0.02
        edges += [(parent, node) for parent in parents]
    return Graph(
        Schema(features=tuple(Feature(name=f"feature_{i + 1}") for i in range(features))),
        ids=np.array([f"generated-{seed}-{node}" for node in range(count)], object),
        features=generated_features(labels, features, random),
        edges=distinct(np.array(edges, np.intp).reshape(-1, 2), count),
        labels=labels,
        labelled=random.random(count) < 0.6,
        steps=_steps(steps, nodes_per_step),
    )


def generated_features(labels: Bools, count: int, random: np.random.Generator) -> Float32s:
    """Noise, with the first few columns shifted for illicit nodes."""
    features = random.standard_normal((len(labels), count), np.float32)
    features[labels, :_TELLING_FEATURES] += 1.1
    return features


def _steps(steps: int, nodes_per_step: int) -> Indices:
    return np.arange(1, steps + 1).repeat(nodes_per_step)
