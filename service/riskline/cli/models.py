"""riskline models"""

from pathlib import Path
from typing import Annotated

import typer

from riskline.cli import printing
from riskline.cli.options import JsonOption
from riskline.cli.remote import Remote, with_remote
from riskline.cli.terminal import print_table
from riskline.domain.errors import InvalidInputError
from riskline.v1.models_pb2 import ShadowReport

app = typer.Typer(no_args_is_help=True, help="Register, shadow, promote and roll back models.")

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


def _comparison(report: ShadowReport) -> str:
    if not (rows := report.compared_rows):
        return f"{report.shed_rows:,} rows shed" if report.shed_rows else ""
    return (
        f"{report.disagreed_rows / rows:.1%} of {rows:,} routes differ; reviews "
        f"{report.shadow_review_rows / rows:.1%} against {report.live_review_rows / rows:.1%}; "
        f"{report.shed_rows:,} rows shed"
    )
