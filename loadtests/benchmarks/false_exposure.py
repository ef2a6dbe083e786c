"""How often exposure would hold licit deposits, on real histories that are too long for a test."""

import csv
import statistics
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from loadtests.plumbing import command, servers
from loadtests.plumbing.figures import Figure, report
from loadtests.plumbing.transfers import in_calls
from riskline import terminal
from riskline.domain import assets
from riskline.domain.batches import Question
from riskline.domain.decisions import Exposure
from riskline.domain.policy import Entry, ListKind
from riskline.domain.roles import Author
from riskline.domain.transfers import Transfer
from riskline.files.transfers import read_transfers
from riskline.ledger import ledger
from riskline.ledger.exposure import following, reading
from riskline.ledger.valuing import Valuer
from riskline.routing import changes
from riskline.store.backends.database import Database
from riskline.store.ledger import state
from riskline.telemetry.metrics import Metrics


def _exposures(database: Database, deposits: list[Transfer]) -> list[Exposure]:
    questions = [Question(one.sender, one) for one in deposits]
    with database.read() as connection:
        viewpoints = ledger.place(connection, questions, Valuer())
        return reading.exposures(connection, viewpoints, state.read(connection), Valuer())


def main(
    folder: Annotated[Path, typer.Argument(help="With addresses.csv and transfers.parquet.")],
) -> bool:
    """Denies every second illicit address, and takes each payment of a licit one as a deposit."""
    with (folder / "addresses.csv").open() as file:
        labels = {row["address"]: row["label"] for row in csv.DictReader(file)}
    denied = [address for address, label in labels.items() if label == "1"][::2]
    deposits: list[Transfer] = []
    with servers.scratch() as home, closing(Database(f"sqlite:///{home}/ledger.db")) as database:
        for part in read_transfers([folder / "transfers.parquet"], tell=terminal.note, wei=True):
            ledger.Ledger(database, Metrics()).record(part)
            paid = (one for one in part if labels.get(one.sender) == "0" and one.moves_funds)
            deposits += (one for one in paid if one.amount and assets.shipped(one.chain, one.asset))
        entries = {address: Entry(address) for address in denied}
        changes.import_list(database, "illicit", ListKind.DENY, entries, Author("benchmark"))
        while database.write(lambda connection: following.step(connection, 5_000), synced=False):
            pass
        found = [one for part in in_calls(deposits) for one in _exposures(database, part)]

    def mean_over_addresses(held: list[bool]) -> float:
        by_address: dict[str, list[bool]] = defaultdict(list)
        for deposit, own in zip(deposits, held, strict=True):
            by_address[deposit.sender].append(own)
        return 100 * statistics.mean(map(statistics.mean, by_address.values()))

    exposed = mean_over_addresses([own.share >= 0.1 for own in found])
    either = mean_over_addresses([own.share >= 0.1 or own.address_share >= 0.5 for own in found])
    figures = [
        Figure("Exposure of 0.1 or more", exposed, "%", at_most=0.6),
        Figure("That, or an address exposure of 0.5", either, "%"),
    ]
    return report(f"{len(deposits):,} licit deposits, as a mean over addresses", figures)


if __name__ == "__main__":
    command.run(main)
