"""What the ledger, lists and rules cost: a deposit, a million listed addresses, and a listing."""

import itertools
import random
import statistics
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Annotated

import typer

from loadtests.plumbing import command, networks, rows, servers, traffic
from loadtests.plumbing.figures import Figure, median_seconds, number, ratio, report
from loadtests.plumbing.generator import Load
from riskline.api import transfers as service
from riskline.bundle import folder
from riskline.client import Client, ListKind, Transaction, pack
from riskline.domain import policy, totals
from riskline.domain.messages import transfer_message
from riskline.domain.transfers import Transfer
from riskline.ledger import exposure
from riskline.routing import changes
from riskline.store.backends.database import Database

_ETHER, _HOUR = 10**18, 3600 * 10**6
_TAINTED_HOPS = 500
_draw = random.Random(0)
_clock = itertools.count(1_500_000_000 * 10**6, _HOUR // 100)


def _address() -> str:
    return f"0x{_draw.randbytes(20).hex()}"


def _transfer(sender: str, recipient: str) -> Transfer:
    amount = round(_draw.lognormvariate(0, 1) * _ETHER)
    return Transfer(f"0x{_draw.randbytes(32).hex()}", next(_clock), sender, recipient, amount)


def _in_calls(transfers: Iterable[Transfer]) -> Iterator[list[Transfer]]:
    remaining = iter(transfers)
    while part := list(itertools.islice(remaining, 5000)):
        yield part


def deposits(long_history: int, rounds: int) -> list[Figure]:
    """Each sender gets new deposits all through the run, as a customer would."""
    with servers.riskline(networks.SHIPPED) as server, Client(server.endpoint.address) as client:
        wallet, model = _address(), client.get_model()
        short, long = [_address() for _ in range(200)], _address()
        for sender, count in [*((one, 100) for one in short), (long, long_history)]:
            parties = ((sender, _address())[:: 1 if n % 2 else -1] for n in range(count))
            for part in _in_calls(itertools.starmap(_transfer, parties)):
                client.record_transfers(map(transfer_message, part))
        # So that every call is cleared, and none pays for a case.
        client.apply_policy('[[rule]]\nname = "all"\nroute = "CLEAR"\nwhen.model = "ethereum"')
        senders, row = itertools.cycle(short), pack([1.0] * len(model.features))

        def deposit(sender: str) -> None:
            client.score_transfers([transfer_message(_transfer(sender, wallet))])

        started = time.perf_counter()
        deposit(long)
        first = time.perf_counter() - started
        for sender in short:
            deposit(sender)
        work = {
            "score": lambda: client.score(
                [Transaction(id=_address(), packed_features=row)], schema_id=model.schema_id
            ),
            "short": lambda: deposit(next(senders)),
            "long": lambda: deposit(long),
        }
        score, few, many = median_seconds(work, rounds).values()
    longer = f"A sender with {long_history:,} transfers"
    return [
        Figure("One deposit, against one Score call", few / score, "x", None, 2, ratio(few, score)),
        Figure(f"{longer}, against 100", many / few, "x", None, 1.5, ratio(many, few)),
        Figure("Its first deposit, which reads them all", first, "s"),
    ]


def lists_and_rules(addresses: int, rounds: int) -> list[Figure]:
    rule = '[[rule]]\nname = "r{}"\nroute = "FLAG"\nwhen = {{ {} }}\n'
    tests = itertools.cycle(
        [
            "illicit_probability.above = 0.01, features.{}.above = 1e15",
            "features.{}.below = -1e15",
            'attributes.{} = "yes"',
        ]
    )
    names = itertools.cycle(totals.NAMES)
    rules = "".join(rule.format(n, next(tests).format(next(names))) for n in range(50))
    features, figures = rows.usual_mix(folder.load(networks.SHIPPED)), []
    with servers.riskline(networks.SHIPPED) as bare, servers.riskline(networks.SHIPPED) as full:
        with Client(full.endpoint.address, timeout=300) as client:
            # Without 0x, so that they lie among the generated ids and no look-up is spared.
            listed = [_address()[2:] for _ in range(addresses)]
            client.import_list("generated", ListKind.LIST_KIND_DENY, listed)
            client.apply_policy(rules)
        for name, size, in_flight in ("Single rows", 1, 32), ("256 rows a call", 256, 8):
            sent = traffic.scoring(bare.model(), features, size)
            turns = [
                [one.offer(sent, Load(1, in_flight)).rows_per_second for one in (full, bare)]
                for _ in range(rounds)
            ]
            share = statistics.median(ours / theirs for ours, theirs in turns)
            rates = " / ".join(number(statistics.median(own)) for own in zip(*turns, strict=True))
            title = f"{name} with {addresses:,} listed and 50 rules, against none"
            figures.append(Figure(title, share, "x", at_least=0.85, detail=f"{rates} rows/s"))
    return figures


def listing(transfers: int, rounds: int) -> Figure:
    """Denies the head of one chain, follows it to the end, and takes it off the list again."""
    chain, author = [_address() for _ in range(_TAINTED_HOPS + 1)], changes.Author("benchmark")

    def fill(database: Database, count: int) -> None:
        others, hops = [_address() for _ in range(count // 10)], itertools.pairwise(chain)
        parties = (
            next(hops) if n % (count // _TAINTED_HOPS) == 0 else _draw.sample(others, 2)
            for n in range(count - count % _TAINTED_HOPS)
        )
        for part in _in_calls(itertools.starmap(_transfer, parties)):
            service.record(database, part)

    def list_and_unlist(database: Database) -> None:
        for add, remove in ({chain[0]: ""}, []), ({}, chain[:1]):
            changes.change_list(database, "deny", policy.ListKind.DENY, add, remove, author)
            database.write(lambda connection: exposure.catch_up(connection, 10**9))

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
    figures = [*deposits(size // 10, rounds), *lists_and_rules(size, rounds), listing(size, rounds)]
    return report("Generated transfers and addresses, the shipped model and SQLite", figures)


if __name__ == "__main__":
    command.run(main)
