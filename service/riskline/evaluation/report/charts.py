"""The charts of the evidence report and of the paper's figures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from riskline.domain.arrays import Bools, Float32s, Float64s
from riskline.evaluation.intervals import Interval
from riskline.evaluation.report import curves
from riskline.evaluation.report.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PINK,
    RED,
    SKY,
    Panel,
    chart,
)
from riskline.training.measures import FIGURES, METHODS, Judged, reliability

_COLOURS = dict(zip(METHODS, (INK, GREY, BLUE, ORANGE, PINK, RED, SKY, GREEN), strict=True))
# The paper's networks miss so much more that they would flatten these lines.
_RIVALS = ("served", "served_confidence", "lightgbm")
_TOY_THRESHOLDS = (0.01, 0.1, 0.5)


def _style(method: str) -> dict[str, Any]:
    served = method == "served"
    return {
        "label": METHODS[method],
        "color": _COLOURS[method],
        "linewidth": 2.2 if served else 1.4,
        "linestyle": "--" if method.endswith("confidence") else "-",
        "zorder": 3 if served else 2,
    }


def _columns(intervals: list[Interval]) -> Float64s:
    return np.array([[i["value"], i["low"], i["high"]] for i in intervals], np.float64).T


def _percent(axes: Axes, *which: str) -> None:
    for name in which:
        getattr(axes, f"{name}axis").set_major_formatter(PercentFormatter(1))


def holds(found: dict[str, Any]) -> Figure:
    curve, served = found["curve"], found["served"]
    panel = Panel("Illicit deposits held against licit ones", "Licit held", "Illicit held")
    with chart([panel], 3.9) as (figure, (axes,)):
        axes.plot(curve["licit_held"], curve["illicit_held"], color=INK, label="Other thresholds")
        point = served["licit_held"], served["illicit_held"]
        axes.plot(*point, "o", color=RED, markersize=9, clip_on=False, label="In the bundle")
        # No team can hold most of its customers, so the far end is left out.
        axes.set(xlim=(0, min(max(0.2, 2 * served["licit_held"]), 1)), ylim=(0, 1.02))
        _percent(axes, "x", "y")
    return figure


def budgets(methods: dict[str, Any]) -> Figure:
    kinds = {"missed_errors": "Missed errors", "missed_illicit": "Missed illicit transactions"}
    panels = [Panel(title, "Sent to review", "Per 1,000 transactions") for title in kinds.values()]
    with chart(panels, 3.9) as (figure, row):
        for axes, kind in zip(row, kinds, strict=True):
            for name in filter(methods.__contains__, _RIVALS):
                method = methods[name]
                shares = [point["review_share"] for point in method["budgets"]]
                value, low, high = _columns([point[kind] for point in method["budgets"]])
                axes.plot(shares, value, **_style(name))
                if name == "served":
                    axes.fill_between(shares, low, high, color=INK, alpha=0.1, linewidth=0)
            axes.set_ylim(bottom=0)
            _percent(axes, "x")
    return figure


def risk_and_calibration(methods: dict[str, Any], served: Judged) -> Figure:
    panels = [
        Panel("Risk against coverage", "Decided automatically", "Wrong, of those"),
        Panel("Calibration", "Predicted probability", "Share that was illicit"),
    ]
    with chart(panels, 3.9) as (figure, (risk, calibration)):
        for name, method in methods.items():
            curve = method["risk_coverage"]
            risk.plot(curve["coverage"], curve["risk"], **_style(name))
        risk.set_ylim(bottom=0)
        counts, predicted, observed = reliability(served.labels, served.probability)
        calibration.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":")
        calibration.plot(predicted, observed, marker="o", **_style("served"))
        for count, x, y in zip(counts, predicted, observed, strict=True):
            calibration.annotate(
                f"{count:,}", (x, y), (-4, 7), textcoords="offset points", ha="right", fontsize=8
            )
        calibration.set(xlim=(-0.08, 1.04), ylim=(-0.04, 1.1))
        for axes in (risk, calibration):
            _percent(axes, "x", "y")
    return figure


def by_threshold(judged: dict[str, Judged]) -> Figure:
    panels = [
        Panel(title, "Uncertainty threshold, scaled", meaning)
        for title, meaning in (
            ("Accuracy", "Right and certain, or wrong and uncertain"),
            ("NPV", "Right, of the certain"),
            ("TPR", "Uncertain, of the wrong"),
        )
    ]
    with chart(panels, 3.8) as (figure, row):
        for name, output in judged.items():
            thresholds, *lines = curves.by_threshold(output)
            for axes, line in zip(row, lines, strict=True):
                # At zero a single row is certain, which says nothing.
                axes.plot(thresholds[1:], line[1:], **_style(name))
    return figure


def detection(judged: dict[str, Judged]) -> Figure:
    panels = [
        Panel("ROC of error detection", "Right predictions doubted", "Errors caught"),
        Panel("Precision and recall of error detection", "Errors caught", "Wrong, of the doubted"),
    ]
    with chart(panels, 3.9) as (figure, (roc, precision)):
        roc.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle=":")
        for name, output in judged.items():
            points = curves.detection(output)
            roc.plot([0, *points.false_positive_rate], [0, *points.recall], **_style(name))
            precision.plot(points.recall, points.precision, **_style(name))
        for axes in (roc, precision):
            axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
            _percent(axes, "x", "y")
    return figure


def eps_sweep(sweep: dict[str, Any]) -> Figure:
    with chart([Panel("The size of the sweep", "eps_max", "Error AUROC")], 3) as (figure, (axes,)):
        for part, label, colour in (
            ("validation", "Validation rows", ORANGE),
            ("evaluated", "These rows", INK),
        ):
            axes.plot(*np.array(sweep[part], np.float64).T, marker="o", color=colour, label=label)
        axes.axvline(sweep["chosen"], color=GREY, linestyle=":", label="In the bundle")
        axes.set_xscale("log")
    return figure


def time_steps(steps: list[dict[str, Any]]) -> Figure:
    shown = ("f1", "review_share", "missed_errors")
    places = np.arange(len(steps))
    ticks = np.unique(np.linspace(0, len(steps) - 1, 5).round().astype(int))
    with chart([Panel(FIGURES[name][0], "", "") for name in shown], 3.2) as (figure, row):
        for axes, name in zip(row, shown, strict=True):
            value, low, high = _columns([step["figures"][name] for step in steps])
            axes.vlines(places, low, high, color=GREY)
            axes.plot(places, value, marker="o", markersize=4, color=INK)
            labels = [steps[tick]["first"][:16] for tick in ticks]
            axes.set_xticks(ticks, labels, rotation=30, ha="right", parse_math=False)
            axes.set_ylim(bottom=0)
        _percent(row[1], "y")
    return figure


def toy(points: Float32s, labels: Bools, mutual_information: Float64s) -> Figure:
    uncertainty = curves.scaled(mutual_information)
    panels = [Panel(f"Threshold {threshold:g}", "", "") for threshold in _TOY_THRESHOLDS]
    with chart(panels, 3.7) as (figure, row):
        for axes, threshold in zip(row, _TOY_THRESHOLDS, strict=True):
            doubted = uncertainty > threshold
            for rows, label, colour, size in (
                (~labels & ~doubted, "Class 0 (generated)", SKY, 3),
                (labels & ~doubted, "Class 1 (generated)", ORANGE, 3),
                (doubted, "Uncertain under MC-AA", GREEN, 9),
            ):
                x, y = points[rows].T
                axes.scatter(x, y, s=size, color=colour, label=label, linewidths=0)
    return figure
