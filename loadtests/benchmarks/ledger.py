"""Long histories: what they cost, and what they cost everyone else."""

import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Annotated

import numpy as np
import typer

from loadtests.plumbing import command, networks, servers, transfers
from loadtests.plumbing.figures import Figure, median_seconds, ratio, report
from loadtests.plumbing.servers import Store
from loadtests.plumbing.transfers import NOW, address, hubs_history, record, transfer
from riskline.client import Cause, Client, ListKind
from riskline.domain.cases import DAY, SECOND
from riskline.domain.messages import transfer_message

_IDLE_CALLS = 1_000
_LONG_AGO = NOW - 3_650 * DAY


class Bench:
    def __init__(self, client: Client) -> None:
        self.client, self.wallet, self.thief = client, address(), address()
        self.deny(self.thief)

    def deny(self, *listed: str) -> None:
        self.client.change_list("generated", add=listed, kind=ListKind.LIST_KIND_DENY)

    def deposit(self, sender: str, count: int = 1) -> bool:
        """Returns whether it had to be held for stale exposure."""
        sent = [transfer_message(transfer(sender, self.wallet, ether=0.01)) for _ in range(count)]
        return Cause.CAUSE_WAITING in self.client.score_transfers(sent)[0].causes

    def settle(self) -> None:
        while self.client.get_policy().pending_addresses:
            time.sleep(0.25)

    def until_settled(self, event: Callable[[], object]) -> None:
        event()
        self.settle()

    def hub(self, count: int) -> str:
        record(self.client, hubs_history(own := address(), count))
        return own


@contextmanager
def _bench(store: Store) -> Iterator[Bench]:
    with (
        store.new_database() as url,
        servers.riskline(networks.SHIPPED, database=url) as server,
        Client(server.endpoint.address, timeout=600) as client,
    ):
        yield Bench(client)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def first_deposits(bench: Bench, size: int) -> Iterator[Figure]:
    short, long, usual = bench.hub(size // 10), bench.hub(size), bench.hub(100)
    bench.deposit(usual)
    few, many = _seconds(lambda: bench.deposit(short)), _seconds(lambda: bench.deposit(long))
    name = f"A first deposit after {size:,} transfers, against a tenth"
    yield Figure(name, many / few, "x", at_most=12, detail=f"{many:.2f} s / {few:.2f} s")
    work = {"long": lambda: bench.deposit(long), "usual": lambda: bench.deposit(usual)}
    many, few = median_seconds(work, 7).values()
    yield Figure(
        "Its later ones, against 100", many / few, "x", at_most=1.5, detail=ratio(many, few)
    )


def in_reverse(bench: Bench, size: int) -> Figure:
    """Of an address that is tainted from the start, until exposure has caught up."""

    def arrive(step: int) -> float:
        record(bench.client, [transfer(bench.thief, hub := address(), _LONG_AGO, size / 10)])
        history = list(hubs_history(hub, size))[::step]
        return _seconds(partial(bench.until_settled, lambda: record(bench.client, history, 1_000)))

    forward, backward = arrive(1), arrive(-1)
    name, detail = f"{size:,} transfers in reverse", f"{backward:.1f} s / {forward:.1f} s"
    return Figure(f"{name}, against forward", backward / forward, "x", at_most=3, detail=detail)


def beside_a_hub(bench: Bench, size: int) -> Iterator[Figure]:
    customers = [address() for _ in range(200)]
    record(bench.client, (t for one in customers for t in transfers.holders_history(one, 30)))
    senders, hub, collector = itertools.cycle(customers), bench.hub(size), address()
    start = NOW - size * SECOND
    receipts = (transfer(bench.thief, collector, start + n * SECOND) for n in range(size // 4))
    record(bench.client, receipts)
    bench.settle()

    def p99(done: Callable[[], bool]) -> tuple[float, int, int]:
        times, held = list[float](), 0
        while not (times and done()):
            started = time.perf_counter()
            held += bench.deposit(next(senders))
            times.append(time.perf_counter() - started)
        return float(np.percentile(times, 99, method="higher")), held, len(times)

    def late_history() -> None:
        record(bench.client, [transfer(address(), hub, _LONG_AGO - DAY, size)])
        bench.deposit(hub)

    events: dict[str, Callable[[], object]] = {
        "is tainted": lambda: record(bench.client, [transfer(bench.thief, hub, _LONG_AGO, size)]),
        "is given late history": late_history,
        "is denied": lambda: bench.deny(hub),
    }
    events = {f"a hub of {size:,} {name}": event for name, event in events.items()}
    events[f"2,000 deposits after {size // 4:,} tainted receipts"] = lambda: bench.deposit(
        collector, 2_000
    )
    calls = itertools.count()
    idle, _, _ = p99(lambda: next(calls) == _IDLE_CALLS)
    with ThreadPoolExecutor(1) as beside:
        for name, event in events.items():
            started = time.perf_counter()
            running = beside.submit(bench.until_settled, event)
            busy, held, count = p99(running.done)
            running.result()
            detail = f"{busy * 1e3:.1f} ms / {idle * 1e3:.1f} ms; {held} of {count:,} held"
            detail += f", in {time.perf_counter() - started:.0f} s"
            yield Figure(f"Others' p99 while {name}", busy / idle, "x", at_most=20, detail=detail)


def main(
    store: command.StoresOption = None,
    size: Annotated[int, typer.Option(min=2_000, max=10**6, help="Of a long history.")] = 200_000,
) -> bool:
    met = []
    for one in store or Store:
        with _bench(one) as bench:
            figures = [*first_deposits(bench, size), in_reverse(bench, size // 4)]
        met.append(report(f"{one.label}: long generated histories", figures))
        with _bench(one) as bench:
            met.append(report(f"{one.label}: beside them", beside_a_hub(bench, size)))
    return all(met)


if __name__ == "__main__":
    command.run(main)
