"""Checks an engine's parity and speed. It needs only numpy and the engine's runtime.

Run it from the root of a checkout; Riskline need not be installed.
"""

import argparse
import importlib.util
import itertools
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "service"))

from loadtests.plumbing import networks
from loadtests.plumbing.figures import Figure, median_seconds, number, ratio, report
from loadtests.plumbing.float64_loop import Float64Loop
from riskline.domain.arrays import Float32s
from riskline.domain.errors import InvalidInputError, RisklineError
from riskline.engines.base import Device, Engine, Runtime
from riskline.engines.choice import open_engines
from riskline.engines.uncertainty import summarise

_FILES = ("manifest.json", "reference.json", "sweep.onnx", "reasons.onnx", "weights.safetensors")
# On both sides of the sizes at which an engine tiles or pads.
_BATCH_SIZES = (1, 7, 64, 65, 256, 1000, 2049)


def parity(engine: Engine, files: Mapping[str, bytes], rows: Float32s) -> Iterator[Figure]:
    loop = Float64Loop(files)
    expected = loop(rows)
    sizes = [size for size in _BATCH_SIZES if size < len(rows)]
    cuts = {f"batches of {size:,}": [size] for size in (*sizes, len(rows))}
    # A small batch after a large one shows what a reused buffer has kept.
    for name, pattern in (cuts | {"mixed batches": [*sizes[::-1], 2]}).items():
        ends = itertools.takewhile(len(rows).__gt__, itertools.accumulate(itertools.cycle(pattern)))
        margins = np.concatenate([engine.run(batch) for batch in np.split(rows, list(ends))])
        found = summarise(margins)
        agrees = loop.agreement(rows, expected, (found.probability, found.mutual_information))
        detail = f"{(~agrees).sum()} of {len(rows):,} rows differ"
        yield Figure(f"Parity, {name}", 100 * agrees.mean(), "%", at_least=99.9, detail=detail)


def speed(
    engine: Engine, files: Mapping[str, bytes], rows: Float32s, rounds: int
) -> Iterator[Figure]:
    work: dict[str, Callable[[], object]] = {
        "one": lambda: summarise(engine.run(rows[:1])),
        "all": lambda: summarise(engine.run(rows)),
        "one swept": partial(engine.run, rows[:1]),
        "all swept": partial(engine.run, rows),
    }
    if _torch_runs_on(engine.device):
        from loadtests.plumbing.paper_loop import PaperLoop

        work["loop"] = partial(PaperLoop(files, engine.device.value, threads=1), rows)
    took = median_seconds(work, rounds)
    for size, key, at_most in (("1 row", "one", 150), (f"{len(rows):,} rows", "all", None)):
        detail = f"{number(took[f'{key} swept'] * 1e6)} us without the host's reduction to MI"
        yield Figure(f"{size}, host to host", took[key] * 1e6, "us", None, at_most, detail)
    name = f"{len(rows):,} rows, against the paper's loop"
    if "loop" in took:
        detail = ratio(took["loop"], took["all"])
        yield Figure(name, took["loop"] / took["all"], "x", at_least=20, detail=detail)
    else:
        yield Figure(name, np.nan, detail=f"not run: it needs torch on {engine.device}")


def _torch_runs_on(device: Device) -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    import torch

    return device is Device.CPU or torch.cuda.is_available()


def check(bundle: Path, runtime: Runtime, device: Device, count: int, rounds: int) -> bool:
    if missing := [name for name in _FILES if not (bundle / name).is_file()]:
        raise InvalidInputError(f"{bundle} is not a bundle: it has no {missing[0]}")
    files = {name: (bundle / name).read_bytes() for name in _FILES}
    engine = open_engines(files, runtime, device, threads=1).sweep
    rows = networks.generated_rows(json.loads(files["reference.json"])["feature_quantiles"], count)
    figures = list(parity(engine, files, rows))
    # The speed targets are for the paper's network on a GPU.
    held = device is Device.CUDA and bundle.resolve() == networks.PAPER
    figures += [f if held else f.without_target() for f in speed(engine, files, rows, rounds)]
    weights = "generated weights and" if bundle.resolve() == networks.PAPER else "generated"
    return report(f"{bundle.name} ({weights} rows), {runtime} on {engine.device}", figures)


def main() -> None:
    parser = argparse.ArgumentParser("python -m loadtests.gpu", description=__doc__)
    parser.add_argument(
        "bundles",
        nargs="*",
        type=Path,
        default=[networks.PAPER, networks.SHIPPED],
        help="default: the 165-100-81-2 network and the shipped model",
    )
    parser.add_argument(
        "--engine", choices=["onnx", "torch"], action="append", help="default: both"
    )
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    if min(given.rows, given.rounds) < 1:
        parser.error("--rows and --rounds must be at least 1")
    settings, status = (Device(given.device), given.rows, given.rounds), 0
    for runtime in map(Runtime, given.engine or Runtime):
        try:
            met = [check(bundle, runtime, *settings) for bundle in given.bundles]
            status = max(status, int(not all(met)))
        except (RisklineError, ModuleNotFoundError) as error:
            # The other engine may still run.
            print(f"{runtime} was not checked: {error}", file=sys.stderr)
            status = 2
    sys.exit(status)


if __name__ == "__main__":
    main()
