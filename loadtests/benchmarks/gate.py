"""What lists and rules cost: a million listed addresses, and a listing."""

import itertools
import random
import statistics
import time
from contextlib import ExitStack, closing
from datetime import date
from decimal import Decimal
from typing import Annotated

import typer

from loadtests.benchmarks import deposits
from loadtests.plumbing import command, networks, servers
from loadtests.plumbing.figures import Figure, median_seconds, number, ratio, report
from loadtests.plumbing.generator import Load
from loadtests.plumbing.transfers import Deposits, address, in_calls, transfer
from riskline.client import Client, ListKind
from riskline.domain import policy
from riskline.domain.roles import Author
from riskline.ledger.exposure import following
from riskline.ledger.ledger import Ledger
from riskline.routing import changes
from riskline.store.backends.database import Database
from riskline.telemetry.metrics import Metrics

_TAINTED_HOPS = 500


def lists_and_rules(addresses: int, rounds: int) -> list[Figure]:
    figures = []
    with servers.riskline(networks.SHIPPED) as bare, servers.riskline(networks.SHIPPED) as full:
        with Client(full.endpoint.address, timeout=300) as client:
            client.import_list(
                "stolen", ListKind.LIST_KIND_DENY, (address() for _ in range(addresses))
            )
            client.apply_policy((networks.ROOT / "examples" / "policy.toml").read_text())
            # So that rules on dollars have a value to test.
            client.import_prices("ETH", {date(2020, 1, 1): Decimal(100_000)})
            while client.get_policy().pending_addresses:
                time.sleep(0.5)
        # After the listing, which would otherwise spend minutes on rechecking their decisions.
        customers = deposits.with_customers(full, deposits.with_customers(bare))
        for name, size, in_flight in ("Single deposits", 1, 32), ("256 deposits a call", 256, 8):
            sent, load = Deposits(customers, address(), size), Load(1.5, in_flight, timeout=60)
            turns = [
                [one.offer(sent, load).rows_per_second for one in (full, bare)]
                for _ in range(rounds)
            ]
            share = statistics.median(ours / theirs for ours, theirs in turns)
            rates = " / ".join(number(statistics.median(own)) for own in zip(*turns, strict=True))
            title = f"{name} with {addresses:,} listed and the example policy, against neither"
            figures.append(Figure(title, share, "x", at_least=0.75, detail=f"{rates} rows/s"))
    return figures


def listing(transfers: int, rounds: int) -> Figure:
    """Denies the head of one chain, follows it to the end, and takes it off the list again."""
    chain, author = [address() for _ in range(_TAINTED_HOPS + 1)], Author("benchmark")

    draw = random.Random(0)

    def fill(database: Database, count: int) -> None:
        others, hops = [address() for _ in range(count // 10)], itertools.pairwise(chain)
        parties = (
            next(hops) if n % (count // _TAINTED_HOPS) == 0 else draw.sample(others, 2)
            for n in range(count - count % _TAINTED_HOPS)
        )
        for part in in_calls(itertools.starmap(transfer, parties)):
            Ledger(database, Metrics()).record(part)

    def list_and_unlist(database: Database) -> None:
        for add, remove in ({chain[0]: policy.Entry(chain[0])}, []), ({}, chain[:1]):
            changes.change_list(database, "deny", policy.ListKind.DENY, add, remove, author)
            database.write(lambda connection: following.step(connection, 10**9))

    with ExitStack() as stack:
        small, large = (
            stack.enter_context(
                closing(Database(f"sqlite:///{stack.enter_context(servers.scratch())}/db"))
            )
            for _ in range(2)
        )
        fill(small, transfers // 10)
        fill(large, transfers)
        work = {"large": lambda: list_and_unlist(large), "small": lambda: list_and_unlist(small)}
        slow, fast = median_seconds(work, rounds).values()
    title = f"Listing one address in {transfers:,} transfers, against a tenth"
    return Figure(title, slow / fast, "x", at_most=2, detail=ratio(slow, fast))


def main(
    size: Annotated[
        int, typer.Option(min=5000, max=10**6, help="Listed addresses, and transfers.")
    ] = 10**6,
    rounds: command.RoundsOption = 7,
) -> bool:
    figures = [*lists_and_rules(size, rounds), listing(size, rounds)]
    return report("Generated transfers and addresses, the shipped model and SQLite", figures)


if __name__ == "__main__":
    command.run(main)
