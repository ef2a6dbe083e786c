"""Options that several commands share."""

from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from riskline.domain import chains
from riskline.domain.errors import InvalidInputError, quoted
from riskline.engines.base import Device, Runtime
from riskline.files.decimal_mark import DecimalMark

DEFAULT_SERVER = "127.0.0.1:50051"
DEFAULT_DATABASE = "sqlite:///riskline.db"


class Unit(StrEnum):
    ETHER = "ether"
    WEI = "wei"


def _read_time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise InvalidInputError(
            f"--at {quoted(text)} is not a time; write it as 2024-03-01T14:30:00, which is UTC, "
            "or add a zone such as +02:00"
        ) from None
    if not 1970 <= time.year < 9999:
        raise InvalidInputError(f"--at {quoted(text)} is out of range; check its year")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


AtOption = Annotated[
    datetime | None,
    typer.Option(
        "--at", metavar="TIME", parser=_read_time, help="As it was then. Without a zone, UTC."
    ),
]
UnitOption = Annotated[
    Unit,
    typer.Option(case_sensitive=False, help="Of a plain table's amounts. Exports fix their own."),
]
ChainOption = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="Such as tron or base, or an EVM chain's id. Default: as the addresses imply.",
        callback=lambda text: text and chains.parse(text),
    ),
]
ModelOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A bundle. Default: the shipped Ethereum model.")
]
ModelNameOption = Annotated[
    str, typer.Option(metavar="NAME", help="Which model, where the service has several.")
]
DeviceOption = Annotated[
    Device, typer.Option(envvar="RISKLINE_DEVICE", help="cuda runs on CUDA or refuses to start.")
]
EngineOption = Annotated[
    Runtime, typer.Option(envvar="RISKLINE_ENGINE", help="torch needs the train extra.")
]
DatabaseOption = Annotated[
    str, typer.Option(envvar="RISKLINE_DATABASE", metavar="URL", help="SQLite or PostgreSQL.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Write JSON.")]
DecimalOption = Annotated[
    DecimalMark | None, typer.Option(help="The file's decimal mark, where it is ambiguous.")
]
DataOption = Annotated[
    Path, typer.Option(metavar="PATH", help="Labelled rows: CSV, Excel, Parquet or JSON.")
]
SplitsOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Ids, and columns of train, validation or test."),
]
SplitOption = Annotated[str | None, typer.Option(metavar="NAME", help="The column of --splits.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Makes a run repeatable.")]


def check_model_choice(model: Path | None, model_name: str, server: str | None) -> None:
    if model is not None and server is not None:
        raise InvalidInputError(
            "give --model or --server, not both; --model-name picks on a server"
        )
    if model_name and server is None:
        raise InvalidInputError("--model-name needs --server; give a local bundle with --model")
