"""riskline evaluate"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from riskline import terminal
from riskline.cli.options import (
    ChainOption,
    DecimalOption,
    JsonOption,
    SplitOption,
    SplitsOption,
    Unit,
    UnitOption,
)
from riskline.cli.train import (
    AddressesOption,
    TransfersOption,
    checked_sources,
    nodes_path,
    require_extra,
)
from riskline.domain.errors import InvalidInputError

Column = Annotated[
    str | None, typer.Option(metavar="NAME", help="Default: the one used in training.")
]


def evaluate(
    model: Annotated[Path, typer.Argument(metavar="DIR", help="A bundle from riskline train.")],
    data: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Labelled rows or nodes, or the Elliptic folder."),
    ] = None,
    transfers: TransfersOption = None,
    addresses: AddressesOption = None,
    edges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A graph's paying and spending ids.")
    ] = None,
    splits: SplitsOption = None,
    split: SplitOption = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a report with charts.")
    ] = None,
    volume: Annotated[
        int, typer.Option(min=1, max=10**9, metavar="N", help="Deposits a day, to count cases.")
    ] = 20_000,
    illicit_share: Annotated[
        float, typer.Option(metavar="SHARE", help="Of those deposits, as you assume it.")
    ] = 0.001,
    as_json: JsonOption = False,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also train the paper's methods and LightGBM.")
    ] = False,
    label_column: Column = None,
    illicit: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Which of two label names is illicit.")
    ] = None,
    id_column: Column = None,
    time_column: Column = None,
    unit: UnitOption = Unit.ETHER,
    chain: ChainOption = "",
    decimal: DecimalOption = None,
) -> None:
    """Measure a bundle on labelled rows: its predictions, its uncertainty and what slips past."""
    require_extra("train", "torch", "lightgbm", "matplotlib", "jinja2", "sklearn")
    if compare:
        require_extra("compare", "gpytorch")
    if not 0 <= illicit_share <= 1:
        raise InvalidInputError(f"--illicit-share is {illicit_share:g}; give a share from 0 to 1")
    if report is not None:
        _check_report_path(report)
    from riskline.bundle import folder

    bundle = folder.load(model)

    from riskline.evaluation.deposits import deposit_findings
    from riskline.evaluation.report.findings import gather
    from riskline.evaluation.report.holds import Volume
    from riskline.training.recipe import Recipe
    from riskline.training.sources import held_out_rows

    columns = {
        "label_column": label_column,
        "illicit": illicit,
        "id_column": id_column,
        "time_column": time_column,
    }
    with terminal.progress() as advance:
        advance("Reading", 0)
        sources = checked_sources(data, splits, split, decimal, transfers, addresses, unit, chain)
        recipe = Recipe.model_validate(bundle.manifest.training["recipe"])
        if recipe.graph or recipe.data.elliptic or edges:
            from riskline.training.graphs.node_sources import held_out_nodes

            held_out = held_out_nodes(
                bundle, nodes_path(sources), edges, sources.choice, columns, decimal
            )
        else:
            held_out = held_out_rows(bundle, sources, columns)
        others = trees = None
        if compare:
            from riskline.studies.comparison.methods import compare_with_paper

            others, trees = compare_with_paper(recipe, held_out, advance)
        findings = gather(
            bundle,
            held_out,
            sources.name,
            others,
            trees,
            advance,
            volume=Volume(volume, illicit_share),
        )
        if recipe.data.moments:
            advance("Measuring what is held", 0)
            findings.document["deposits"] = deposit_findings(bundle, held_out)
    for warning in findings.document["warnings"]:
        terminal.note(warning)
    if as_json:
        print(json.dumps(findings.document, allow_nan=False))
    else:
        _print_tables(findings.document)
    if report is not None:
        from riskline.evaluation.report.page import render

        report.write_text(render(findings), encoding="utf-8", errors="replace")
        terminal.note(f"Wrote {report}.")


def _check_report_path(report: Path) -> None:
    # The suffix keeps a slip of the hand from overwriting the data.
    if report.suffix.lower() not in (".html", ".htm") or report.is_dir():
        raise InvalidInputError(f"--report {report} must name a file that ends in .html")
    if not report.parent.is_dir():
        raise InvalidInputError(f"--report {report}: its folder does not exist; create it")


def _print_deposits(found: dict[str, Any]) -> None:
    from riskline.evaluation.dust import RECEIPTS
    from riskline.training.measures import HOLD_FIGURES

    def cell(figure: dict[str, float | None], form: str = ".1%") -> str:
        if figure["value"] is None:
            return "n/a"
        return f"{figure['value']:{form}} ({figure['low']:{form}} to {figure['high']:{form}})"

    terminal.print_table(
        ["Deposits", "Addresses", *(title for title, _ in HOLD_FIGURES.values()), "AUROC"],
        (
            [
                terminal.inert(title),
                f"{view['addresses']:,}",
                *(cell(view["figures"][name]) for name in HOLD_FIGURES),
                cell(view["figures"]["auroc"], ".3f"),
            ]
            for title, view in found["holds"].items()
        ),
    )
    names = ("mutual_information", "confidence", "both")
    terminal.print_table(
        ["Errors caught, reviewing", "Mutual information", "Plain confidence", "Both"],
        (
            [f"{row['review_share']:.0%}", *(cell(row[name]) for name in names)]
            for row in found["errors_caught"]
        ),
    )
    names = ("routes_changed", "licit_held", "illicit_held")
    terminal.print_table(
        [f"After {RECEIPTS} generated receipts of", "Routes changed", "Licit held", "Illicit held"],
        ([f"{row['size']:g}", *(cell(row[name]) for name in names)] for row in found["dust"]),
    )


def _print_tables(document: dict[str, Any]) -> None:
    from riskline.evaluation.intervals import spanned
    from riskline.evaluation.report.holds import sentence
    from riskline.training.measures import BY_SOURCE, FIGURES

    def titles(names: tuple[str, ...]) -> list[str]:
        return [FIGURES[name][0] for name in names]

    def cells(names: tuple[str, ...], figures: dict[str, Any]) -> list[str]:
        return [spanned(name, figures[name]) for name in names]

    data, methods = document["data"], document["methods"]
    served, missed = methods["served"], ("missed_errors", "missed_illicit")
    print(
        terminal.inert(f"{document['model']} {document['model_version']} on {data['part']}:"),
        f"{data['rows']:,} rows, {data['illicit']:,} illicit.",
        f"Brackets hold {document['intervals']['confidence']:.0%} intervals.\n",
    )
    if document["holds"]:
        print(sentence(document["holds"]), end="\n\n")
    if "deposits" in document:
        _print_deposits(document["deposits"])
    terminal.print_table(
        ["", served["title"]],
        ([FIGURES[name][0], spanned(name, value)] for name, value in served["figures"].items()),
    )
    for method in ("served", "lightgbm"):
        if views := [view for view in document["by_source"] if method in view]:
            terminal.print_table(
                [methods[method]["title"], "Rows", *titles(BY_SOURCE)],
                ([v["title"], f"{v['rows']:,}", *cells(BY_SOURCE, v[method])] for v in views),
            )
    names = ("f1", "error_auroc", "missed_errors")
    terminal.print_table(
        ["At the same review share", *titles(names)],
        ([method["title"], *cells(names, method["figures"])] for method in methods.values()),
    )
    terminal.print_table(
        ["Review budget", *titles(missed)],
        ([f"{point['budget']:.0%}", *cells(missed, point)] for point in served["budgets"]),
    )
    if steps := document["time_steps"]:
        names = ("f1", "review_share", "missed_errors")
        terminal.print_table(
            ["From", "Rows", *titles(names)],
            ([s["first"], f"{s['rows']:,}", *cells(names, s["figures"])] for s in steps),
        )
