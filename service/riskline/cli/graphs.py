"""riskline demo-graph and riskline reproduce elliptic"""

from __future__ import annotations

import shlex
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riskline import terminal
from riskline.cli.train import GRAPH_TRAINING, print_figures, require_extra

if TYPE_CHECKING:
    from riskline.studies.elliptic_tables import Predictions

_FULL_NODES = 203_769


def demo_graph(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the model and files.")],
) -> None:
    """Train a graph model on generated data, and write a generated graph to score with it."""
    require_extra("train", *GRAPH_TRAINING)
    from riskline.training.graphs import demo, generated

    with terminal.progress() as advance:
        trained = demo.write_demo(out, advance)
    print_figures(trained.figures)
    model, nodes, edges = (shlex.quote(str(out / n)) for n in (demo.MODEL, demo.NODES, demo.EDGES))
    print(generated.NOTICE)
    print(f"Try it with: riskline score {nodes} --edges {edges} --model {model}")


def elliptic(
    data: Annotated[
        Path, typer.Option(metavar="PATH", help="The folder or zip of the three Elliptic files.")
    ],
    seeds: Annotated[int, typer.Option(min=1, max=100, help="How many runs to average.")] = 1,
    ablations: Annotated[bool, typer.Option(help="Also train the paper's nine variants.")] = True,
) -> None:
    """Both papers' Bitcoin tables beside ours, with random forests and F1 per time step."""
    require_extra("compare", *GRAPH_TRAINING, "gpytorch")
    from riskline.studies import elliptic_tables
    from riskline.training.graphs.reading import read_elliptic
    from riskline.training.measures import METHODS
    from riskline.training.progress import within
    from riskline.training.recipe import load_recipe

    gcn, mlp = load_recipe("elliptic-temporal-gcn"), load_recipe("elliptic-mlp")
    variants = {
        elliptic_tables.ablation_name(*row[:2]): row
        for row in elliptic_tables.ABLATIONS
        if ablations
    }
    networks = {elliptic_tables.TEMPORAL_GCN: gcn, elliptic_tables.MLP: mlp}
    networks |= {name: elliptic_tables.with_layers(gcn, *row[:2]) for name, row in variants.items()}
    runs: dict[str, list[Predictions]] = defaultdict(list)
    aurocs = []
    with terminal.progress() as advance:
        advance("Reading", 0)
        graph = read_elliptic(data, aggregated=True)
        for seed in range(seeds):
            report = within(advance, f"Run {seed + 1} of {seeds}")
            split = elliptic_tables.study_split(graph, seed)
            for name, predictions in elliptic_tables.classify(graph, networks, split, seed, report):
                runs[name].append(predictions)
            aurocs.append(elliptic_tables.error_aurocs(graph, mlp, split, seed, report))

    print(f"{len(graph):,} nodes, split {split.description}. Mean (sd) of {seeds} runs.")
    if len(graph) != _FULL_NODES:
        print("This is not the full data set, so ours cannot be compared with the papers' figures.")
    main = {name: found for name, found in runs.items() if name not in variants}
    papers = {
        elliptic_tables.TEMPORAL_GCN: (elliptic_tables.PAPERS_ACCURACY, elliptic_tables.PAPERS_F1)
    }
    _print_classifiers("Temporal-GCN paper: classifiers", main, papers)
    if variants:
        accuracies = {name: (row[2], None) for name, row in variants.items()}
        _print_classifiers("Ablations", {name: runs[name] for name in variants}, accuracies)
    _print_steps(main)
    terminal.print_table(
        ["MC-AA paper: error AUROC", "Ours", "Paper"],
        (
            [
                METHODS[m],
                _spread(run[m] for run in aurocs),
                elliptic_tables.PAPERS_ERROR_AUROC.get(m, ""),
            ]
            for m in aurocs[0]
        ),
    )


def _print_classifiers(
    title: str, runs: dict[str, list[Predictions]], papers: Mapping[str, tuple[float | None, ...]]
) -> None:
    def row(name: str) -> list[str]:
        accuracy, f1 = (f"{value:g}" if value else "" for value in papers.get(name, (None, None)))
        ours = _spread((run.accuracy() for run in runs[name]), 4)
        return [name, ours, accuracy, _spread(run.f1() for run in runs[name]), f1]

    print()
    terminal.print_table([title, "Accuracy", "Paper", "F1", "Paper"], map(row, runs))


def _print_steps(runs: dict[str, list[Predictions]]) -> None:
    steps = sorted({int(step) for run in next(iter(runs.values())) for step in run.steps})
    terminal.print_table(
        ["F1 at time step", *runs],
        (
            [str(step), *(_spread(run.f1(step) for run in found) for found in runs.values())]
            for step in steps
        ),
    )


def _spread(values: Iterable[float | None], digits: int = 3) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "n/a"
    deviation = f" ({statistics.stdev(known):.{digits}f})" if len(known) > 1 else ""
    return f"{statistics.mean(known):.{digits}f}{deviation}"
