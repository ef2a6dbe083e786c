"""Deposits, then `Score` beside MLServer and an empty gRPC handler, taking turns on one machine."""

import itertools
import shlex
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

from loadtests.benchmarks import deposits
from loadtests.plumbing import command, peer, results, rows, servers, traffic
from loadtests.plumbing.command import Network
from loadtests.plumbing.figures import Figure, number, report
from loadtests.plumbing.generator import Load, Result
from loadtests.plumbing.servers import Server
from loadtests.plumbing.traffic import Traffic
from riskline import terminal
from riskline.bundle import folder
from riskline.domain.errors import UnavailableError
from riskline.engines.base import Device
from riskline.models.model import Rows
from riskline.models.table_model import TableModel

_WARM_UP_SECONDS = 0.2
_FINALISTS = 3


class Row(StrEnum):
    DEPOSITS = "deposits"
    SINGLE = "single"
    STREAM = "stream"
    BULK = "bulk"
    LATENCY = "latency"
    ENGINE = "engine"


class Work(NamedTuple):
    name: str
    rows_per_call: int
    in_flight: int
    streamed: bool = False


SINGLE = Work("Single rows, 32 in flight", 1, 32)
STREAM = Work("Stream, 256 in flight", 1, 256, streamed=True)
SHORT_STREAM = Work("Stream, 32 in flight", 1, 32, streamed=True)
BULK = Work("256 rows a call, 8 in flight", 256, 8)
ALONE = Work("One call in flight", 1, 1)


class Entry(NamedTuple):
    work: Work
    contender: str


RISKLINE, PEER, PACKED_PEER, EMPTY = "Riskline", "MLServer", "MLServer, packed", "empty handler"


class Comparison(NamedTuple):
    row: Row
    work: Work
    measure: str = "rows_per_second"
    at_least: float | None = None
    at_most: float | None = None
    against: str = PEER

    @property
    def peer(self) -> Entry:
        return Entry(SINGLE if self.work.streamed else self.work, self.against)

    @property
    def entries(self) -> list[Entry]:
        return [Entry(self.work, RISKLINE), self.peer, Entry(self.work, EMPTY)]

    def figure(self, medians: Mapping[Entry, Result]) -> Figure:
        ours, theirs = (getattr(medians[entry], self.measure) for entry in self.entries[:2])
        what, _, unit = self.measure.replace("_per_second", "/s").partition("_")
        name = f"{self.work.name}: {what} against {self.against}"
        detail = f"{number(ours)} / {number(theirs)} {unit}"
        return Figure(name, ours / theirs, "x", self.at_least, self.at_most, detail)


COMPARISONS = (
    Comparison(Row.SINGLE, SINGLE, at_least=1.5),
    Comparison(Row.STREAM, STREAM, at_least=3.2),
    Comparison(Row.STREAM, SHORT_STREAM),
    Comparison(Row.BULK, BULK, at_least=0.9),
    Comparison(Row.BULK, BULK, against=PACKED_PEER),
    Comparison(Row.LATENCY, ALONE, at_least=0.7),
    Comparison(Row.LATENCY, ALONE, "p99_ms"),
)


@dataclass(frozen=True)
class Contender:
    server: Server
    traffic: Traffic
    load: Load
    setting: str = ""

    def run(self, seconds: float) -> Result:
        result = self.server.offer(self.traffic, replace(self.load, seconds=seconds))
        if result.errors:
            raise UnavailableError(f"{self.traffic.method} failed: {results.errors(result)}")
        return result


def fastest(candidates: Sequence[Contender], seconds: float) -> Contender:
    """A short heat for all, and a longer one for the best few."""

    def cost(candidate: Contender, seconds: float) -> float:
        candidate.run(min(seconds, _WARM_UP_SECONDS / 2))
        result = candidate.run(seconds)
        return result.p50_ms if candidate.load.in_flight == 1 else -result.calls_per_second

    finalists = sorted(candidates, key=lambda one: cost(one, seconds / 5))[:_FINALISTS]
    return min(finalists, key=lambda one: cost(one, seconds / 2))


def line_up(
    stack: ExitStack, network: Network, ours: Server, entries: Sequence[Entry], load: Load
) -> Iterator[tuple[Entry, Contender]]:
    peers = stack.enter_context(peer.every_setting(network.folder))
    ordinary = {RISKLINE: ours, EMPTY: stack.enter_context(servers.empty())}
    bundle = folder.load(network.folder)
    model, features = ours.model(), rows.usual_mix(bundle)
    estimate = TableModel(bundle, device=Device.CPU).sweep(Rows(sample := features[:8])).estimate
    scores = np.column_stack([estimate.probability, estimate.mutual_information])
    for (one, running), packed in itertools.product(peers.items(), (False, True)):
        peer.check(running, one, sample, scores, packed)
    for entry in entries:
        work, packed = entry.work, entry.contender == PACKED_PEER
        size, offered = work.rows_per_call, replace(load, in_flight=work.in_flight)
        if server := ordinary.get(entry.contender):
            sent = traffic.scoring(model, features, size, streamed=work.streamed)
            yield entry, Contender(server, sent, offered)
            continue
        terminal.note(f"Finding the best settings of {entry.contender}: {work.name}")
        candidates = [
            Contender(running, peer.traffic(one, features, size, packed=packed), offered, str(one))
            for one, running in peers.items()
            # A batch that cannot fill only waits.
            if one.batch <= work.in_flight
        ]
        yield entry, fastest(candidates, load.seconds)


def race(
    contenders: Mapping[Entry, Contender], ours: Server, rounds: int
) -> dict[Entry, list[Result]]:
    runs: dict[Entry, list[Result]] = {entry: [] for entry in contenders}
    stored_before, answered = ours.decisions(), 0
    for done in range(rounds):
        terminal.note(f"Round {done + 1} of {rounds}")
        for entry in list(contenders)[:: -1 if done % 2 else 1]:
            contender = contenders[entry]
            warm_up = contender.run(_WARM_UP_SECONDS)
            runs[entry].append(result := contender.run(contender.load.seconds))
            answered += (warm_up.rows + result.rows) * (entry.contender == RISKLINE)
    if (stored := ours.decisions() - stored_before) != answered:
        raise UnavailableError(f"Riskline answered {answered:,} rows but stored {stored:,.0f}")
    return runs


def median(runs: Sequence[Result]) -> Result:
    """The run with the median rate, with the median of each latency."""
    middle = sorted(runs, key=lambda run: run.calls_per_second)[(len(runs) - 1) // 2]
    latencies: dict[str, Any] = {
        field.name: statistics.median(getattr(run, field.name) for run in runs)
        for field in fields(Result)
        if field.name.endswith("_ms")
    }
    return replace(middle, **latencies)


def compare(
    network: Network, wanted: Sequence[Comparison], ours: Server, load: Load, rounds: int
) -> list[Figure]:
    entries = list(dict.fromkeys(entry for one in wanted for entry in one.entries))
    with ExitStack() as stack:
        contenders = dict(line_up(stack, network, ours, entries, load))
        medians = {entry: median(runs) for entry, runs in race(contenders, ours, rounds).items()}
    print(f"\n{network.label}: medians of {rounds} round{'s' * (rounds > 1)}")
    results.print_table([(f"{e.work.name}: {e.contender}", run) for e, run in medians.items()])
    for entry, contender in contenders.items():
        if contender.setting:
            print(f"{entry.work.name}: {entry.contender} ran with {contender.setting}")
    figures = [comparison.figure(medians) for comparison in wanted]
    return figures if network is Network.SHIPPED else [one.without_target() for one in figures]


def main(
    network: command.NetworksOption = None,
    row: Annotated[list[Row] | None, typer.Option(help="Repeat for several. Default: all.")] = None,
    rounds: command.RoundsOption = 5,
    seconds: Annotated[float, typer.Option(min=0.1, max=60, help="Of each turn.")] = 1.5,
    store: command.StoresOption = None,
    serve: command.ServeOption = "",
    database: command.DatabaseOption = "",
    connections: command.ConnectionsOption = 1,
    short: Annotated[
        bool, typer.Option("--short", help="One brief round, to see that it works. Noisy.")
    ] = False,
) -> bool:
    """Measure deposits against Score, and Score, with every decision durable, against MLServer."""
    if short:
        rounds, seconds = 1, 0.3
    chosen, load = row or list(Row), Load(seconds, connections=connections, timeout=60)
    met = [deposits.main(store, rounds, seconds)] if Row.DEPOSITS in chosen else []
    figures: dict[Network, list[Figure]] = {one: [] for one in network or Network}
    for one in figures:
        if wanted := [comparison for comparison in COMPARISONS if comparison.row in chosen]:
            with servers.riskline(one.folder, ["--device=cpu", *shlex.split(serve)], database) as s:
                figures[one] += compare(one, wanted, s, load, rounds)
        if Row.ENGINE in chosen:
            # It brings in torch, which the other rows can do without.
            from loadtests.benchmarks import engine

            figures[one] += engine.measure(one, rounds, most=10_000 if short else 100_000)
    met += [report(one.label, found) for one, found in figures.items() if found]
    return all(met)


if __name__ == "__main__":
    command.run(main)
