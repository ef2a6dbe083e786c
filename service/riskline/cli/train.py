"""riskline train"""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riskline import terminal
from riskline.cli.options import (
    ChainOption,
    DecimalOption,
    SeedOption,
    SplitOption,
    SplitsOption,
    Unit,
    UnitOption,
)
from riskline.domain.errors import InvalidInputError
from riskline.files.decimal_mark import DecimalMark

if TYPE_CHECKING:
    from riskline.training.sources import Sources

TransfersOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="The histories of --addresses. Repeat it for more files."),
]
AddressesOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The columns address, label and, optionally, part."),
]

TRAINING = ("torch", "lightgbm", "onnxscript", "sklearn")
GRAPH_TRAINING = (*TRAINING, "torch_geometric")


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if importlib.util.find_spec(module) is None]:
        raise InvalidInputError(
            f"this command needs {missing[0]}; in the checkout, run: "
            f".venv/bin/pip install -c constraints.txt -e '.[{extra}]'"
        )


def checked_sources(
    data: Path | None,
    splits: Path | None,
    split: str | None,
    decimal: DecimalMark | None,
    transfers: list[Path] | None,
    addresses: Path | None,
    unit: Unit = Unit.ETHER,
    chain: str = "",
) -> "Sources":
    from riskline.training.sources import Sources
    from riskline.training.splits import split_choice

    if bool(transfers) != bool(addresses):
        raise InvalidInputError("--transfers FILE and --addresses FILE go together; give both")
    if not data and not addresses:
        raise InvalidInputError("give --data, or --transfers with --addresses, or all three")
    if not data and splits:
        raise InvalidInputError("--splits divides --data; give --addresses a part column instead")
    return Sources(
        table=data,
        choice=split_choice(splits, split),
        decimal=decimal,
        transfers=transfers or (),
        addresses=addresses,
        wei=unit is Unit.WEI,
        chain=chain,
    )


def nodes_path(sources: "Sources") -> Path:
    if sources.table is None or sources.addresses:
        raise InvalidInputError("a graph's nodes come from --data; leave out --transfers")
    return sources.table


def train(
    recipe: Annotated[
        str,
        typer.Argument(
            help="deposits, ethereum, ethereum-paper, table, graph, elliptic-temporal-gcn, "
            "elliptic-mlp, or a TOML file."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the bundle.")],
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="Labelled rows or nodes (CSV, Parquet or JSON Lines), or the Elliptic folder.",
        ),
    ] = None,
    transfers: TransfersOption = None,
    addresses: AddressesOption = None,
    edges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A graph's paying and spending ids.")
    ] = None,
    splits: SplitsOption = None,
    split: SplitOption = None,
    seed: SeedOption = 0,
    name: Annotated[
        str | None, typer.Option(help="The model's name in calls. Default: the recipe's.")
    ] = None,
    label_column: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    illicit: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Which of two label names is illicit.")
    ] = None,
    id_column: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    time_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Train on the past, test on the future.")
    ] = None,
    group_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Keep each group within one part.")
    ] = None,
    review_budget: Annotated[
        float | None, typer.Option(help="The share of rows to review. Default: 0.1.")
    ] = None,
    max_error_rate: Annotated[
        float | None, typer.Option(help="Instead, bound the error rate of automatic decisions.")
    ] = None,
    hold_share: Annotated[
        float | None,
        typer.Option(help="Instead, the share of licit deposits to hold, by REVIEW or FLAG."),
    ] = None,
    flag_share: Annotated[
        float | None, typer.Option(help="With a hold share: the share of licit deposits to flag.")
    ] = None,
    unit: UnitOption = Unit.ETHER,
    chain: ChainOption = "",
    decimal: DecimalOption = None,
) -> None:
    """Train a model, tune its sweep and thresholds, and write a bundle."""
    require_extra("train", *TRAINING)
    from riskline.bundle import folder
    from riskline.training.recipe import load_recipe

    if review_budget is not None and max_error_rate is not None:
        raise InvalidInputError("give --review-budget or --max-error-rate, not both")
    columns = {
        "label_column": label_column,
        "illicit": illicit,
        "id_column": id_column,
        "time_column": time_column,
        "group_column": group_column,
    }
    routing = {
        "review_budget": review_budget,
        "max_error_rate": max_error_rate,
        "hold_share": hold_share,
        "flag_share": flag_share,
    }
    chosen = load_recipe(recipe, {"name": name, "data": columns, "routing": routing})
    if chosen.routing.hold_share and review_budget is not None:
        raise InvalidInputError("a hold share replaces --review-budget; give --hold-share alone")
    if flag_share is not None and not chosen.routing.hold_share:
        raise InvalidInputError("--flag-share is a part of --hold-share; give that too")
    if chosen.data.elliptic and edges is None and any(columns.values()):
        raise InvalidInputError("the Elliptic files have fixed columns; name none of them")
    folder.check_destination(out)

    from riskline.training.card import routing_basis
    from riskline.training.sources import train_from_files

    sources = checked_sources(data, splits, split, decimal, transfers, addresses, unit, chain)
    with terminal.progress() as advance:
        if chosen.graph or chosen.data.elliptic or edges:
            require_extra("train", *GRAPH_TRAINING)
            from riskline.training.graphs.node_sources import train_from_graph_files

            bundle, figures = train_from_graph_files(
                chosen,
                nodes_path(sources),
                edges,
                sources.choice,
                seed,
                decimal,
                terminal.note,
                advance,
            )
        else:
            bundle, figures = train_from_files(chosen, sources, seed, terminal.note, advance)
    folder.save(bundle, out)
    print_figures(figures)
    print(routing_basis(chosen, bundle.manifest.training["error_bound"]))
    print(f"Wrote {chosen.name} {bundle.version}. Serve it with: riskline serve --model {out}")


def print_figures(figures: dict[str, dict[str, float | None]]) -> None:
    from riskline.training.measures import side_by_side

    terminal.print_table(["", *figures], side_by_side(figures))
