"""riskline models"""

from pathlib import Path
from typing import Annotated

import typer

from riskline.cli import printing
from riskline.cli.options import JsonOption
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.domain.errors import InvalidInputError
from riskline.terminal import print_table
from riskline.v1.models_pb2 import CalibrateModelResponse, OperatingPoint, ShadowReport

app = typer.Typer(
    no_args_is_help=True, help="Register, calibrate, shadow, promote and roll back models."
)

_Version = Annotated[str, typer.Argument(help="From riskline models list.")]
_Name = Annotated[str, typer.Option(metavar="NAME", help="Where the service has several models.")]


@app.command("list")
@with_remote
def list_versions(remote: Remote, model_name: _Name = "", as_json: JsonOption = False) -> None:
    """List the stored versions, with each shadow's comparison to the live one."""
    versions = list(remote.connect().list_model_versions(model_name))
    if as_json:
        for version in versions:
            printing.print_json(version)
        return
    print_table(
        ["model", "version", "registered (UTC)", "role", "as shadow of the live version"],
        (
            [
                item.name,
                item.version,
                printing.clock(item.create_time),
                "live" if item.live else "shadow" if item.shadow else "",
                _comparison(item.shadow_report),
            ]
            for item in versions
        ),
    )


@app.command()
@with_remote
def register(remote: Remote, bundle: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Verify and store a bundle, and print its version."""
    print(remote.connect().register_model(bundle))


@app.command()
@with_remote
def calibrate(
    remote: Remote,
    hold_share: Annotated[
        float, typer.Option(metavar="SHARE", help="To hold by REVIEW or FLAG, such as 0.01.")
    ],
    chain: Annotated[
        str, typer.Option(metavar="NAME", help="Set this chain's own, and bring it into scope.")
    ] = "",
    model_name: _Name = "",
    as_json: JsonOption = False,
) -> None:
    """Register a version whose thresholds would have held a share of your own deposits."""
    made = remote.connect(timeout=PATIENCE).calibrate_model(
        hold_share, chain=chain, name=model_name
    )
    if as_json:
        printing.print_json(made)
    else:
        _print_calibration(made)


@app.command()
@with_remote
def export(
    remote: Remote, version: _Version, out: Annotated[Path, typer.Option(metavar="DIR")]
) -> None:
    """Write a stored version to a folder."""
    remote.connect().export_model(version, out)
    print(f"Wrote {version} to {out}.")


@app.command()
@with_remote
def shadow(
    remote: Remote,
    version: _Version = "",
    stop: Annotated[bool, typer.Option("--stop", help="Stop shadowing.")] = False,
    model_name: _Name = "",
) -> None:
    """Have a version score live traffic, without affecting callers."""
    if bool(version) == stop:
        raise InvalidInputError("give a version or --stop")
    remote.connect().shadow_model(version, name=model_name)
    print("Shadowing stopped." if stop else f"{version} is the shadow; see riskline models list.")


@app.command()
@with_remote
def promote(remote: Remote, version: _Version) -> None:
    """Make a version live on every replica."""
    model = remote.connect().promote_model(version)
    print(f"{model.name} now serves {model.version}.")


@app.command()
@with_remote
def rollback(remote: Remote, model_name: _Name = "") -> None:
    """Undo the latest promotion."""
    model = remote.connect().roll_back_model(model_name)
    print(f"{model.name} now serves {model.version}.")


def _print_calibration(made: CalibrateModelResponse) -> None:
    total = made.after.clear + made.after.review + made.after.flag

    def column(point: OperatingPoint) -> dict[str, str]:
        counts = {
            "CLEAR": point.clear,
            "REVIEW": point.review,
            "FLAG": point.flag,
            "held": point.review + point.flag,
        }
        names = [field.name for field in point.thresholds.DESCRIPTOR.fields]
        limits = {name: f"{getattr(point.thresholds, name):.6g}" for name in names}
        return limits | {name: f"{rows:,} ({rows / total:.2%})" for name, rows in counts.items()}

    print(f"The model's own routes on {total:,} deposits, before lists, exposure and rules:\n")
    before, after = column(made.before), column(made.after)
    print_table(["", "live", "calibrated"], ([name, before[name], after[name]] for name in before))
    if made.out_of_range:
        print(f"Of those held, {made.out_of_range:,} are out of range, which no threshold moves.")
    if thin := made.thin_history:
        in_all = (thin + made.after.review + made.after.flag) / (thin + total)
        print(f"Another {thin:,} are held for a thin history, which makes {in_all:.2%} in all.")
    if made.was_advisory:
        print(
            "The score is advisory on this chain now, and would start to hold. Calibration sets "
            "how much it holds, and cannot show that it holds the right deposits."
        )
    print(f"Registered {made.name} {made.version}, which is not live. Next:")
    print(f"  riskline models shadow {made.version}")
    print(f"  riskline models promote {made.version}")


def _comparison(report: ShadowReport) -> str:
    if not (rows := report.compared_rows):
        return f"{report.shed_rows:,} rows shed" if report.shed_rows else ""
    return (
        f"{report.disagreed_rows / rows:.1%} of {rows:,} routes differ; reviews "
        f"{report.shadow_review_rows / rows:.1%} against {report.live_review_rows / rows:.1%}; "
        f"{report.shed_rows:,} rows shed"
    )
