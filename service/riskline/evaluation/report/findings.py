"""Everything that `riskline evaluate` says about a bundle."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from riskline.bundle import folder
from riskline.bundle.manifest import Manifest
from riskline.domain.arrays import Bools
from riskline.domain.batches import ROUTE_SHIFT, ROUTES
from riskline.domain.decisions import Route
from riskline.evaluation import intervals
from riskline.evaluation.bundle_run import BundleRun
from riskline.evaluation.intervals import interval, named, resampled, resamples
from riskline.evaluation.report.holds import Volume, holds
from riskline.training import gaps, tuning
from riskline.training.card import routing_basis
from riskline.training.dataset import Dataset
from riskline.training.measures import METHODS, Judged
from riskline.training.progress import Advance, silent
from riskline.training.recipe import Recipe
from riskline.training.sources import HeldOut

BUDGETS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3)
_COVERAGE_BUDGETS = tuple(share / 100 for share in (*range(30), *range(30, 91, 5)))
_MOST_TIME_STEPS = 50
_PERIODS = 12
_FEWEST_ROWS_A_STEP = 20
_FEW_ERRORS = 10


class Findings(NamedTuple):
    # Plain values, as --json writes them.
    document: dict[str, Any]
    judged: dict[str, Judged]


def gather(
    bundle: folder.Bundle,
    held_out: HeldOut,
    source: str,
    others: dict[str, Judged] | None = None,
    trees: Callable[[Dataset], Judged] | None = None,
    advance: Advance = silent,
    *,
    volume: Volume | None = None,
) -> Findings:
    """`others` are further methods' outputs on the same rows. All review the same share.

    `trees` is LightGBM, to stand beside the model on each source.
    """
    rows, manifest = held_out.test, bundle.manifest
    advance("Scoring", 0)
    served = BundleRun(bundle, rows, held_out.surroundings)
    found = {"served": served.judged, "served_confidence": served.by_confidence, **(others or {})}
    judged = {name: found[name] for name in METHODS if name in found}

    methods, drawn = {}, {}
    for done, (name, output) in enumerate(judged.items()):
        advance("Resampling", done / len(judged))
        drawn[name] = resampled(output, served.review_share, rows)
        reviewed_at = served.reviewed_at if name == "served" else output.most_uncertain
        methods[name] = {
            "title": METHODS[name],
            "figures": named(drawn[name]),
            "minus_served": None if name == "served" else named(drawn[name] - drawn["served"]),
            "budgets": _budgets(output, reviewed_at, rows),
            "risk_coverage": _risk_coverage(output, reviewed_at),
        }
    advance("Sweeping eps_max", 0)
    document = {
        "model": manifest.name,
        "model_version": bundle.version,
        "thresholds": vars(manifest.thresholds),
        "routing": _routing(manifest, served.recipe),
        "data": {
            "file": source,
            "part": held_out.description,
            "rows": len(rows),
            "illicit": int(rows.labels.sum()),
        },
        "warnings": [*held_out.warnings, *_cautions(served.judged)],
        "intervals": {
            "confidence": intervals.CONFIDENCE,
            "resamples": intervals.RESAMPLES,
            "unit": "rows" if rows.groups is None else "groups",
        },
        "holds": holds(served.judged, served.outcomes, manifest.thresholds, volume or Volume()),
        "routes": _routes(served, rows.labels),
        "methods": methods,
        "eps_sweep": {
            "chosen": manifest.sweep.eps_max,
            "validation": manifest.training["validation_eps_curve"],
            "evaluated": [
                [*pair] for pair in zip(tuning.EPS_GRID, served.eps_curve(), strict=True)
            ],
        },
        "by_source": [
            _view(bundle, title, view, trees)
            for title, view in gaps.breakdown(
                rows, served.recipe.data, manifest.shortest_history
            ).items()
        ],
        "time_steps": _time_steps(served.judged, rows),
    }
    return Findings(document, judged)


def _routing(manifest: Manifest, recipe: Recipe) -> str:
    if manifest.hold_share and "calibrated_from" in manifest.training:
        return (
            f"The thresholds aim to hold {manifest.hold_share * 100:g}% of the operator's traffic."
        )
    return routing_basis(recipe, manifest.training["error_bound"])


def _view(
    bundle: folder.Bundle, title: str, rows: Dataset, trees: Callable[[Dataset], Judged] | None
) -> dict[str, Any]:
    served = BundleRun(bundle, rows)
    judged = {"served": served.judged} | ({"lightgbm": trees(rows)} if trees else {})
    figures = {
        k: named(resampled(output, served.review_share, rows)) for k, output in judged.items()
    }
    return {"title": title, "rows": len(rows), "illicit": int(rows.labels.sum()), **figures}


def _budgets(
    judged: Judged, reviewed_at: Callable[[float], Bools], rows: Dataset
) -> list[dict[str, Any]]:
    reviewed = np.array([reviewed_at(budget) for budget in BUDGETS])
    errors = np.flatnonzero(judged.wrong)
    missed = ~reviewed[:, errors]
    kinds = np.array([missed, missed & judged.labels[errors]], np.float64)
    drawn = np.array(
        [1000 * kinds @ w[errors] / w.sum() for w in resamples(len(rows), rows.groups)]
    )
    return [
        {
            "budget": budget,
            "review_share": float(reviewed[index].mean()),
            "missed_errors": interval(drawn[:, 0, index]),
            "missed_illicit": interval(drawn[:, 1, index]),
        }
        for index, budget in enumerate(BUDGETS)
    ]


def _risk_coverage(judged: Judged, reviewed_at: Callable[[float], Bools]) -> dict[str, list[float]]:
    """Coverage is the share decided automatically, and risk the error rate within it."""
    curve: dict[str, list[float]] = {"coverage": [], "risk": []}
    for budget in _COVERAGE_BUDGETS:
        if (automatic := ~reviewed_at(budget)).any():
            curve["coverage"].append(float(automatic.mean()))
            curve["risk"].append(float(judged.wrong[automatic].mean()))
    return curve


def _routes(served: BundleRun, labels: Bools) -> dict[str, dict[str, int]]:
    counts = {}
    for route in Route:
        taken = labels[served.outcomes >> ROUTE_SHIFT == ROUTES.index(route)]
        counts[route.value] = {"licit": int((~taken).sum()), "illicit": int(taken.sum())}
    return counts


def _time_steps(judged: Judged, rows: Dataset) -> list[dict[str, Any]]:
    """Each distinct time or, where there are many, periods of about as many rows each."""
    if rows.times is None or rows.time_texts is None:
        return []
    starts = np.unique(rows.times)
    most = max(len(rows.times) // _FEWEST_ROWS_A_STEP, 1)
    if len(starts) > min(_MOST_TIME_STEPS, most):
        levels = np.linspace(0, 1, min(_PERIODS, most), endpoint=False)
        starts = np.unique(np.quantile(rows.times, levels, method="lower"))
    step = np.searchsorted(starts, rows.times, side="right")
    steps = []
    for index in np.unique(step):
        members = np.flatnonzero(step == index)
        times, texts = rows.times[members], rows.time_texts[members]
        steps.append(
            {
                "first": texts[times.argmin()],
                "last": texts[times.argmax()],
                "rows": len(members),
                "illicit": int(rows.labels[members].sum()),
                "figures": named(resampled(judged.take(members), 0, rows.take(members))),
            }
        )
    return steps


def _cautions(judged: Judged) -> list[str]:
    found = []
    if judged.labels.all() or not judged.labels.any():
        found.append("These rows hold one class only, so several figures say nothing.")
    if (errors := int(judged.wrong.sum())) < _FEW_ERRORS:
        found.append(
            f"Only {errors} of these rows are predicted wrongly, which is too few to judge the "
            "uncertainty. A bootstrap cannot see errors that did not occur, so the intervals are "
            "too narrow."
        )
    return found
