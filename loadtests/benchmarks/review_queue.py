"""Claiming, listing and searching in a large queue, against one a tenth of its size."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from typing import Annotated

import grpc
import numpy as np
import typer

from loadtests.plumbing import command, metrics, networks, servers
from loadtests.plumbing.figures import Figure, median_seconds, ratio, report
from riskline import terminal
from riskline.bundle import folder, shipped
from riskline.client import Client, Order, Transaction, pack
from riskline.domain.errors import InvalidInputError
from riskline.files.table import Table
from riskline.v1.review_pb2 import ListCasesRequest
from riskline.v1.review_pb2_grpc import ReviewServiceStub

_CALL_ROWS = 5000
_COLLEAGUES = 16
# Each customer has this many decisions, spread over the whole store.
_EACH_CUSTOMER = 10


def main(
    decisions: Annotated[int, typer.Option(min=1000, max=10**7, help="In the larger store.")] = 10
    ** 6,
    database: Annotated[
        list[str] | None, typer.Option(help="Two empty databases. Default: SQLite files.")
    ] = None,
    rounds: command.RoundsOption = 9,
) -> bool:
    if database and len(database) != 2:
        raise InvalidInputError("give --database twice: one for each size")
    sizes = {"small": decisions // 10, "large": decisions}
    with ExitStack() as stack:
        work: dict[str, Callable[[], object]] = {}
        queues = []
        for (size, rows), url in zip(sizes.items(), database or ["", ""], strict=True):
            server = stack.enter_context(servers.riskline(networks.SHIPPED, database=url))
            client = stack.enter_context(Client(server.endpoint.address))
            queues.append(f"{rows:,} generated decisions and {_fill(client, rows):,} open cases")
            work |= {f"{size} {name}": call for name, call in _calls(server, client).items()}
        seconds = median_seconds(work, rounds)
    pairs = {
        name: (seconds[f"large {name}"], seconds[f"small {name}"])
        for name in (key.removeprefix("small ") for key in work if key.startswith("small "))
    }
    return report(
        f"{queues[1]}, against {queues[0]}",
        (
            Figure(name, large / small, "times", at_most=2, detail=ratio(large, small))
            for name, (large, small) in pairs.items()
        ),
    )


def _fill(client: Client, count: int) -> int:
    """Returns the open cases. Every tenth row varies an account that goes to review."""
    if any(client.list_decisions()):
        raise InvalidInputError("a --database already holds decisions; give empty ones")
    schema, random = folder.load(shipped.BUNDLE).manifest.inputs, np.random.default_rng(0)
    [examples] = Table(shipped.EXAMPLE, schema.names).rows(schema.features, ["address"])
    accounts = dict(zip(examples.texts[0], examples.features, strict=True))
    ten = [accounts["invented-new-account"], *[accounts["invented-mining-payouts"]] * 9]
    with terminal.progress() as advance:
        for done in range(0, count, _CALL_ROWS):
            advance("Filling the store", done / count)
            servers.require_disk_space()
            rows = np.resize(ten, (min(_CALL_ROWS, count - done), len(schema.names)))
            varied = rows * random.lognormal(0, 0.002, rows.shape)
            customers = (f"customer-{n % (count // _EACH_CUSTOMER)}" for n in range(done, count))
            sent = (
                Transaction(id=random.bytes(16).hex(), subject_id=name, packed_features=pack(row))
                for row, name in zip(varied, customers, strict=False)
            )
            client.score(sent, schema_id=schema.id)
    return client.get_overview()[0].open_cases


def _calls(server: servers.Server, client: Client) -> dict[str, Callable[[], object]]:
    stub = ReviewServiceStub(grpc.insecure_channel(server.endpoint.address))
    calls: dict[str, Callable[[], object]] = {}
    for order in (Order.ORDER_MUTUAL_INFORMATION, Order.ORDER_PROBABILITY, Order.ORDER_OLDEST):
        name = Order.Name(order).removeprefix("ORDER_").replace("_", " ").lower()
        for _ in range(_COLLEAGUES):
            client.claim_case(order=order, lease=timedelta(hours=1))
        # The lease ends at once, so that every round finds the same queue.
        calls[f"Claim by {name}"] = partial(
            client.claim_case, order=order, lease=timedelta.resolution
        )
        calls[f"List by {name}"] = partial(stub.ListCases, ListCasesRequest(order=order))

    halfway = ListCasesRequest(page_size=1000)
    for _ in range(client.get_overview()[0].open_cases // 2000):
        halfway.page_token = stub.ListCases(halfway).next_page_token
    halfway.page_size = 100
    calls["List from halfway"] = partial(stub.ListCases, halfway)
    console = server.metrics_url.removesuffix("metrics")
    *_, oldest = client.list_decisions(subject_id="customer-0")
    pages = {
        "The console's queue": "",
        "A subject's page": "subject?id=customer-0",
        "Search by subject": "search?q=CUSTOMER-0",
        "Search by transaction": f"search?q={oldest.transaction_id}",
        "Search by decision": f"search?q={oldest.id}",
        "Search for nothing": "search?q=absent",
    }
    opener = metrics.direct()

    def read(path: str) -> object:
        return opener.open(console + path).read()

    calls |= {name: partial(read, path) for name, path in pages.items()}
    calls["List of no match"] = partial(stub.ListCases, ListCasesRequest(model="absent"))
    return calls


if __name__ == "__main__":
    command.run(main)
