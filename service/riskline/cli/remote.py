"""The options that every command needs to reach a service."""

import functools
import getpass
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from riskline.cli.options import DEFAULT_SERVER

if TYPE_CHECKING:
    from riskline.client import Client

# Seconds, for a call that carries thousands of rows.
PATIENCE = 300

_PANEL = "Reaching the service (its API key comes from RISKLINE_API_KEY)"


def _option(*flags: str, about: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=about, rich_help_panel=_PANEL, **settings)


def _pem(variable: str, about: str) -> Any:
    return _option(about=about, envvar=f"RISKLINE_{variable}", metavar="FILE")


class Remote(NamedTuple):
    server: Annotated[
        str | None,
        _option(about=f"Its gRPC address, usually {DEFAULT_SERVER}.", metavar="HOST:PORT"),
    ] = None
    tls: Annotated[
        bool, _option("--tls", about="Use TLS, trusting public authorities.", envvar="RISKLINE_TLS")
    ] = False
    tls_ca: Annotated[Path | None, _pem("TLS_CA", "Use TLS, trusting this authority.")] = None
    client_cert: Annotated[Path | None, _pem("CLIENT_CERT", "For mutual TLS.")] = None
    client_key: Annotated[Path | None, _pem("CLIENT_KEY", "For mutual TLS.")] = None

    def connect(self, reviewer: str = "", **options: Any) -> "Client":
        from riskline.client import Client, Tls

        files = self.tls_ca, self.client_cert, self.client_key
        return Client(
            self.server or os.environ.get("RISKLINE_SERVER") or DEFAULT_SERVER,
            # Never a flag, since other users can read a command line.
            api_key=os.environ.get("RISKLINE_API_KEY"),
            tls=Tls(*files) if self.tls or any(files) else None,
            reviewer=reviewer or login_name(),
            **options,
        )


def with_remote(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `Remote`, which it receives as its first argument."""
    own = list(inspect.signature(command).parameters.values())[1:]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=Remote._field_defaults[name],
            annotation=hint,
        )
        for name, hint in Remote.__annotations__.items()
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        command(Remote(*(values.pop(name) for name in Remote._fields)), **values)

    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return run


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user often has no name.
        return f"uid-{os.getuid()}"
