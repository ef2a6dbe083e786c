"""riskline score"""

from pathlib import Path
from typing import Annotated

import typer

from riskline.bundle import shipped
from riskline.cli.options import (
    DecimalOption,
    DeviceOption,
    EngineOption,
    ModelNameOption,
    ModelOption,
    check_model_choice,
)
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.domain.errors import InvalidInputError
from riskline.engines.base import Device, Runtime


@with_remote
def score(
    remote: Remote,
    file: Annotated[Path, typer.Argument(help="CSV, Excel, Parquet or JSON.")],
    model: ModelOption = None,
    edges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Links between the rows, for a graph model.")
    ] = None,
    model_name: ModelNameOption = "",
    id_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Default: transaction_id, id, or the model's own."),
    ] = None,
    customer_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="For --server. Default: such as customer_id.")
    ] = None,
    time_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="For --server. Default: such as timestamp.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the features that pushed each score most.")
    ] = False,
    decimal: DecimalOption = None,
    device: DeviceOption = Device.AUTO,
    engine: EngineOption = Runtime.ONNX,
) -> None:
    """Score every row of a file, and write CSV to standard output.

    With --server, the service scores the rows and stores its decisions.
    """
    from riskline.jobs import file_scoring, scoring_backends

    check_model_choice(model, model_name, remote.server)
    backend: scoring_backends.Backend = (
        scoring_backends.Local(model or shipped.BUNDLE, engine, device)
        if remote.server is None
        else scoring_backends.Served(remote.connect(timeout=PATIENCE), model_name)
    )
    if backend.is_graph != (edges is not None):
        raise InvalidInputError(
            f"model {backend.name} scores graphs; give the links between the rows with --edges"
            if backend.is_graph
            else f"model {backend.name} scores tables and takes no --edges; use a graph model"
        )
    columns = file_scoring.Columns(id_column, customer_column, time_column)
    if edges is None:
        file_scoring.score_table(file, backend, columns, decimal, explain=explain)
    else:
        file_scoring.score_graph(file, edges, backend, columns, decimal, explain=explain)
