"""From a graph, its split and a recipe to a bundle."""

from typing import NamedTuple

import numpy as np
import torch

from riskline.bundle import folder
from riskline.bundle.manifest import (
    GraphSettings,
    Manifest,
    OnlineReference,
    Reference,
    SweepSettings,
)
from riskline.bundle.schema import Feature, Schema
from riskline.domain import limits
from riskline.domain.arrays import Bools, Float32s, Float64s, Indices
from riskline.domain.decisions import Thresholds
from riskline.engines.base import Device
from riskline.engines.graph_engine import GraphEngine, eps_values
from riskline.engines.onnx_engine import OnnxSession
from riskline.engines.uncertainty import Estimate, summarise
from riskline.models.graph_model import sweep_cones
from riskline.networks.graph_network import GraphNetwork
from riskline.networks.network import Network
from riskline.routing import model_rules
from riskline.training import measures, preparation, splits, tuning
from riskline.training.card import model_card
from riskline.training.dataset import Dataset
from riskline.training.graphs.export import export_graph_parts
from riskline.training.graphs.fitting import fit_graph, seen_features
from riskline.training.graphs.graph import Graph
from riskline.training.graphs.splits import GraphSplit
from riskline.training.pipeline import Trained, _quantiles, repeatable
from riskline.training.progress import Advance, silent
from riskline.training.recipe import Recipe, Routing

_MOST_UNLABELLED = 20_000
_CONES_AT_ONCE = 500


class _Mode(NamedTuple):
    thresholds: Thresholds
    reference: OnlineReference
    figures: dict[str, measures.Figures]


class _Sweeper(NamedTuple):
    """Sweeps some of a graph's nodes as they would be served."""

    engine: GraphEngine
    graph: Graph
    hops: int

    def whole(self, rows: Indices, eps: Float32s) -> Estimate:
        part, places = self.graph.around(rows)
        return summarise(self.engine.run(part.features, part.edges, eps).margins[places])

    def online(self, rows: Indices, eps: Float32s) -> Estimate:
        some = np.split(rows, range(_CONES_AT_ONCE, len(rows), _CONES_AT_ONCE))
        cones = (self.graph.cones(part, self.hops, limits.CONE_NODES) for part in some)
        return summarise(np.concatenate([sweep_cones(self.engine, c, eps).margins for c in cones]))


def train_graph(
    recipe: Recipe,
    graph: Graph,
    split: GraphSplit,
    seed: int,
    *,
    notes: list[str] | None = None,
    advance: Advance = silent,
) -> Trained:
    """The figures are for validation and test nodes, in whole-graph and in online mode."""
    routing, tables = recipe.routing, split.tables(graph)
    splits.check_parts(tables)
    with repeatable(seed, tables.train):
        fitted = fit_graph(recipe, graph, split.train, advance)
        network = fitted.frozen()
        if routing.calibrate:
            part, places = graph.around(split.validation)
            _calibrate(network, fitted.margins(part)[places], tables.validation.labels)
    advance("Exporting", 0)
    parts = export_graph_parts(network)
    session = OnnxSession(
        parts[folder.SWEEP], Device.CPU, torch.get_num_threads(), shapes_recur=False
    )
    sweeper = _Sweeper(GraphEngine(session), graph, network.reach)
    curve = _eps_curve(sweeper, split.validation, routing.sweep_steps, advance)
    sweep = SweepSettings(eps_max=tuning.best_eps(curve), steps=routing.sweep_steps)

    advance("Tuning the thresholds", 0)
    seen = seen_features(graph, split.train)
    lowest, highest = preparation.trusted_range(seen)
    far = model_rules.out_of_range(graph.features, lowest, highest)
    traffic, eps = _traffic(graph, split.validation, seed), eps_values(sweep.eps_max, sweep.steps)
    whole, online = (
        _tune(
            routing,
            graph.labels,
            far,
            split,
            traffic,
            estimate(traffic, eps),
            estimate(split.test, eps) if len(split.test) else None,
        )
        for estimate in (sweeper.whole, sweeper.online)
    )
    figures = whole.figures | {f"{part}, online": found for part, found in online.figures.items()}
    manifest = Manifest(
        name=recipe.name,
        inputs=graph.schema,
        network=network.arguments,
        sweep=sweep,
        thresholds=whole.thresholds,
        graph=GraphSettings(hops=network.reach, online_thresholds=online.thresholds),
        training={
            "recipe": recipe.model_dump(mode="json", exclude={"card"}),
            "seed": seed,
            "split": split.description,
            "rows": {name: len(getattr(split, name)) for name in splits.PARTS},
            "validation_eps_curve": [[*pair] for pair in zip(tuning.EPS_GRID, curve, strict=True)],
            "error_bound": None,
            "train_digest": tables.train.digest(),
        },
    )
    reference = Reference(
        feature_quantiles=_quantiles(seen, 21).T.tolist(),
        lowest_in_range=lowest.tolist(),
        highest_in_range=highest.tolist(),
        online=online.reference,
        **whole.reference.model_dump(),
    )
    notes = [*(notes or []), *_card_notes(graph, network.reach, online.thresholds)]
    parts |= {
        folder.REFERENCE: reference.model_dump_json().encode(),
        folder.CARD: model_card(recipe, manifest, tables, figures, notes).encode(),
    }
    return Trained(folder.seal(manifest, parts), figures)


def _calibrate(network: GraphNetwork, margins: Float32s, labels: Bools) -> None:
    """Calibrates a table network whose margin is its one input, and takes its scale and bias."""
    identity = Network(1, [])
    identity.scaler.mean.zero_()
    identity.output.load_state_dict(
        {"weight": torch.tensor([[0.0], [1.0]]), "bias": torch.zeros(2)}
    )
    schema, column = Schema(features=(Feature(name="margin"),)), margins[:, None]
    tuning.calibrate(identity, Dataset(schema, column, labels, np.zeros(column.shape, bool)))
    for parameter in network.output.parameters():
        parameter.mul_(identity.output.weight[1].item())
    network.output.bias.add_(identity.output.bias[1].item())


def _eps_curve(
    sweeper: _Sweeper, rows: Indices, steps: int, advance: Advance
) -> list[float | None]:
    """For each of EPS_GRID, how well MI ranks errors: the mean of the two modes."""
    curve: list[float | None] = []
    for index, eps_max in enumerate(tuning.EPS_GRID):
        advance("Tuning the sweep", index / len(tuning.EPS_GRID))
        eps = eps_values(eps_max, steps)
        whole, online = (
            measures.auroc(
                (swept.unperturbed >= 0.5) != sweeper.graph.labels[rows], swept.mutual_information
            )
            for swept in (sweeper.whole(rows, eps), sweeper.online(rows, eps))
        )
        curve.append(None if whole is None or online is None else (whole + online) / 2)
    return curve


def _traffic(graph: Graph, validation: Indices, seed: int) -> Indices:
    """Validation nodes, then unlabelled ones of the same time steps, which are served as well."""
    others = np.flatnonzero(~graph.labelled & np.isin(graph.steps, graph.steps[validation]))
    # As large a share of them as validation has of these steps' labels, to keep the mix.
    labelled = (graph.labelled & np.isin(graph.steps, graph.steps[validation])).sum()
    count = min(round(len(others) * len(validation) / labelled), _MOST_UNLABELLED)
    return np.concatenate([validation, np.random.default_rng(seed).permutation(others)[:count]])


def _tune(
    routing: Routing,
    labels: Bools,
    far: Bools,
    split: GraphSplit,
    traffic: Indices,
    swept: Estimate,
    test: Estimate | None,
) -> _Mode:
    validation = Estimate._make(column[: len(split.validation)] for column in swept)
    flag = _flag_probability(routing, validation.probability, labels[split.validation])
    thresholds = tuning.thresholds_for_budget(
        swept, far[traffic], flag, routing.review_budget, routing.mutual_information_share
    )

    def figures(rows: Indices, estimate: Estimate) -> measures.Figures:
        outcomes = model_rules.decide(estimate, far[rows], thresholds)
        return measures.figures(measures.as_served(labels[rows], estimate, outcomes, thresholds), 0)

    reference = OnlineReference(
        probability_quantiles=_quantiles(swept.probability, 101).tolist(),
        mutual_information_quantiles=_quantiles(swept.mutual_information, 1000).tolist(),
        review_rate=model_rules.reviewed(
            model_rules.decide(swept, far[traffic], thresholds)
        ).mean(),
    )
    found = {"validation": figures(split.validation, validation)}
    if test is not None:
        found["test"] = figures(split.test, test)
    return _Mode(thresholds, reference, found)


def _flag_probability(routing: Routing, probability: Float64s, labels: Bools) -> float:
    return tuning.best_flag_probability(probability, labels) if routing.calibrate else 0.5


def _card_notes(graph: Graph, hops: int, online: Thresholds) -> list[str]:
    settings = ", ".join(f"`{name}` {value:.4g}" for name, value in vars(online).items())
    return [
        f"The graph has {len(graph):,} nodes and {len(graph.edges):,} edges; the table counts "
        "labelled nodes. The review budget is for all nodes, labelled or not.",
        f"Online mode scores a node on its ancestors within {hops} hops, and has its own "
        f"thresholds: {settings}. Those under Routing are for whole graphs.",
    ]
