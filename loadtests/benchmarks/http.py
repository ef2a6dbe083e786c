"""JSON calls beside MLServer's REST, and what a dead webhook endpoint costs scoring."""

import base64
import functools
import json
import os
import socket
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated
from urllib.parse import urlsplit

import typer

from loadtests.plumbing import command, peer, results, rows, servers, traffic
from loadtests.plumbing.command import Network
from loadtests.plumbing.figures import Figure, number, report
from loadtests.plumbing.generator import Load
from loadtests.plumbing.json_calls import FRESH_ID, JsonCalls
from riskline import terminal
from riskline.bundle import folder
from riskline.domain.arrays import Float32s
from riskline.domain.errors import UnavailableError
from riskline.webhooks.endpoints import SECRET_VARIABLE

_IN_FLIGHT = 32
_WARM_UP_SECONDS = 0.2
_FINALISTS = 3

# Takes seconds, and gives calls a second.
_Rate = Callable[[float], float]


def against_rest(network: Network, features: Float32s, seconds: float, rounds: int) -> Figure:
    """Features go to Riskline by name, and to MLServer as a bare array."""
    with (
        servers.riskline(network.folder, ["--device=cpu"]) as server,
        peer.every_setting(network.folder, rest=True) as peers,
    ):
        names = [feature.name for feature in server.model().features]
        bodies = [
            json.dumps({"requestId": FRESH_ID, "transactions": [{"id": FRESH_ID, "features": row}]})
            for row in (dict(zip(names, values, strict=True)) for values in features.tolist())
        ]
        address, path = urlsplit(server.metrics_url).netloc, "/riskline.v1.ScoringService/Score"
        ours = _rate(JsonCalls(address, path, [body.encode() for body in bodies]))
        theirs = {one: _rate(peer.json_calls(at, one, features)) for one, at in peers.items()}
        terminal.note("Finding the best settings of MLServer")
        finalists = sorted(theirs, key=lambda one: -_warm(theirs[one], seconds / 5))[:_FINALISTS]
        best = max(finalists, key=lambda one: _warm(theirs[one], seconds / 2))
        ratio, detail = _race(ours, theirs[best], seconds, rounds)
    name = f"Single JSON calls, {_IN_FLIGHT} in flight, against MLServer's REST"
    return Figure(name, ratio, "x", at_least=1, detail=f"{detail}; {best}")


def dead_endpoints(network: Network, features: Float32s, seconds: float, rounds: int) -> Figure:
    """One endpoint refuses connections, and the other takes them and never answers."""
    with ExitStack() as stack:
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        refusing = stack.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        flags = [f"--webhook=http://127.0.0.1:{s.getsockname()[1]}" for s in (silent, refusing)]
        burdened = stack.enter_context(_with_webhooks(network, flags))
        plain = stack.enter_context(_with_webhooks(network, []))
        sent = traffic.scoring(plain.model(), features, 1)

        def score(server: servers.Server, other: servers.Server, seconds: float) -> float:
            # Retries go on while a server is idle, and must not slow the other's turn.
            other.process.suspend()
            try:
                result = server.offer(sent, Load(seconds, _IN_FLIGHT))
            finally:
                other.process.resume()
            if result.errors:
                raise UnavailableError(f"calls failed: {results.errors(result)}")
            return result.calls_per_second

        turns = functools.partial(score, burdened, plain), functools.partial(score, plain, burdened)
        ratio, detail = _race(*turns, seconds, rounds)
    name = "Single gRPC calls lost to two dead endpoints"
    return Figure(name, 100 * (1 - ratio), "%", at_most=5, detail=detail)


@contextmanager
def _with_webhooks(network: Network, flags: list[str]) -> Iterator[servers.Server]:
    secret = base64.b64encode(os.urandom(32)).decode()
    [port] = servers.free_ports(1)
    with servers.scratch() as home:
        serve = [sys.executable, "-m", "riskline", "serve", "--device=cpu", *flags]
        serve += [f"--model={network.folder}", f"--port={port}", "--http-port=0"]
        settings = {"RISKLINE_DATABASE": f"sqlite:///{home}/riskline.db", SECRET_VARIABLE: secret}
        with servers.started(serve, port, settings, ready="Riskline is ready.") as server:
            yield server


def _rate(calls: JsonCalls) -> _Rate:
    return functools.partial(calls.per_second, in_flight=_IN_FLIGHT)


def _warm(rate: _Rate, seconds: float) -> float:
    rate(min(seconds, _WARM_UP_SECONDS))
    return rate(seconds)


def _race(first: _Rate, second: _Rate, seconds: float, rounds: int) -> tuple[float, str]:
    """The median of the rounds' ratios. The two take turns at going first."""
    pairs = []
    for done in range(rounds):
        order = -1 if done % 2 else 1
        pairs.append([_warm(rate, seconds) for rate in (first, second)[::order]][::order])
    medians = (number(statistics.median(rates)) for rates in zip(*pairs, strict=True))
    return statistics.median(a / b for a, b in pairs), " / ".join(medians) + " calls/s"


def main(
    network: Network = Network.SHIPPED,
    rounds: command.RoundsOption = 9,
    seconds: Annotated[float, typer.Option(min=0.1, max=60, help="Of each turn.")] = 2,
) -> bool:
    """Measure the JSON front against MLServer's REST, and scoring beside dead webhook endpoints."""
    features = rows.usual_mix(folder.load(network.folder))
    measures = against_rest, dead_endpoints
    return report(network.label, [one(network, features, seconds, rounds) for one in measures])


if __name__ == "__main__":
    command.run(main)
