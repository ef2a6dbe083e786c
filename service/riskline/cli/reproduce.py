"""riskline reproduce"""

from pathlib import Path
from typing import Annotated, Any

import typer

from riskline import terminal
from riskline.cli.options import DataOption
from riskline.cli.train import require_extra

app = typer.Typer(no_args_is_help=True, help="Repeat the papers' experiments.")

_SHOWN = ("f1", "calibration_error", "error_auroc", "review_share", "missed_errors")


@app.command()
def ethereum(
    data: DataOption,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write figures and charts.")],
    splits: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Addresses, and the columns split0 to split4."),
    ] = None,
) -> None:
    """The MC-AA paper's Ethereum comparison, with and without the data's leaks."""
    require_extra("compare", "torch", "lightgbm", "matplotlib", "onnxscript", "gpytorch")
    from riskline.studies.comparison import ethereum as study
    from riskline.training.recipe import load_recipe

    recipes = load_recipe("ethereum-paper"), load_recipe("ethereum")
    with terminal.progress() as advance:
        results = study.reproduce(data, splits, *recipes, out, advance)
    for experiment in results.values():
        _print_experiment(experiment)
    print(f"The paper reports an error AUROC of {study.PAPERS_ERROR_AUROC} for MC-AA.")
    print(f"Wrote results.json and the charts to {out}.")


def _print_experiment(experiment: dict[str, Any]) -> None:
    from riskline.training.measures import FIGURES, METHODS, written

    def spread(name: str, figure: dict[str, float | None]) -> str:
        return f"{written(name, figure['mean'])} ({written(name, figure['sd'])})"

    print(f"{experiment['title']}. Mean (sd) of {len(experiment['splits'])} splits.")
    terminal.print_table(
        ["", *(FIGURES[name][0] for name in _SHOWN)],
        (
            [METHODS[method], *(spread(name, figures[name]) for name in _SHOWN)]
            for method, figures in experiment["methods"].items()
        ),
    )
