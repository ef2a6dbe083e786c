"""What a model of habits holds: by class and source, beside trees, and after dust."""

from itertools import product
from typing import Any

import numpy as np
from scipy.stats import rankdata

from riskline.bundle.folder import Bundle
from riskline.domain.arrays import Bools, Float64s
from riskline.domain.batches import ROUTE_SHIFT
from riskline.domain.decisions import Route
from riskline.engines.uncertainty import Estimate
from riskline.evaluation.bundle_run import BundleRun
from riskline.evaluation.dust import dusted
from riskline.evaluation.intervals import Interval, interval, resamples
from riskline.training import pipeline
from riskline.training.dataset import Dataset
from riskline.training.distillation import boosted_trees
from riskline.training.error_bound import Sample
from riskline.training.holding import hold_figures, routed, share, thresholds_for_holding
from riskline.training.measures import HOLD_FIGURES, Ranking, by_confidence
from riskline.training.moments import one_per_address
from riskline.training.recipe import Routing
from riskline.training.sources import HeldOut
from riskline.training.splits import Split

REVIEW_SHARES = (0.02, 0.05, 0.1)
# In whole coins or tokens.
DUST_SIZES = (1e-9, 1e-6, 1e-3)
_TREES = 400


def deposit_findings(bundle: Bundle, held_out: HeldOut) -> dict[str, Any]:
    """Plain values, as --json writes them."""
    rows, split = held_out.test, held_out.split
    run = BundleRun(bundle, rows)
    held, flagged = ~routed(run.outcomes, Route.CLEAR), routed(run.outcomes, Route.FLAG)
    holds = {"As served": _holds(rows, held, flagged, run.swept.probability)}
    if split and run.recipe.routing.hold_share and all(map(_has_both_classes, split[:2])):
        holds["LightGBM"] = _trees(split, run.recipe.routing)
    for title, members in _by_source(rows).items():
        chosen = np.flatnonzero(members)
        holds[title] = _holds(
            rows.take(chosen), held[chosen], flagged[chosen], run.swept.probability[chosen]
        )
    return {
        "holds": holds,
        "thin_share": float(rows.thin.mean()),
        "errors_caught": [_errors_caught(rows, run.swept, part) for part in REVIEW_SHARES],
        "dust": [_dust(bundle, rows, run, size) for size in DUST_SIZES],
    }


def _holds(rows: Dataset, held: Bools, flagged: Bools, scores: Float64s) -> dict[str, Any]:
    ranking = Ranking(rows.labels, scores)
    drawn = [
        [*hold_figures(rows.labels, held, flagged, counts).values(), ranking.areas(counts)[0]]
        for counts in resamples(len(rows), rows.groups)
    ]
    figures = map(interval, np.array(drawn, np.float64).T)
    return {
        "addresses": len(one_per_address(rows)),
        "figures": dict(zip([*HOLD_FIGURES, "auroc"], figures, strict=True)),
    }


def _has_both_classes(rows: Dataset) -> bool:
    return bool(rows.labels.any() and not rows.labels.all())


def _trees(split: Split, routing: Routing) -> dict[str, Any]:
    """LightGBM on the same rows, cut on validation at the same shares."""
    train, validation, test = split[:3]
    with pipeline.repeatable(0, train):
        trees = boosted_trees(0, n_estimators=_TREES).fit(train.features, train.labels).booster_
    known, scores = (np.asarray(trees.predict(part.features)) for part in (validation, test))
    certain = Estimate(
        probability=known, mutual_information=np.zeros(len(known)), unperturbed=known
    )
    cuts = thresholds_for_holding(Sample(certain, validation.thin, validation.labels), routing)
    flagged = (scores >= cuts.flag_probability) & ~test.thin
    return _holds(test, (scores >= cuts.review_probability_low) | test.thin, flagged, scores)


def _by_source(rows: Dataset) -> dict[str, Bools]:
    """Each source. One that is all illicit is also set against the other sources' licit rows."""
    if rows.sources is None:
        return {}
    members = {f"Source {name}": rows.sources == name for name in sorted(set(rows.sources))}
    illicit = [title for title, own in members.items() if rows.labels[own].all()]
    licit = [title for title, own in members.items() if not rows.labels[own].any()]
    return members | {
        f"{one} against {other.removeprefix('Source ')}": members[one] | members[other]
        for one, other in product(illicit, licit)
    }


def _errors_caught(rows: Dataset, swept: Estimate, reviewed: float) -> dict[str, Any]:
    """Of the unswept network's errors at a half, the share that each uncertainty would review."""
    plain = by_confidence(rows.labels, swept.unperturbed)
    uncertainties = {
        "mutual_information": swept.mutual_information,
        "confidence": plain.uncertainty,
        "both": np.maximum(rankdata(swept.mutual_information), rankdata(plain.uncertainty)),
    }
    return {"review_share": reviewed} | {
        name: _share_interval(
            rows, plain._replace(uncertainty=values).most_uncertain(reviewed), plain.wrong
        )
        for name, values in uncertainties.items()
    }


def _dust(bundle: Bundle, rows: Dataset, before: BundleRun, size: float) -> dict[str, Any]:
    after = BundleRun(bundle, dusted(rows, size))
    changed = after.outcomes >> ROUTE_SHIFT != before.outcomes >> ROUTE_SHIFT
    held = ~routed(after.outcomes, Route.CLEAR)
    return {
        "size": size,
        "routes_changed": _share_interval(rows, changed, np.ones(len(rows), bool)),
        "licit_held": _share_interval(rows, held, ~rows.labels),
        "illicit_held": _share_interval(rows, held, rows.labels),
    }


def _share_interval(rows: Dataset, counted: Bools, among: Bools) -> Interval:
    drawn = [share(counted, among, counts) for counts in resamples(len(rows), rows.groups)]
    return interval(np.array(drawn, np.float64))
