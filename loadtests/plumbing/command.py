"""What the scripts' command lines share."""

import functools
import math
import signal
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from loadtests.plumbing import networks
from loadtests.plumbing.servers import Store
from riskline import terminal
from riskline.domain.errors import InvalidInputError, RisklineError


class Network(StrEnum):
    PAPER = "paper"
    SHIPPED = "shipped"

    @property
    def folder(self) -> Path:
        return networks.PAPER if self is Network.PAPER else networks.SHIPPED

    @property
    def label(self) -> str:
        if self is Network.PAPER:
            return "165-100-81-2 network, T = 21 (generated weights and rows)"
        return "Shipped Ethereum model (generated rows)"


NetworksOption = Annotated[
    list[Network] | None, typer.Option(help="Repeat for several. Default: both.")
]
StoresOption = Annotated[list[Store] | None, typer.Option(help="For deposits. Default: both.")]
RoundsOption = Annotated[int, typer.Option(min=1, max=100, help="Figures are their medians.")]
ServeOption = Annotated[
    str, typer.Option(metavar="FLAGS", help='More flags for riskline serve, such as "--workers 2".')
]
DatabaseOption = Annotated[
    str, typer.Option(metavar="URL", help="A database to fill. Default: a temporary SQLite file.")
]
ConnectionsOption = Annotated[
    int, typer.Option(min=1, max=256, help="Each worker or replica needs at least one.")
]


def run(main: Callable[..., bool]) -> None:
    """Exits with 1 where `main` reports a missed target, and 2 where it could not measure."""
    # Unwinding stops the servers that a script has started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

    def measure(**options: object) -> None:
        for name, given in options.items():
            # An infinite objective could never be missed, and JSON cannot hold it.
            values = given if isinstance(given, list | tuple) else [given]
            if any(isinstance(value, float) and not math.isfinite(value) for value in values):
                raise InvalidInputError(f"--{name.replace('_', '-')} must be a finite number")
        raise typer.Exit(0 if main(**options) else 1)

    app.command()(functools.wraps(main)(measure))
    try:
        app()
    except (RisklineError, OSError) as error:
        terminal.note(str(error))
        sys.exit(2)
