"""Times the follower on recorded mainnet blocks, with ethereum-etl beside it."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from loadtests.plumbing import command, memory, networks, servers
from loadtests.plumbing.figures import Figure, report
from riskline.domain.errors import UnavailableError
from riskline.domain.policy import Entry, ListKind
from riskline.domain.roles import Author
from riskline.routing import changes
from riskline.store.backends.database import Database
from riskline.store.sources import followers

# Of the blocks' senders and recipients, one in so many is denied, and as many are own.
_LISTED_ONE_IN = 100


@contextmanager
def _node(folder: Path, head: int) -> Iterator[str]:
    own = [sys.executable, "-m", "loadtests.plumbing.recorded_node", str(folder), str(head)]
    with subprocess.Popen(own, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (process.stdout and (url := process.stdout.readline().strip())):
                raise UnavailableError(f"{folder} has no recorded blocks")
            yield url
        finally:
            process.kill()


def _list_some(database: Database, folder: Path) -> None:
    blocks = (json.loads(path.read_bytes()) for path in folder.glob("*/block.json"))
    sent = [transaction for block in blocks for transaction in block["transactions"]]
    for kind, side in (ListKind.DENY, "from"), (ListKind.OWN, "to"):
        chosen = sorted({own[side] for own in sent if own[side] and own["input"] == "0x"})
        entries = {address: Entry(address) for address in chosen[::_LISTED_ONE_IN]}
        changes.import_list(database, kind.lower(), kind, entries, Author("benchmark"))


def _follow(folder: Path, url: str, blocks: int) -> list[Figure]:
    flags = f"--node=ethereum={url}", "--confirmations=ethereum=1", "--start-block=ethereum=1"
    with servers.Store.SQLITE.new_database() as location, closing(Database(location)) as database:
        _list_some(database, folder)
        with servers.riskline(networks.SHIPPED, flags, location) as server:
            readings: list[tuple[float, int, float]] = []
            while not readings or readings[-1][1] < blocks:
                time.sleep(0.25)
                with database.read() as connection:
                    cursor = followers.every(connection).get("ethereum")
                if cursor and cursor.failure:
                    raise UnavailableError(cursor.failure)
                if cursor:
                    readings.append((time.perf_counter(), cursor.block, server.memory_mib()))
            decided = server.decisions()
    (start, first, _), (end, last, _) = readings[0], readings[-1]
    _, early, _, late = map(max, memory.parts([mib for _, _, mib in readings], 4))
    detail = f"{blocks:,} blocks; {decided:,.0f} deposits decided"
    return [
        Figure("Riskline", (last - first) / (end - start), "blocks/s", at_least=10, detail=detail),
        memory.growth("Peak memory, second quarter to last", early, late),
    ]


def _export(program: Path, url: str, blocks: int) -> Figure:
    """Its commands for the same three kinds of transfer, each with its own start-up."""
    with servers.scratch() as home:
        node = f"--provider-uri {url} --max-workers 2"
        span = f"--start-block 0 --end-block {blocks - 1} {node}"
        steps = [
            f"export_blocks_and_transactions {span} --transactions-output sent.csv",
            "extract_csv_column --input sent.csv --column hash --output hashes.txt",
            f"export_receipts_and_logs -t hashes.txt {node} --logs-output logs.csv",
            "extract_token_transfers --logs logs.csv --output tokens.csv",
            f"export_geth_traces {span} --batch-size 4 --output traces.json",
            "extract_geth_traces --input traces.json --output calls.csv",
        ]
        start = time.perf_counter()
        for step in map(str.split, steps):
            done = subprocess.run(
                [program, *step], cwd=home, capture_output=True, text=True, check=False
            )
            if done.returncode:
                raise UnavailableError(f"ethereum-etl's {step[0]} failed: {done.stderr[-300:]}")
        seconds = time.perf_counter() - start
    return Figure("ethereum-etl, to files", blocks / seconds, "blocks/s", detail=f"{blocks} blocks")


def main(
    folder: Annotated[Path, typer.Argument(help="Has a folder for each recorded block.")],
    blocks: Annotated[int, typer.Option(min=100)] = 2000,
    etl: Annotated[Path | None, typer.Option(metavar="PROGRAM", help="ethereumetl.")] = None,
) -> bool:
    """Follow a chain made of recorded blocks, and measure the rate and the memory."""
    with _node(folder, blocks) as url:
        figures = _follow(folder, url, blocks)
        if etl:
            figures.append(_export(etl.resolve(), url, blocks // 10))
    return report("Recorded mainnet blocks, repeated under new hashes", figures)


if __name__ == "__main__":
    command.run(main)
