"""riskline simulate"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from riskline import terminal
from riskline.cli.options import DecimalOption, SplitOption, SplitsOption
from riskline.cli.train import require_extra
from riskline.studies.active.strategies import Acquisition, Sampler, strategies

Column = Annotated[str | None, typer.Option(metavar="NAME")]


def simulate(
    recipe: Annotated[str, typer.Argument(help="A table or graph recipe, as for train.")],
    data: Annotated[
        Path, typer.Option(metavar="PATH", help="Labelled rows or nodes, or the Elliptic folder.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The study's folder. The same one resumes it.")
    ],
    edges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A graph's paying and spending ids.")
    ] = None,
    splits: SplitsOption = None,
    split: SplitOption = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="How many times to repeat.")] = 5,
    batch: Annotated[
        int | None, typer.Option(min=1, help="Labels a round. Default: a fifteenth of the pool.")
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(min=2, help="Stop early. Default: use up the pool.")
    ] = None,
    acquisition: Annotated[
        list[Acquisition] | None, typer.Option(help="May be repeated. Default: all.")
    ] = None,
    sampler: Annotated[Sampler | None, typer.Option(help="Default: both.")] = None,
    label_column: Column = None,
    illicit: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Which of two label names is illicit.")
    ] = None,
    id_column: Column = None,
    time_column: Column = None,
    group_column: Column = None,
    decimal: DecimalOption = None,
) -> None:
    """Simulate active learning: how few labels would do, if uncertainty chose them?"""
    require_extra("train", "torch", "torch_geometric", "lightgbm", "matplotlib", "sklearn")
    from riskline.training.recipe import load_recipe

    columns = {
        "label_column": label_column,
        "illicit": illicit,
        "id_column": id_column,
        "time_column": time_column,
        "group_column": group_column,
    }
    chosen = load_recipe(recipe, {"data": columns})

    from riskline.evaluation.report.canvas import png
    from riskline.studies.active import results, simulation
    from riskline.studies.active.inputs import read_learner
    from riskline.training.splits import split_choice

    plan = simulation.Plan(
        strategies(acquisition or [], [sampler] if sampler else []), seeds, batch, rounds
    )
    notes: list[str] = []
    with terminal.progress() as advance:
        advance("Reading", 0)
        learner = read_learner(chosen, data, edges, split_choice(splits, split), decimal, notes)
        for note in notes:
            terminal.note(note)
        found = results.summary(simulation.simulate(learner, plan, out, advance))
    (out / "results.json").write_text(json.dumps(found) + "\n", encoding="utf-8")
    (out / "learning-curves.png").write_bytes(png(results.learning_curves(found, plan.strategies)))
    _print_summary(found)
    print(f"Wrote results.json and learning-curves.png to {out}.")


def _print_summary(found: dict[str, Any]) -> None:
    def share(value: float | None) -> str:
        return "not reached" if value is None else f"{value:.0%}"

    def row(run: dict[str, Any]) -> list[str]:
        by_seed = sorted(run["share_to_catch_up_by_seed"], key=lambda value: value or 2)
        return [
            run["title"],
            share(run["share_to_catch_up"]),
            f"{share(by_seed[0])} to {share(by_seed[-1])}",
            f"{run['mean_f1']:.3f}",
            *("n/a" if p is None else f"{p:.2g}" for p in run["wilcoxon_p"].values()),
            f"{run['training_seconds']:.1f} s",
            f"{run['choosing_seconds']:.1f} s",
        ]

    full = found["full_supervision"]["f1"]
    print(
        f"With all {found['pool']:,} labels, test F1 is {sum(full) / len(full):.3f} "
        f"({min(full):.3f} to {max(full):.3f} by seed). A round adds {found['batch']:,} labels.\n"
        f'"Labels" is the share at which F1 first comes within {found["tolerance"]} of that. '
        "p is Wilcoxon's, against random.\n"
    )
    terminal.print_table(
        ["", "Labels", "By seed", "Mean F1", "p, F1", "p, accuracy", "Training", "Choosing"],
        map(row, found["runs"].values()),
    )
