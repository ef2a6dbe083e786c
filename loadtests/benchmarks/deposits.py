"""Deposits beside `Score` on one server, with the share of their time under the ledger's lock."""

import statistics
from collections.abc import Iterator
from typing import Annotated

import typer

from loadtests.plumbing import (
    command,
    metrics,
    networks,
    results,
    rows,
    servers,
    traffic,
    transfers,
)
from loadtests.plumbing.figures import Figure, number, report
from loadtests.plumbing.generator import Load
from loadtests.plumbing.servers import Server, Store
from loadtests.plumbing.traffic import Traffic
from riskline.bundle import folder
from riskline.client import Client, ListKind
from riskline.domain.errors import UnavailableError

_CUSTOMERS = 4_096
_HISTORY = 30
# Rows a call, calls in flight, and the target.
_WORK = {"Single calls, 32 in flight": (1, 32, 0.7), "256 rows a call, 8 in flight": (256, 8, 0.5)}
_CLOCKS = "riskline_ledger_lock_seconds_total", "riskline_deposit_batch_seconds_total"


def with_customers(server: Server, customers: list[str] | None = None) -> list[str]:
    """Returning ones, whose histories have been read once."""
    customers = customers or [transfers.address() for _ in range(_CUSTOMERS)]
    with Client(server.endpoint.address, timeout=300) as client:
        histories = (transfers.holders_history(one, _HISTORY) for one in customers)
        transfers.record(client, (one for history in histories for one in history))
        client.score_transfers(addresses=customers)
    return customers


def measure(store: Store, rounds: int, seconds: float) -> list[Figure]:
    with store.new_database() as url, servers.riskline(networks.SHIPPED, database=url) as server:
        wallet, customers = transfers.address(), with_customers(server)
        with Client(server.endpoint.address) as client:
            # With a list, every deposit's exposure is looked up.
            client.import_list("generated", ListKind.LIST_KIND_DENY, [transfers.address()])
        features = rows.usual_mix(folder.load(networks.SHIPPED))
        return [
            figure
            for name, (size, in_flight, target) in _WORK.items()
            for figure in _compare(
                server,
                f"{store.label}: {name}",
                transfers.Deposits(customers, wallet, size),
                traffic.scoring(server.model(), features, size),
                [Load(seconds, in_flight, timeout=60)] * rounds,
                target,
            )
        ]


def _compare(
    server: Server, name: str, deposits: Traffic, scores: Traffic, turns: list[Load], target: float
) -> Iterator[Figure]:
    def rate(sent: Traffic, load: Load) -> float:
        if (result := server.offer(sent, load)).errors:
            raise UnavailableError(f"{sent.method} failed: {results.errors(result)}")
        return result.rows_per_second

    before = [metrics.total(server.metrics_url, clock) for clock in _CLOCKS]
    rates = [(rate(deposits, load), rate(scores, load)) for load in turns]
    after = [metrics.total(server.metrics_url, clock) for clock in _CLOCKS]
    share = statistics.median(ours / theirs for ours, theirs in rates)
    detail = " / ".join(number(statistics.median(own)) for own in zip(*rates, strict=True))
    yield Figure(f"{name}, against Score", share, "x", at_least=target, detail=f"{detail} rows/s")
    locked, whole = (end - start for start, end in zip(before, after, strict=True))
    yield Figure(f"{name}, under the lock", locked / whole, "of its time", at_most=1 / 3)


def main(
    store: command.StoresOption = None,
    rounds: command.RoundsOption = 5,
    seconds: Annotated[float, typer.Option(min=0.1, max=60, help="Of each turn.")] = 1.5,
) -> bool:
    figures = [figure for one in store or Store for figure in measure(one, rounds, seconds)]
    return report("Generated deposits, and the shipped model", figures)


if __name__ == "__main__":
    command.run(main)
