"""The load generator for your own deployment."""

import os
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from loadtests.plumbing import command, metrics, results, rows, traffic
from loadtests.plumbing.channel import Endpoint, tls_context
from loadtests.plumbing.figures import Figure, report
from loadtests.plumbing.generator import MOST_CALLS, Load, Result, offer
from loadtests.plumbing.traffic import Traffic
from riskline import terminal
from riskline.cli.options import DecimalOption
from riskline.cli.remote import Remote
from riskline.client import Model
from riskline.domain import limits
from riskline.domain.errors import InvalidInputError
from riskline.files.decimal_mark import DecimalMark

_MOST_SECONDS, _MOST_RATE = 3600, 10**6


class Kind(StrEnum):
    UNARY = "unary"
    STREAM = "stream"
    BULK = "bulk"
    GRAPH = "graph"


_USUAL_ROWS = {Kind.UNARY: 1, Kind.STREAM: 1, Kind.BULK: 256, Kind.GRAPH: 1000}


def _traffic(
    kind: Kind,
    model: Model,
    size: int | None,
    file: Path | None,
    edges: Path | None,
    decimal: DecimalMark | None,
) -> Traffic:
    if kind is not Kind.GRAPH:
        if edges:
            raise InvalidInputError(f"--edges is for --traffic graph, and this is {kind}")
        if size and size > limits.ROWS_PER_CALL:
            raise InvalidInputError(f"--rows is {size:,}; the limit is {limits.ROWS_PER_CALL:,}")
        features = rows.from_file(file, model, decimal) if file else rows.generated(model)
        size = size or _USUAL_ROWS[kind]
        return traffic.scoring(model, features, size, streamed=kind is Kind.STREAM)
    if not model.HasField("online_thresholds"):
        raise InvalidInputError(f"model {model.name} scores tables; name a graph model in --model")
    if not (file or edges):
        return traffic.graph(model, *rows.generated_graph(model, size or _USUAL_ROWS[kind]))
    if not (file and edges) or size:
        raise InvalidInputError("a graph from files is sent whole; give --file, --edges, no --rows")
    return traffic.graph(model, *rows.graph_from_files(file, edges, model, decimal))


def _steps(load: Load, in_flight: Sequence[int], rates: Sequence[float]) -> list[Load]:
    if in_flight and rates:
        raise InvalidInputError("--in-flight is a closed loop and --rate an open one; give one")
    steps = [replace(load, rate=rate) for rate in rates]
    steps += [replace(load, in_flight=count) for count in in_flight]
    return steps or [load]


def _objectives(
    step: Result,
    latency_ms: Sequence[float | None],
    calls_per_second: float | None,
    error_percent: float,
) -> list[Figure]:
    latencies = {"p50": step.p50_ms, "p99": step.p99_ms, "p99.9": step.p999_ms}
    figures = [
        Figure(name, value, "ms", at_most=bound)
        for (name, value), bound in zip(latencies.items(), latency_ms, strict=True)
    ]
    figures.append(Figure("throughput", step.calls_per_second, "/s", at_least=calls_per_second))
    figures.append(Figure("errors", step.error_percent, "%", at_most=error_percent))
    return [
        figure._replace(name=f"{results.name(step)}: {figure.name}")
        for figure in figures
        if (figure.at_least, figure.at_most) != (None, None)
    ]


def _objective(about: str) -> Any:
    return typer.Option(min=0, help=about, rich_help_panel="Objectives, for every step")


def _pem(variable: str, about: str) -> Any:
    return typer.Option(envvar=f"RISKLINE_{variable}", metavar="FILE", help=about)


def main(
    server: Annotated[str, typer.Argument(metavar="HOST:PORT", help="A deployment of your own.")],
    kind: Annotated[Kind, typer.Option("--traffic")] = Kind.UNARY,
    model: Annotated[str, typer.Option(help="Needed where there are several.")] = "",
    file: Annotated[Path | None, typer.Option(help="Rows or nodes. Default: generated.")] = None,
    edges: Annotated[Path | None, typer.Option(help="The edges between those nodes.")] = None,
    decimal: DecimalOption = None,
    size: Annotated[
        int | None, typer.Option("--rows", min=1, max=limits.GRAPH_NODES, help="In each call.")
    ] = None,
    in_flight: Annotated[
        list[int] | None,
        typer.Option(min=1, max=MOST_CALLS, help="A closed loop; repeat for steps. Default: 32."),
    ] = None,
    rate: Annotated[
        list[float] | None,
        typer.Option(min=0.01, max=_MOST_RATE, help="An open loop, in calls a second; repeat too."),
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=_MOST_SECONDS, help="Of each step.")] = 10,
    warm_up: Annotated[float, typer.Option(min=0, max=600, help="Seconds, not counted.")] = 1,
    timeout: Annotated[float, typer.Option(min=0.01, max=600, help="Each call's deadline.")] = 10,
    connections: command.ConnectionsOption = 1,
    tls: Annotated[
        bool, typer.Option("--tls", envvar="RISKLINE_TLS", help="Trust public authorities.")
    ] = False,
    tls_ca: Annotated[Path | None, _pem("TLS_CA", "Use TLS, trusting this authority.")] = None,
    client_cert: Annotated[Path | None, _pem("CLIENT_CERT", "For mutual TLS.")] = None,
    client_key: Annotated[Path | None, _pem("CLIENT_KEY", "For mutual TLS.")] = None,
    pages: Annotated[
        list[str] | None,
        typer.Option("--metrics", metavar="URL", help="Each replica's /metrics, for its CPU time."),
    ] = None,
    json: Annotated[Path | None, typer.Option(help="Write the results here too.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Latency against load: PNG or SVG.")] = None,
    max_p50_ms: Annotated[float | None, _objective("Median latency.")] = None,
    max_p99_ms: Annotated[float | None, _objective("99th percentile.")] = None,
    max_p999_ms: Annotated[float | None, _objective("99.9th percentile.")] = None,
    min_calls_per_second: Annotated[float | None, _objective("Answered calls.")] = None,
    max_error_percent: Annotated[float, _objective("Calls that failed or were not sent.")] = 0,
) -> bool:
    """Offer a deployment load. It stores every decision, so do not aim this at production.

    The API key comes from RISKLINE_API_KEY.
    """
    steps = _steps(Load(seconds, 32, None, connections, timeout), in_flight or [], rate or [])
    results.check_destinations(json, plot)
    secured = tls_context(tls_ca, client_cert, client_key, wanted=tls)
    endpoint = Endpoint(server, os.environ.get("RISKLINE_API_KEY", "").strip(), secured)
    endpoint.host_and_port()
    remote = Remote(server, tls, tls_ca, client_cert, client_key)
    with remote.connect(retries=0, timeout=max(timeout, 10)) as client:
        served = client.get_model(model)
    sent = _traffic(kind, served, size, file, edges, decimal)
    cpu = partial(metrics.cpu_seconds, pages or [], secured)
    cpu()

    source = terminal.inert(file.name) if file else "generated rows"
    title = f"{served.name}: {kind} traffic from {source}, {sent.rows_per_call:,} a call"
    done: list[Result] = []
    try:
        if warm_up:
            offer(endpoint, sent, replace(steps[0], seconds=warm_up))
        for step in steps:
            terminal.note(f"Step {len(done) + 1} of {len(steps)}")
            done.append(offer(endpoint, sent, step, metrics.or_nan(cpu)))
    finally:
        # A server that falls over in a later step must not cost the earlier ones.
        bounds = (max_p50_ms, max_p99_ms, max_p999_ms), min_calls_per_second, max_error_percent
        figures = [figure for result in done for figure in _objectives(result, *bounds)]
        if done:
            print(title)
            results.print_table([(results.name(result), result) for result in done])
            report("Objectives", figures)
            if json:
                results.write_json(json, title, done, figures)
            if plot:
                results.plot(plot, title, done)
    return not any(figure.missed for figure in figures)


if __name__ == "__main__":
    command.run(main)
