"""Offers a server of its own three times what it can take."""

import shlex
import statistics
from dataclasses import replace
from typing import Annotated

import typer

from loadtests.plumbing import command, memory, results, rows, servers, traffic
from loadtests.plumbing.command import Network
from loadtests.plumbing.figures import Figure, number, report
from loadtests.plumbing.generator import Load, Result
from riskline import terminal
from riskline.bundle import folder
from riskline.domain import limits

_PEAK_AT = (8, 32, 128)


def judge(peak: Result, flood: Result, after: Result, samples: list[float]) -> list[Figure]:
    shed = flood.errors.get("RESOURCE_EXHAUSTED", 0)
    other = flood.attempts - flood.calls - shed
    kept = 100 * flood.calls_per_second / peak.calls_per_second
    rates = f"{number(flood.rows_per_second)} / {number(peak.rows_per_second)} rows/s"
    # The backlog fills, and the allocator settles, in the first half.
    third, last = map(statistics.median, memory.parts(samples, 4)[2:])
    return [
        Figure("Calls shed with RESOURCE_EXHAUSTED", shed, at_least=1),
        Figure("Calls that failed otherwise", other, at_most=0),
        Figure("Throughput kept", kept, "% of peak", at_least=80, detail=rates),
        memory.growth("Memory growth, third quarter to last", third, last),
        Figure("Peak memory", max(samples), "MiB"),
        Figure("Calls that failed afterwards", after.attempts - after.calls, at_most=0),
    ]


def main(
    network: Network = Network.SHIPPED,
    size: Annotated[
        int, typer.Option("--rows", min=1, max=limits.ROWS_PER_CALL, help="In each call.")
    ] = 64,
    factor: Annotated[float, typer.Option(min=0.1, max=10, help="Times the peak rate.")] = 3,
    seconds: Annotated[float, typer.Option(min=1, max=600, help="Of the overload.")] = 60,
    serve: command.ServeOption = "",
    database: command.DatabaseOption = "",
    connections: command.ConnectionsOption = 1,
) -> bool:
    """Find a server's peak, overload it, and check that it sheds, keeps working and recovers."""
    features = rows.usual_mix(folder.load(network.folder))
    with servers.riskline(network.folder, shlex.split(serve), database) as server:
        sent = traffic.scoring(server.model(), features, size)
        brief = Load(seconds / 12, _PEAK_AT[0], connections=connections, timeout=30)
        terminal.note("Finding the peak")
        steps = [server.offer(sent, replace(brief, in_flight=n)) for n in (1, *_PEAK_AT)]
        peak = max(steps, key=lambda step: step.calls_per_second)
        results.require_answers(peak)
        terminal.note(f"Offering {factor:g} times {number(peak.calls_per_second)} calls a second")
        with memory.watching(server, seconds) as samples:
            rate = factor * peak.calls_per_second
            flood = server.offer(sent, replace(brief, seconds=seconds, rate=rate))
        after = server.offer(sent, replace(brief, in_flight=1))
        every = [*steps, flood, after]
        stored = server.decisions()
    print(f"{network.label}, {size:,} rows a call")
    results.print_table([(results.name(step), step) for step in every])
    figures = [*judge(peak, flood, after, samples), results.unrecorded(every, stored)]
    return report("Overload", figures)


if __name__ == "__main__":
    command.run(main)
