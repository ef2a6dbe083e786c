"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from riskline.engines.base import Device, Runtime
from riskline.files.decimal_mark import DecimalMark

DEFAULT_SERVER = "127.0.0.1:50051"
DEFAULT_DATABASE = "sqlite:///riskline.db"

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
    Path, typer.Option(metavar="PATH", help="Labelled rows: CSV, Parquet or JSON Lines.")
]
SplitsOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Ids, and columns of train, validation or test."),
]
SplitOption = Annotated[str | None, typer.Option(metavar="NAME", help="The column of --splits.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Makes a run repeatable.")]
