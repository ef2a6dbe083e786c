"""Times `riskline train` in processes of its own, and reports their peak memory.

    python -m loadtests.benchmarks.training_scale [--rows 100000] [--ethereum accounts.csv]

It trains the table recipe on generated rows, and on ten times as many. Most of that recipe's work
is fixed, which could hide a step that is not linear, so the time of each stage is shown as well.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

FEATURES = 20
MOST_GROWTH = 12
MOST_SECONDS = 300
MOST_BYTES = 2e9


def write_generated(path: Path, rows: int) -> None:
    """Heavy-tailed features, and a noisy label that depends on three of them."""
    random = np.random.default_rng(0)
    hidden = random.normal(size=(FEATURES, rows))
    labels = hidden[0] + hidden[1] * hidden[2] + 0.3 * random.normal(size=rows) > 1.6
    columns = {f"f{index}": np.exp(2 * values).round(5) for index, values in enumerate(hidden)}
    ids = np.char.add("t", np.arange(rows).astype(str))
    pyarrow.csv.write_csv(pa.table({"id": ids, **columns, "label": labels.astype(int)}), path)


def train_here(recipe: str, data: Path) -> None:
    from riskline.training.recipe import load_recipe
    from riskline.training.sources import Sources, train_from_files

    stages: dict[str, float] = defaultdict(float)
    current, since = "Reading", time.perf_counter()

    def advance(stage: str, done: float) -> None:
        nonlocal current, since
        now = time.perf_counter()
        stages[current] += now - since
        current, since = stage, now

    trained = train_from_files(load_recipe(recipe), Sources(data), 0, lambda _: None, advance)
    advance("", 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(json.dumps({"stages": stages, "peak": peak, "f1": trained.figures["test"]["f1"]}))


def measure(title: str, recipe: str, data: Path) -> dict[str, Any]:
    started = time.perf_counter()
    command = [sys.executable, __file__, "--recipe", recipe, "--train", str(data)]
    result: dict[str, Any] = json.loads(subprocess.check_output(command))
    result["seconds"] = time.perf_counter() - started
    print(f"{title}: {result['seconds']:.0f} s, {result['peak'] / 1e9:.2f} GB at the peak")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000, help="the smaller size")
    parser.add_argument("--recipe", default="table", help="for the generated rows")
    parser.add_argument("--ethereum", type=Path, help="also train the ethereum recipe on this file")
    parser.add_argument("--train", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train:
        train_here(options.recipe, options.train)
        return

    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for rows in (options.rows, 10 * options.rows):
            write_generated(data := Path(scratch, "generated.csv"), rows)
            results.append(measure(f"{rows:,} generated rows", options.recipe, data))
    small, large = results
    for stage, before in small["stages"].items():
        after = large["stages"][stage]
        print(f"  {stage:32}{before:7.1f} s{after:7.1f} s{after / before:6.1f} times")
    growth = large["seconds"] / small["seconds"]
    print(f"Test F1: {small['f1']:.3f} and {large['f1']:.3f}")
    print(f"Ten times the rows took {growth:.1f} times as long; the target is {MOST_GROWTH}.")
    met = growth <= MOST_GROWTH
    if options.ethereum:
        result = measure("The ethereum recipe", "ethereum", options.ethereum)
        print(f"The targets are {MOST_SECONDS} s and {MOST_BYTES / 1e9:g} GB.")
        met = met and result["seconds"] <= MOST_SECONDS and result["peak"] <= MOST_BYTES
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
