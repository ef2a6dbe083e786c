"""Times the engine on a CPU, with the reduction to mutual information included."""

import math
import multiprocessing
import subprocess
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Annotated

import onnxruntime
import psutil
import torch
import typer

from loadtests.plumbing import command, networks
from loadtests.plumbing.command import Network, NetworksOption, RoundsOption
from loadtests.plumbing.figures import Figure, median_seconds, ratio, report
from loadtests.plumbing.paper_loop import PaperLoop
from riskline.bundle import folder
from riskline.domain.arrays import Float32s
from riskline.engines.base import Device, Engine, Runtime
from riskline.engines.choice import open_engines
from riskline.engines.uncertainty import Estimate, summarise
from riskline.training.export import to_onnx

# Sweeping 100,000 rows at once would take 800 MiB for the first layer alone.
_MEMORY_MIB = 256
# A network of the same shape, with its first layer run at every eps.
_RELEASED_SWEEP = "acc4cc8:models/ethereum/sweep.onnx"


def measure(network: Network, rounds: int, threads: int = 1, most: int = 100_000) -> list[Figure]:
    bundle, engine, rows = _open(network.folder, threads, most)
    loop = PaperLoop(bundle.files, "cpu", threads)
    plain = _plain_forward_pass(loop, rows.shape[1], threads)
    took = median_seconds(
        {
            "engine 1": partial(_sweep, engine, rows[:1]),
            "loop 1": partial(loop, rows[:1]),
            "engine 256": partial(_sweep, engine, rows[:256]),
            "loop 256": partial(loop, rows[:256]),
            "plain 256": partial(plain.run, None, {"features": rows[:256]}),
            "tenth": partial(_sweep, engine, rows[: most // 10]),
            "most": partial(_sweep, engine, rows),
        },
        rounds,
    )
    took["tenth"] /= most // 10
    took["most"] /= most
    # In a process of its own, since this one would reuse the memory that it has freed.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        peak = fresh.submit(_peak_mib, network.folder, threads, most).result()

    figures = [
        *_ratios(took, most),
        Figure(f"Engine, {most:,} rows: peak extra memory", peak, "MiB", at_most=_MEMORY_MIB),
    ]
    one_row = Figure("Engine, 1 row", took["engine 1"] * 1e3, "ms")
    if network is Network.PAPER:
        return [one_row, *figures]
    return [
        one_row._replace(at_most=0.5),
        *_against_release(bundle, engine, rows, threads, rounds),
        *(figure.without_target() for figure in figures),
    ]


def _against_release(
    bundle: folder.Bundle, engine: Engine, rows: Float32s, threads: int, rounds: int
) -> Iterator[Figure]:
    name = "speed against the first release's sweep"
    try:
        graph = subprocess.check_output(["git", "show", _RELEASED_SWEEP], cwd=networks.ROOT)
    except (OSError, subprocess.CalledProcessError):
        yield Figure(f"Sweep, {name}", math.nan, detail="not run: it needs git and the history")
        return
    files = {**bundle.files, folder.SWEEP: graph}
    released = open_engines(files, Runtime.ONNX, Device.CPU, threads).sweep
    for size, batch in (("1 row", rows[:1]), ("256 rows", rows[:256])):
        work = {"then": partial(released.run, batch), "now": partial(engine.run, batch)}
        took = median_seconds(work, rounds)
        detail = ratio(took["then"], took["now"])
        yield Figure(f"Sweep, {size}: {name}", took["then"] / took["now"], "x", 1.5, None, detail)


def _ratios(took: dict[str, float], most: int) -> Iterator[Figure]:
    scaling = f"{most:,} rows: cost per row against {most // 10:,}"
    for name, slower, faster, at_least, at_most in (
        ("1 row: speed against the paper's loop", "loop 1", "engine 1", 50, None),
        ("256 rows: speed against the paper's loop", "loop 256", "engine 256", 8, None),
        ("256 rows: cost in plain forward passes", "engine 256", "plain 256", None, 10),
        (scaling, "most", "tenth", None, 1.2),
    ):
        detail = ratio(took[slower], took[faster])
        yield Figure(f"Engine, {name}", took[slower] / took[faster], "x", at_least, at_most, detail)


def _open(path: Path, threads: int, count: int) -> tuple[folder.Bundle, Engine, Float32s]:
    bundle = folder.load(path)
    engine = open_engines(bundle.files, Runtime.ONNX, Device.CPU, threads).sweep
    return bundle, engine, networks.generated_rows(bundle.reference.feature_quantiles, count)


def _sweep(engine: Engine, rows: Float32s) -> Estimate:
    return summarise(engine.run(rows))


def _plain_forward_pass(loop: PaperLoop, width: int, threads: int) -> onnxruntime.InferenceSession:
    """A bare session, since an engine's tiling would slow the yardstick down."""
    graph = to_onnx(torch.nn.Sequential(loop.network.scaler, loop.network), width, "logits")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _peak_mib(path: Path, threads: int, count: int) -> float:
    _, engine, rows = _open(path, threads, count)
    process = psutil.Process()
    before = peak = int(process.memory_info().rss)
    with ThreadPoolExecutor(1) as pool:
        sweeping = pool.submit(_sweep, engine, rows)
        while wait([sweeping], timeout=0.001).not_done:
            peak = max(peak, process.memory_info().rss)
        sweeping.result()
    return (peak - before) / 2**20


def main(
    network: NetworksOption = None,
    rounds: RoundsOption = 5,
    threads: Annotated[int, typer.Option(min=1, help="For the engine and its baselines.")] = 1,
    rows: Annotated[int, typer.Option(min=256, max=10**6, help="The largest batch.")] = 100_000,
) -> bool:
    """Time the engine against the paper's loop and a plain forward pass."""
    met = [report(one.label, measure(one, rounds, threads, rows)) for one in network or Network]
    return all(met)


if __name__ == "__main__":
    command.run(main)
