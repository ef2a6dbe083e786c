"""From a split and a recipe to a bundle."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from riskline.bundle import folder
from riskline.bundle.manifest import Manifest, Reference, SweepSettings
from riskline.domain.decisions import Route, Thresholds
from riskline.domain.errors import InvalidInputError
from riskline.engines.threads import usable_cpus
from riskline.networks.network import Network
from riskline.routing import model_rules
from riskline.training import error_bound, gaps, measures, preparation, splits, tuning
from riskline.training.card import model_card
from riskline.training.dataset import Dataset
from riskline.training.distillation import fit_distilled
from riskline.training.error_bound import Sample
from riskline.training.export import export_parts
from riskline.training.holding import hold_figures, routed, thresholds_for_holding
from riskline.training.moments import against_the_calendar, chains_of
from riskline.training.progress import Advance, silent
from riskline.training.recipe import Recipe, Routing, Supervised
from riskline.training.splits import Split
from riskline.training.supervised import fit_supervised

_CALIBRATION_SHARE = 0.25
# Below this many training cells, a second thread costs more in waiting than it gains.
_CELLS_WORTH_THREADS = 1_000_000


class Trained(NamedTuple):
    bundle: folder.Bundle
    # For the validation part, and the test part if it has rows.
    figures: dict[str, measures.Figures]


def train(
    recipe: Recipe,
    split: Split,
    seed: int,
    *,
    provenance: dict[str, Any] | None = None,
    notes: list[str] | None = None,
    advance: Advance = silent,
) -> Trained:
    """`provenance` is kept in the manifest, and `notes` in the model card."""
    splits.check_parts(split)
    split = apply_filter(recipe, split)
    rows, calibration = set_aside_calibration(split, recipe.routing, seed)
    provenance = provenance or {"train_digest": split.train.digest()}
    return train_on(rows, calibration, recipe, split, seed, provenance, notes or [], advance)


def train_on(
    rows: Dataset,
    calibration: Dataset | None,
    recipe: Recipe,
    split: Split,
    seed: int,
    provenance: dict[str, Any],
    notes: list[str],
    advance: Advance,
) -> Trained:
    """Fits on `rows`, with exactly their features. With `calibration`, they are the train part."""
    routing = recipe.routing
    with repeatable(seed, rows):
        network = fit(recipe, gaps.with_gaps(against_the_calendar(rows), recipe.data), advance)
        advance("Tuning the sweep and thresholds", 0)
        if routing.calibrate:
            tuning.calibrate(network, split.validation)
        curve = tuning.eps_curve(network, split.validation, routing.sweep_steps)
        sweep = SweepSettings(eps_max=tuning.best_eps(curve), steps=routing.sweep_steps)
    lowest, highest = preparation.trusted_range(rows.features)

    def sample(data: Dataset) -> Sample:
        swept = tuning.estimate(network, data.features, sweep.eps_max, sweep.steps)
        far = model_rules.out_of_range(data.features, lowest, highest)
        return Sample(swept, far | data.thin, data.labels)

    validation = sample(split.validation)
    thresholds, bound = _thresholds(
        routing, validation, sample(calibration) if calibration else None
    )

    def measure(data: Dataset) -> measures.Figures:
        return _figures(sample(data), thresholds, routing)

    shortest = 1 if recipe.data.moments else tuning.shortest_history(split.validation, measure)
    figures = {
        name: measure(part) for name in splits.PARTS[1:] if len(part := getattr(split, name))
    }
    views = gaps.breakdown(split.test, recipe.data, shortest)

    manifest = Manifest(
        name=recipe.name,
        inputs=rows.schema,
        network=network.arguments,
        sweep=sweep,
        thresholds=thresholds,
        shortest_history=shortest,
        chains=chains_of(rows),
        hold_share=routing.hold_share,
        training={
            "recipe": recipe.model_dump(mode="json", exclude={"card"}),
            "seed": seed,
            "split": split.description,
            "rows": {name: len(getattr(split, name)) for name in splits.PARTS},
            "validation_eps_curve": [[*pair] for pair in zip(tuning.EPS_GRID, curve, strict=True)],
            "error_bound": bound,
            **provenance,
        },
    )
    # Deposits are nearly all licit, so that is what live traffic should resemble.
    usual = sample(_licit(split.validation)) if routing.hold_share else validation
    reference = Reference(
        feature_quantiles=_quantiles(rows.features, 21).T.tolist(),
        lowest_in_range=lowest.tolist(),
        highest_in_range=highest.tolist(),
        probability_quantiles=_quantiles(usual.estimate.probability, 101).tolist(),
        mutual_information_quantiles=_quantiles(usual.estimate.mutual_information, 1000).tolist(),
        review_rate=_figures(usual, thresholds, routing)["review_share"] or 0,
    )
    advance("Exporting", 0)
    by_source = {title: (view, measure(view)) for title, view in views.items()}
    parts = export_parts(network, sweep) | {
        folder.REFERENCE: reference.model_dump_json().encode(),
        folder.CARD: model_card(recipe, manifest, split, figures, notes, by_source).encode(),
    }
    return Trained(folder.seal(manifest, parts), figures)


def fit(recipe: Recipe, rows: Dataset, advance: Advance, dropout: float = 0.0) -> Network:
    network = preparation.new_network(recipe.network, rows.features, dropout)
    inputs = network.scaler(torch.from_numpy(rows.features))
    labels = torch.from_numpy(rows.labels).long()
    if isinstance(recipe.fit, Supervised):
        fit_supervised(network, inputs, labels, recipe.fit, advance)
    else:
        fit_distilled(network, inputs, labels, recipe.fit, advance)
    if not all(values.isfinite().all() for values in network.state_dict().values()):
        raise InvalidInputError(
            "training diverged; lower fit.learning_rate or compress the features"
        )
    return network


def apply_filter(recipe: Recipe, split: Split) -> Split:
    if recipe.filter is None:
        return split
    return split.keep_features(preparation.filtered_names(split.train, recipe.filter))


@contextmanager
def repeatable(seed: int, rows: Dataset) -> Iterator[None]:
    torch.set_num_threads(usable_cpus() if rows.features.size > _CELLS_WORTH_THREADS else 1)
    # Decayed optimiser moments become denormal, which slows a CPU several times over.
    torch.set_flush_denormal(True)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_flush_denormal(False)


def set_aside_calibration(
    split: Split, routing: Routing, seed: int
) -> tuple[Dataset, Dataset | None]:
    if routing.max_error_rate is None:
        return split.train, None
    parts, _ = splits.divide(split.train, (1 - _CALIBRATION_SHARE,), seed)
    rows, calibration = map(split.train.take, parts)
    error_bound.check_size(len(calibration), routing.max_error_rate, routing.confidence)
    splits.check_parts(split._replace(train=rows))
    return rows, calibration


def _thresholds(
    routing: Routing, validation: Sample, calibration: Sample | None
) -> tuple[Thresholds, dict[str, Any] | None]:
    if routing.hold_share is not None:
        return thresholds_for_holding(validation, routing), None
    swept, out_of_range, labels = validation
    flag = tuning.best_flag_probability(swept.probability, labels) if routing.calibrate else 0.5

    def for_budget(budget: float) -> Thresholds:
        share = routing.mutual_information_share
        return tuning.thresholds_for_budget(swept, out_of_range, flag, budget, share)

    if calibration is None or routing.max_error_rate is None:
        return for_budget(routing.review_budget), None
    candidates = [for_budget(budget) for budget in error_bound.CANDIDATE_BUDGETS]
    evidence = error_bound.least_review(
        candidates, validation, calibration, routing.max_error_rate, routing.confidence
    )._asdict()
    return evidence.pop("thresholds"), evidence | {"calibration_rows": len(calibration.labels)}


def _figures(sample: Sample, thresholds: Thresholds, routing: Routing) -> measures.Figures:
    outcomes = model_rules.decide(sample.estimate, sample.out_of_range, thresholds)
    figures = measures.figures(
        measures.as_served(sample.labels, sample.estimate, outcomes, thresholds), 0
    )
    if routing.hold_share is None:
        return figures
    held, flagged = ~routed(outcomes, Route.CLEAR), routed(outcomes, Route.FLAG)
    return figures | hold_figures(sample.labels, held, flagged, np.ones(len(held)))


def _licit(rows: Dataset) -> Dataset:
    return rows.take(np.flatnonzero(~rows.labels))


def _quantiles(values: np.ndarray, count: int) -> np.ndarray:
    return np.quantile(values, np.linspace(0, 1, count), axis=0, method="lower")
