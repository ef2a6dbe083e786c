"""The MC-AA paper's Ethereum comparison, and the served recipe against LightGBM."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from riskline.evaluation.bundle_run import BundleRun
from riskline.evaluation.report import charts
from riskline.evaluation.report.canvas import png
from riskline.studies.comparison.baselines import lightgbm
from riskline.studies.comparison.methods import compare
from riskline.studies.comparison.toy import toy
from riskline.training import measures, pipeline
from riskline.training.dataset import Dataset, read_dataset
from riskline.training.gaps import with_gaps
from riskline.training.measures import FIGURES, Figures, Judged
from riskline.training.progress import Advance, within
from riskline.training.recipe import Recipe
from riskline.training.splits import (
    Split,
    SplitChoice,
    check_classes,
    check_parts,
    check_test_rows,
    split_rows,
)

REPEATS = 5
REVIEW_SHARE = 0.1
PAPERS_ERROR_AUROC = 0.88

EXPERIMENTS = {
    "paper_protocol": "The paper's recipe and protocol: every row, median fill, random splits",
    "leak_free": "The paper's recipe on the leak-free protocol",
    "compressed": "The same, on features compressed as in the ethereum recipe",
    "served": "The ethereum recipe under its served policy, on the leak-free protocol",
}


class Run(NamedTuple):
    """The methods of one experiment, on one split."""

    experiment: str
    split: str
    judged: dict[str, Judged]
    review_share: float


def reproduce(
    path: Path,
    splits_file: Path | None,
    paper: Recipe,
    product: Recipe,
    out: Path,
    advance: Advance,
    repeats: int = REPEATS,
) -> dict[str, Any]:
    """Writes results.json and the charts into `out`, and returns the results."""
    advance("Reading", 0)
    data = read_dataset(path, product.data, [])
    check_classes(data)
    choices = [
        SplitChoice(splits_file, f"split{n}") if splits_file else None for n in range(repeats)
    ]
    # Bad input is refused before any training.
    leak_free = [split_rows(data, c, n, [], drop_repeats=True) for n, c in enumerate(choices)]
    for split in leak_free:
        check_parts(split)
        check_test_rows(split)
    out.mkdir(parents=True, exist_ok=True)
    (out / "toy.png").write_bytes(png(charts.toy(*toy())))

    finished: list[Run] = []
    for seed, split in enumerate(leak_free):
        report = within(advance, f"Split {seed + 1} of {repeats}")
        finished += _runs(papers_split(data, seed), split, paper, product, seed, report)
    results = _summary(finished)
    (out / "results.json").write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    for run in finished[: len(EXPERIMENTS)]:
        stem = run.experiment.replace("_", "-")
        (out / f"{stem}-thresholds.png").write_bytes(png(charts.by_threshold(run.judged)))
        (out / f"{stem}-detection.png").write_bytes(png(charts.detection(run.judged)))
    return results


def _runs(
    leaky: Split, clean: Split, paper: Recipe, product: Recipe, seed: int, advance: Advance
) -> Iterator[Run]:
    network = paper.network.model_copy(update={"compression": product.network.compression})
    for name, recipe, split in (
        ("paper_protocol", paper, leaky),
        ("leak_free", paper, clean),
        ("compressed", paper.model_copy(update={"network": network}), clean),
    ):
        yield Run(name, split.description, compare(recipe, split, seed, advance), REVIEW_SHARE)
    served = BundleRun(pipeline.train(product, clean, seed, advance=advance).bundle, clean.test)
    with pipeline.repeatable(seed, clean.train):
        trees = lightgbm(with_gaps(clean.train, product.data), seed)(clean.test)
    judged = {"served": served.judged, "served_confidence": served.by_confidence, "lightgbm": trees}
    yield Run("served", clean.description, judged, served.review_share)


def papers_split(data: Dataset, seed: int) -> Split:
    """Repeated rows stay in and blanks take the median, both of which leak the label."""
    medians = np.nanmedian(np.where(data.blank & ~data.blank.all(axis=0), np.nan, data.features), 0)
    filled = replace(data, features=np.where(data.blank, medians, data.features))
    order = np.random.default_rng(seed).permutation(len(data))
    cuts = [round(share * len(data)) for share in (0.7, 0.8)]
    train, validation, test = map(filled.take, np.split(order, cuts))
    return Split(train, validation, test, "at random")


def _summary(finished: list[Run]) -> dict[str, Any]:
    """For each experiment, method and figure: its value on each split, their mean and spread."""
    results: dict[str, Any] = {}
    for experiment, title in EXPERIMENTS.items():
        own = [run for run in finished if run.experiment == experiment]
        methods = {
            name: over_splits([measures.figures(r.judged[name], r.review_share) for r in own])
            for name in measures.METHODS
            if name in own[0].judged
        }
        results[experiment] = {"title": title, "splits": [r.split for r in own], "methods": methods}
    return results


def over_splits(splits: list[Figures]) -> dict[str, Any]:
    spread = {}
    for name in FIGURES:
        values = [figures[name] for figures in splits]
        known = [value for value in values if value is not None]
        spread[name] = {
            "mean": float(np.mean(known)) if known else None,
            "sd": float(np.std(known, ddof=1)) if len(known) > 1 else None,
            "splits": values,
        }
    return spread
