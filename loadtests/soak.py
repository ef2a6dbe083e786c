"""Keeps a server of its own busy, and watches its memory."""

import itertools
import shlex
import statistics
import time
from typing import Annotated

import typer

from loadtests.plumbing import command, memory, results, rows, servers, traffic
from loadtests.plumbing.command import Network
from loadtests.plumbing.figures import Figure, report
from loadtests.plumbing.generator import Load, Result
from riskline import terminal
from riskline.bundle import folder

# Rows a call, calls in flight, and whether they are streamed.
_MIX = ((1, 32, False), (1, 256, True), (256, 4, False))
_LONGEST_TURN_SECONDS = 4


def judge(turns: list[Result], samples: list[float]) -> list[Figure]:
    """The first fifth is the warm-up; the tenth after it is compared with the last."""
    tenths = [statistics.median(part) for part in memory.parts(samples, 10)]
    course = " ".join(f"{tenth:.0f}" for tenth in tenths)
    return [
        Figure("Rows scored", sum(turn.rows for turn in turns), at_least=1),
        Figure("Calls that failed", sum(turn.attempts - turn.calls for turn in turns), at_most=0),
        memory.growth("Memory growth after warm-up", tenths[2], tenths[-1]),
        Figure("Peak memory", max(samples), "MiB", detail=f"by tenths: {course}"),
    ]


def main(
    network: Network = Network.SHIPPED,
    minutes: Annotated[float, typer.Option(min=0.05, max=24 * 60)] = 10,
    serve: command.ServeOption = "",
    database: command.DatabaseOption = "",
    connections: command.ConnectionsOption = 1,
) -> bool:
    """Send unary, stream and bulk traffic in turn, each on new connections, and scrape metrics."""
    features, seconds = rows.usual_mix(folder.load(network.folder)), 60 * minutes
    # Each tenth of the run sees every kind of traffic.
    turn = min(_LONGEST_TURN_SECONDS, seconds / 10 / len(_MIX))
    turns: list[Result] = []
    with servers.riskline(network.folder, shlex.split(serve), database) as server:
        model = server.model()
        mix = itertools.cycle(
            (
                traffic.scoring(model, features, size, streamed=streamed),
                Load(turn, in_flight, connections=connections, timeout=60),
            )
            for size, in_flight, streamed in _MIX
        )
        with memory.watching(server, seconds) as samples, terminal.progress() as advance:
            start, stored = time.monotonic(), 0.0
            while (elapsed := time.monotonic() - start) < seconds:
                advance("Soaking", elapsed / seconds)
                servers.require_disk_space()
                turns.append(server.offer(*next(mix)))
                stored = server.decisions()
    figures = [*judge(turns, samples), results.unrecorded(turns, stored)]
    return report(f"{network.label}: a soak of {minutes:g} minutes", figures)


if __name__ == "__main__":
    command.run(main)
