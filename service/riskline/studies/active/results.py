"""A study's learning curves, and what they show."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.stats import wilcoxon

from riskline.domain.arrays import Float64s
from riskline.evaluation.report.canvas import BLUE, GREY, INK, ORANGE, Panel, chart
from riskline.studies.active.simulation import FULL, Study
from riskline.studies.active.strategies import RANDOM, TITLES, Sampler, Strategy

# A curve has caught up once it is this near to the F1 of full supervision.
TOLERANCE = 0.01
_MEASURES = ("f1", "accuracy")
_COLOURS = {Sampler.MC_AA: BLUE, Sampler.MC_DROPOUT: ORANGE}


def summary(study: Study) -> dict[str, Any]:
    def table(run: str, field: str) -> Float64s:
        """(seeds, rounds)."""
        return np.array([[getattr(item, field) for item in seed] for seed in study.rounds[run]])

    labels = table(RANDOM, "labels")[0]
    shares, goal = labels / study.pool, table(FULL, "f1").mean() - TOLERANCE

    def reached(f1: Float64s) -> float | None:
        near = np.flatnonzero(f1 >= goal)
        return float(shares[near[0]]) if len(near) else 1.0 if study.exhausted else None

    titles = {RANDOM: "Random"} | {item.name: item.title for item in study.plan.strategies}
    runs = {
        run: {
            "title": title,
            **{name: table(run, name).tolist() for name in _MEASURES},
            "mean_f1": float(table(run, "f1").mean()),
            "share_to_catch_up": reached(table(run, "f1").mean(axis=0)),
            "share_to_catch_up_by_seed": list(map(reached, table(run, "f1"))),
            "wilcoxon_p": {
                name: signed_rank_p(table(run, name).mean(0), table(RANDOM, name).mean(0))
                for name in _MEASURES
            },
            **{
                name: float(table(run, name).sum(axis=1).mean())
                for name in ("training_seconds", "choosing_seconds")
            },
        }
        for run, title in titles.items()
    }
    return {
        "pool": study.pool,
        "batch": study.plan.batch,
        "seeds": study.plan.seeds,
        "labels": labels.tolist(),
        "tolerance": TOLERANCE,
        "full_supervision": {name: table(FULL, name)[:, 0].tolist() for name in _MEASURES},
        "runs": runs,
    }


def signed_rank_p(curve: Float64s, baseline: Float64s) -> float | None:
    """Two-sided, paired by round. Equal rounds, such as the shared first one, are left out."""
    differences = (curve - baseline)[curve != baseline]
    return float(wilcoxon(differences).pvalue) if len(differences) else None


def learning_curves(results: dict[str, Any], strategies: list[Strategy]) -> Figure:
    """A panel for each acquisition function: the mean over seeds, and their range."""
    acquisitions = list(dict.fromkeys(strategy.acquisition for strategy in strategies))
    shares = np.array(results["labels"]) / results["pool"]
    panels = [
        Panel(TITLES[item], "Share of the pool labelled", "" if index else "Test F1")
        for index, item in enumerate(acquisitions)
    ]
    with chart(panels, 3.8) as (figure, row):
        for axes, acquisition in zip(row, acquisitions, strict=True):
            lines = [(RANDOM, "Random", GREY)] + [
                (item.name, TITLES[item.sampler], _COLOURS[item.sampler])
                for item in strategies
                if item.acquisition is acquisition
            ]
            for run, label, colour in lines:
                f1 = np.array(results["runs"][run]["f1"])
                axes.fill_between(shares, f1.min(0), f1.max(0), color=colour, alpha=0.18, lw=0)
                axes.plot(shares, f1.mean(0), color=colour, label=label, marker=".")
            full = float(np.mean(results["full_supervision"]["f1"]))
            axes.axhline(full, color=INK, linestyle="--", linewidth=1, label="All labels")
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            if axes is not row[0]:
                axes.sharey(row[0])
                axes.tick_params(labelleft=False)
        row[0].autoscale(axis="y")
    return figure
