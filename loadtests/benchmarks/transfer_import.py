"""Times `riskline transfers import` from start to exit, at one size and at ten times that."""

import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import psutil
import typer

from loadtests.plumbing import command, networks, rows, servers, traffic
from loadtests.plumbing.figures import Figure, number, report
from loadtests.plumbing.generator import Load
from riskline.bundle import folder
from riskline.domain.errors import UnavailableError

_TRANSFERS_PER_ADDRESS = 10
_MOST_GROWTH = 1.25
# The target is set against bulk scoring in the release that had no ledger.
_BASELINE = "acc4cc8"


class _Import(NamedTuple):
    per_second: float
    # Peaks, in MiB.
    command: float
    service: float


def _write_generated(path: Path, count: int) -> None:
    """In order of time, between addresses drawn evenly."""
    draw = random.Random(0)

    def address() -> str:
        scattered = draw.randrange(count // _TRANSFERS_PER_ADDRESS) * 3**100
        return f"0x{scattered % 16**40:040x}"

    with path.open("w") as file:
        file.write("hash,timestamp,block,sender,recipient,amount\n")
        for row in range(count):
            place = f"0x{draw.randbytes(32).hex()},{1_700_000_000 + row // 100 * 12},{row // 100}"
            file.write(f"{place},{address()},{address()},{draw.lognormvariate(0, 2):.9f}\n")


def _import(count: int) -> _Import:
    with servers.scratch() as home, servers.riskline(networks.SHIPPED) as server:
        _write_generated(path := home / "generated.csv", count)
        arguments = ["transfers", "import", str(path), f"--server={server.endpoint.address}"]
        start, own, served = time.perf_counter(), 0.0, 0.0
        with psutil.Popen(
            [sys.executable, "-m", "riskline", *arguments], stdout=subprocess.PIPE
        ) as run:
            while run.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    own = max(own, run.memory_info().rss / 2**20)
                served = max(served, server.memory_mib())
                time.sleep(0.05)
            if f": {count:,} new" not in run.stdout.read().decode():
                raise UnavailableError("the import did not record every transfer")
        return _Import(count / (time.perf_counter() - start), own, served)


def _bulk_rows_per_second(seconds: float) -> float:
    with servers.released(_BASELINE) as server:
        sent = traffic.scoring(server.model(), rows.usual_mix(folder.load(networks.SHIPPED)), 256)
        return server.offer(sent, Load(seconds, 8)).rows_per_second


def main(
    transfers: Annotated[int, typer.Option(min=100, help="The smaller size.")] = 200_000,
    seconds: Annotated[float, typer.Option(min=0.1, max=60, help="Of bulk scoring.")] = 5,
) -> bool:
    """Measure an import's speed beside bulk scoring, and how its memory grows."""
    bulk, small, large = _bulk_rows_per_second(seconds), _import(transfers), _import(10 * transfers)
    figures = [
        Figure(
            f"Import of {count:,}, against the first release's bulk Score",
            run.per_second / bulk,
            "x",
            at_least=0.5,
            detail=f"{number(run.per_second)} transfers/s / {number(bulk)} rows/s",
        )
        for count, run in ((transfers, small), (10 * transfers, large))
    ]
    for name, before, after in zip(_Import._fields[1:], small[1:], large[1:], strict=True):
        name, detail = f"Peak memory of the {name}, tenfold", f"{before:.0f} to {after:.0f} MiB"
        figures.append(Figure(name, after / before, "x", at_most=_MOST_GROWTH, detail=detail))
    return report("Generated transfers, in a plain CSV table", figures)


if __name__ == "__main__":
    command.run(main)
