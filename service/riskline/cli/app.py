"""The `riskline` command. Commands import their heavy parts when they run, so help is quick."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from riskline.cli import (
    assets,
    check,
    decisions,
    demo,
    erase,
    evaluate,
    graphs,
    keys,
    labels,
    lists,
    models,
    policy,
    replay,
    reproduce,
    retrain,
    review,
    score,
    screen,
    serve,
    simulate,
    store,
    train,
    transfers,
    webhooks,
)
from riskline.domain.errors import RisklineError, quoted

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve.serve)
app.command()(screen.screen)
app.command()(check.check)
app.command()(score.score)
app.add_typer(transfers.app, name="transfers")
app.add_typer(assets.app, name="assets")
app.add_typer(assets.prices_app, name="prices")
app.add_typer(lists.app, name="lists")
app.add_typer(policy.app, name="policy")
app.add_typer(review.app, name="review")
app.add_typer(decisions.app, name="decisions")
app.add_typer(labels.app, name="labels")
app.command()(demo.demo)
app.add_typer(models.app, name="models")
app.command()(replay.replay)
app.add_typer(keys.app, name="keys")
app.add_typer(webhooks.app, name="webhooks")
app.add_typer(store.app, name="store")
app.command()(erase.erase)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(retrain.retrain)
app.command()(simulate.simulate)
app.command()(graphs.demo_graph)
reproduce.app.command()(graphs.elliptic)
app.add_typer(reproduce.app, name="reproduce")


def _print_version(asked: bool) -> None:
    if asked:
        print(version("riskline"))
        raise typer.Exit


@app.callback()
def _riskline(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Risk scores for crypto transactions, with how far to trust each one."""


def main() -> None:
    # Results are data for other programs, so they must not depend on the locale.
    sys.stdout.reconfigure(encoding="utf-8", newline="\n")  # type: ignore[union-attr]
    # Below this level gRPC writes lines of its own between our JSON logs.
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    try:
        app(prog_name="riskline")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except UnicodeEncodeError as error:
        # Python keeps the bytes of an argument that it cannot decode, and no message can hold them.
        sys.exit(
            f"riskline: the text {quoted(error.object)} is not UTF-8; save or type it as UTF-8"
        )
    except (RisklineError, OSError) as error:
        sys.exit("riskline: " + " ".join(str(error).splitlines()))
