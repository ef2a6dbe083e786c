"""The graph sweep against torch-geometric with one gradient, on Elliptic's time step 30.

python -m loadtests.benchmarks.graph_sweep --data FOLDER [--threads N]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from riskline.domain.arrays import Float32s
from riskline.domain.decisions import Route
from riskline.engines.base import Device
from riskline.engines.graph_engine import eps_values
from riskline.engines.uncertainty import Estimate, summarise
from riskline.models.graph_model import GraphModel
from riskline.scoring.local import score_rows
from riskline.training.graphs.fitting import fit_graph
from riskline.training.graphs.graph import Graph
from riskline.training.graphs.pipeline import train_graph
from riskline.training.graphs.reading import read_elliptic
from riskline.training.graphs.splits import split_graph
from riskline.training.graphs.temporal_gcn import TemporalGcn, edge_index
from riskline.training.pipeline import repeatable
from riskline.training.recipe import load_recipe


def with_pyg(network: TemporalGcn, graph: Graph, eps: Float32s, *, together: bool) -> Estimate:
    """One gradient, then a pass for each eps, or one pass over a copy of the graph for each."""
    inputs = network.scaler(torch.from_numpy(graph.features)).requires_grad_()
    index = edge_index(graph.edges)
    loss = torch.nn.functional.softplus(network(inputs, index).diff(dim=1)).sum()
    signs = torch.autograd.grad(loss, inputs)[0].sign()
    with torch.inference_mode():
        if together:
            moved = inputs + torch.from_numpy(eps)[:, None, None] * signs
            copies = index[:, None] + torch.arange(len(eps))[:, None] * len(graph)
            logits = network(moved.flatten(0, 1), copies.flatten(1)).reshape(len(eps), -1, 2)
        else:
            logits = torch.stack([network(inputs + e * signs, index) for e in eps.tolist()])
    return summarise(logits.diff(dim=2)[..., 0].T.numpy())


def median_ms(work: dict[str, Callable[[], object]], rounds: int, repeats: int) -> dict[str, float]:
    """In turns, so that a busy moment slows every contender alike."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(rounds):
        for name, run in work.items():
            run()
            for _ in range(repeats):
                started = time.perf_counter()
                run()
                times[name].append(1000 * (time.perf_counter() - started))
    return {name: statistics.median(taken) for name, taken in times.items()}


def ten_nodes(graph: Graph) -> Graph:
    """The first node that has nine ancestors, with the nearest nine."""
    cone = next(c for c in graph.cones(np.arange(len(graph)), 6, 10) if len(c.features) == 10)
    return replace(graph.keep(np.arange(len(graph)) < 10), features=cone.features, edges=cone.edges)


def compare(model: GraphModel, network: TemporalGcn, graph: Graph, rounds: int) -> None:
    eps = eps_values(**model.bundle.manifest.sweep.model_dump())
    scores = score_rows(model, graph.features, graph.edges)
    ours = [score.illicit_probability for score in scores]
    same = np.abs(with_pyg(network, graph, eps, together=True).probability - ours) < 1e-4
    if same.mean() < 0.995:
        raise SystemExit(f"the contenders agree on only {same.mean():.1%} of the nodes")
    review = np.array([score.route is Route.REVIEW for score in scores])
    times = median_ms(
        {
            "Riskline": lambda: score_rows(model, graph.features, graph.edges),
            "Riskline, with reasons for REVIEW": lambda: score_rows(
                model, graph.features, graph.edges, explain=review
            ),
            "PyG, a pass for each eps": lambda: with_pyg(network, graph, eps, together=False),
            "PyG, every eps in one pass": lambda: with_pyg(network, graph, eps, together=True),
        },
        rounds,
        repeats=20 if len(graph) < 100 else 2,
    )
    print(f"{len(graph):,} nodes, {len(graph.edges):,} edges")
    for name, taken in times.items():
        print(f"  {name:36}{taken:9.2f} ms {taken / times['Riskline']:7.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    graph = read_elliptic(options.data)
    split = split_graph(graph, 0, [])
    # Uncalibrated, so that the same seed gives both contenders the same weights.
    changes = {"graph": {"min_steps": 200}, "routing": {"calibrate": False}}
    recipe = load_recipe("elliptic-temporal-gcn", changes)
    bundle = train_graph(recipe, graph, split, 0).bundle
    with repeatable(0, graph.table(split.train)):
        network = fit_graph(recipe, graph, split.train).requires_grad_(False)
    for layer in network.layers[1:]:
        layer.normalize = True  # type: ignore[assignment]
    torch.set_num_threads(options.threads)
    model = GraphModel(bundle, device=Device.CPU, threads=options.threads)
    for part in (graph, ten_nodes(graph)):
        compare(model, network, part, options.rounds)


if __name__ == "__main__":
    main()
