"""The log at two sizes, and what one large caller costs the others."""

import itertools
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated

import grpc
import numpy as np
import typer

from loadtests.plumbing import command, memory, metrics, networks, rows, servers, traffic
from loadtests.plumbing.figures import Figure, median_seconds, ratio, report
from loadtests.plumbing.generator import Load
from loadtests.plumbing.servers import Server
from riskline.bundle import folder
from riskline.client import Client, Route, Transaction, pack
from riskline.domain import limits

_FEATURES = rows.usual_mix(folder.load(networks.SHIPPED))
_FRAME_BYTES = 5


def _fill(client: Client, count: int) -> list[Transaction]:
    """Returns a sample of what it sent. Each customer has ten transactions."""
    draw, schema_id, sample = np.random.default_rng(0), client.get_model().schema_id, []
    packed = itertools.cycle([pack(row) for row in _FEATURES])
    for _ in range(count // 1000):
        servers.require_disk_space()
        sent = [
            Transaction(id=draw.bytes(16).hex(), subject_id=f"c{n}", packed_features=next(packed))
            for n in draw.integers(count // 10, size=1000)
        ]
        client.score(sent, schema_id=schema_id)
        sample.append(sent[0])
    return sample


def _look_ups(client: Client, sample: list[Transaction]) -> dict[str, Callable[[], object]]:
    known = itertools.cycle(sample)
    return {
        "Look-up by transaction": lambda: list(
            client.list_decisions(transaction_id=next(known).id)
        ),
        "Look-up by subject": lambda: list(
            client.list_decisions(subject_id=next(known).subject_id)
        ),
        "A listing that matches nothing": lambda: list(
            client.list_decisions(model="absent", route=Route.ROUTE_CLEAR)
        ),
    }


def _commit_seconds(server: Server) -> float:
    """For a row, with calls of 256 one at a time, so that none waits for another."""
    spent = partial(metrics.total, server.metrics_url, "riskline_store_seconds_sum")
    before = spent()
    result = server.offer(traffic.scoring(server.model(), _FEATURES, 256), Load(0.15, 1))
    return (spent() - before) / result.rows


def growth(decisions: int, rounds: int) -> list[Figure]:
    with servers.riskline(networks.SHIPPED) as large, servers.riskline(networks.SHIPPED) as small:
        clients = [Client(server.endpoint.address) for server in (large, small)]
        samples = map(_fill, clients, (decisions, decisions // 10))
        of_large, of_small = map(_look_ups, clients, samples)
        figures = []
        for name in of_large:
            work = {"large": of_large[name], "small": of_small[name]}
            slow, fast = median_seconds(work, rounds).values()
            figures.append(Figure(name, slow / fast, "x", at_most=2, detail=ratio(slow, fast)))
        turns = [[_commit_seconds(one) for one in (large, small)] for _ in range(rounds)]
    slow, fast = map(statistics.median, zip(*turns, strict=True))
    return [Figure("Commit of a row", slow / fast, "x", None, 1.2, ratio(slow, fast)), *figures]


def beside_a_large_call(rounds: int) -> Figure:
    def p99_ms() -> float:
        return server.offer(single, Load(2, 1)).p99_ms

    def send_large_calls() -> None:
        # Field 5, explain, is added to the encoded request.
        while not done.is_set():
            send(large.fresh_message()[_FRAME_BYTES:] + b"\x28\x01", 120)

    with servers.riskline(networks.SHIPPED) as server, ThreadPoolExecutor(1) as pool:
        single, large = (traffic.scoring(server.model(), _FEATURES, n) for n in (1, 10_000))
        channel = grpc.insecure_channel(server.endpoint.address, limits.GRPC_OPTIONS)
        send: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(large.method)
        turns = []
        for _ in range(rounds):
            idle, done = p99_ms(), threading.Event()
            sender = pool.submit(send_large_calls)
            try:
                turns.append((p99_ms() / 1000, idle / 1000))
            finally:
                done.set()
            sender.result()
    busy, idle = map(statistics.median, zip(*turns, strict=True))
    title = "p99 of single calls beside explained calls of 10,000 rows"
    return Figure(title, busy / idle, "x", at_most=10, detail=ratio(busy, idle))


def largest_export() -> Figure:
    """A case of 20,000 explained decisions, from the console, which has no limit on size."""
    with servers.riskline(networks.SHIPPED) as server, Client(server.endpoint.address) as client:
        sent = [
            Transaction(id="one", packed_features=pack(row), request_review=True)
            for row in _FEATURES[:250]
        ]
        for _ in range(80):
            case_id = client.score(sent, schema_id=client.get_model().schema_id)[0].case_id
        url = server.metrics_url.replace("metrics", f"cases/{case_id}/evidence.json")
        started = time.perf_counter()
        with memory.watching(server, 2) as samples, metrics.direct().open(url) as response:
            size = len(response.read())
    detail = f"{size / 1e6:.0f} MB in {time.perf_counter() - started:.1f} s"
    extra = (max(samples) - samples[0]) * 2**20 / 1e6
    return Figure("Extra memory of the largest export", extra, "MB", at_most=100, detail=detail)


def main(
    decisions: Annotated[int, typer.Option(min=10_000, max=10**7, help="In the larger store.")] = 10
    ** 6,
    rounds: command.RoundsOption = 7,
) -> bool:
    sizes = f"{decisions:,} generated decisions, against {decisions // 10:,}"
    grown = report(sizes, growth(decisions, rounds))
    return report("Large callers", [beside_a_large_call(rounds), largest_export()]) and grown


if __name__ == "__main__":
    command.run(main)
