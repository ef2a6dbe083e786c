"""riskline score"""

from pathlib import Path
from typing import Annotated

import typer

from riskline.bundle import shipped
from riskline.cli.options import DecimalOption, DeviceOption, EngineOption
from riskline.cli.remote import Remote, with_remote
from riskline.domain.errors import InvalidInputError
from riskline.engines.base import Device, Runtime


@with_remote
def score(
    remote: Remote,
    file: Annotated[Path, typer.Argument(help="CSV, Parquet or JSON Lines.")],
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A bundle. Default: the shipped Ethereum model."),
    ] = None,
    edges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Links between the rows, for a graph model.")
    ] = None,
    model_name: Annotated[
        str, typer.Option(metavar="NAME", help="Which model, where the service has several.")
    ] = "",
    id_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Default: transaction_id, id, or the model's own."),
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
    from riskline.cli import file_scoring, scoring_backends

    if model is not None and remote.server is not None:
        raise InvalidInputError(
            "give --model or --server, not both; --model-name picks on a server"
        )
    if model_name and remote.server is None:
        raise InvalidInputError("--model-name needs --server; give a local bundle with --model")
    backend: scoring_backends.Backend = (
        scoring_backends.Local(model or shipped.BUNDLE, engine, device)
        if remote.server is None
        else scoring_backends.Served(remote.connect(timeout=300), model_name)
    )
    if backend.is_graph != (edges is not None):
        raise InvalidInputError(
            f"model {backend.name} scores graphs; give the links between the rows with --edges"
            if backend.is_graph
            else f"model {backend.name} scores tables and takes no --edges; use a graph model"
        )
    if edges is None:
        file_scoring.score_table(file, backend, id_column, decimal, explain=explain)
    else:
        file_scoring.score_graph(file, edges, backend, id_column, decimal, explain=explain)
