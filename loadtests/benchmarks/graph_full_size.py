"""Training and scoring at full size: Elliptic's real topology, with GENERATED features.

python -m loadtests.benchmarks.graph_full_size --topology FOLDER --work FOLDER [--epochs N]

The topology is nodes.csv.gz (txId, time_step, class) and edges.csv.gz. Every stage is a process
of its own, so that its peak memory is its own. No accuracy is shown, since it would mean nothing.
"""

import argparse
import csv
import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from riskline.bundle import folder
from riskline.client import Client, Transaction, pack
from riskline.domain import limits
from riskline.domain.arrays import Float32s, Indices
from riskline.engines.base import Device
from riskline.files import elliptic
from riskline.models.graph_model import GraphModel
from riskline.scoring.local import score_rows

SHAPES = ("even", "hubs", "few-hubs")


def rows_of(path: Path) -> list[list[str]]:
    with gzip.open(path, "rt", newline="") as file:
        return list(csv.reader(file))[1:]


def write_files(options: argparse.Namespace) -> None:
    """With as many digits as the publisher's file, since reading them is part of the time."""
    from riskline.training.graphs.generated import generated_features

    nodes = rows_of(options.topology / "nodes.csv.gz")
    illicit = np.array([kind == "1" for _, _, kind in nodes])
    features = generated_features(illicit, 165, np.random.default_rng(0))
    with (options.work / elliptic.FEATURES_FILE).open("w") as file:
        for (node, step, _), row in zip(nodes, features, strict=True):
            print(node, step, *row.tolist(), sep=",", file=file)
    for name, table in (
        (elliptic.CLASSES_FILE, [["txId", "class"], *(row[::2] for row in nodes)]),
        (elliptic.EDGES_FILE, [["txId1", "txId2"], *rows_of(options.topology / "edges.csv.gz")]),
    ):
        with (options.work / name).open("w", newline="") as file:
            csv.writer(file).writerows(table)


def noise(model: GraphModel, nodes: int) -> Float32s:
    return np.random.default_rng(1).standard_normal((nodes, len(model.schema.names)), np.float32)


def seconds_to_score(model: GraphModel, nodes: int, edges: Indices, runs: int) -> float:
    features, times = noise(model, nodes), []
    for _ in range(runs):
        started = time.perf_counter()
        score_rows(model, features, edges, explain=np.arange(nodes) % 10 == 0)
        times.append(time.perf_counter() - started)
    return min(times)


def scaling(model: GraphModel, topology: Path) -> None:
    nodes = rows_of(topology / "nodes.csv.gz")
    largest = str(np.bincount([int(step) for _, step, _ in nodes]).argmax())
    rows = {node: row for row, node in enumerate(n for n, step, _ in nodes if step == largest)}
    pairs = rows_of(topology / "edges.csv.gz")
    edges = np.array(
        [(rows[paying], rows[spending]) for paying, spending in pairs if paying in rows]
    )
    for copies in (1, 2, 5, 10):
        many = np.concatenate([edges + copy * len(rows) for copy in range(copies)])
        taken = seconds_to_score(model, copies * len(rows), many, runs=3)
        print(
            f"  {copies:2} x step {largest}: {len(many):6,} edges, {taken:.2f} s, "
            f"{1e6 * taken / len(many):.0f} us an edge"
        )


def edges_at_the_limit(shape: str) -> Indices:
    """Distinct, and none of zero weight. Hubs make the engine's groups uneven, which pads them."""
    nodes, count = limits.GRAPH_NODES, limits.GRAPH_EDGES
    random = np.random.default_rng(2)
    ends = {"even": nodes, "hubs": nodes // 5, "few-hubs": 1_000}[shape]
    ring = np.arange(nodes) * nodes + np.roll(np.arange(nodes), 1)
    paying, spending = random.integers(ends, size=(2, 3 * count))
    others = np.setdiff1d((paying * nodes + spending)[paying != spending], ring)
    keys = np.concatenate([ring, random.permutation(others)[: count - nodes]])
    return np.column_stack([keys // nodes, keys % nodes])


def measure(title: str, *arguments: str | Path, quiet: bool = False) -> None:
    started = time.perf_counter()
    output = subprocess.DEVNULL if quiet else None
    finish(title, subprocess.Popen([sys.executable, *arguments], stdout=output).pid, started)


def finish(title: str, process_id: int, started: float) -> None:
    _, status, usage = os.wait4(process_id, 0)
    if status:
        raise SystemExit(f"{title} failed")
    taken, peak = time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9
    print(f"{title}: {taken:.0f} s, peak {peak:.2f} GB", flush=True)


def served(model: GraphModel, work: Path) -> None:
    """The peak is the server's, over a ScoreGraph call and a replay of one of its decisions."""
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        flags = "--port=0", "--http-port=0", f"--database=sqlite:///{scratch}/riskline.db"
        command = sys.executable, "-m", "riskline", "serve", f"--model={work / 'model'}", *flags
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        try:
            address = next(line.split()[1] for line in server.stdout or () if " gRPC " in line)
            rows = enumerate(noise(model, limits.GRAPH_NODES))
            nodes = [Transaction(id=str(row), packed_features=pack(cells)) for row, cells in rows]
            edges = edges_at_the_limit("even").astype(str).tolist()
            with Client(address, timeout=900, retries=0) as client:
                started = time.perf_counter()
                decisions = client.score_graph(nodes, edges, schema_id=model.schema.id)
                if not client.replay_decision(decisions[0].id).matches:
                    raise SystemExit("the replay does not match")
        finally:
            server.terminate()
        finish("A graph at the limits, even, served and replayed", server.pid, started)


def run_all(options: argparse.Namespace) -> None:
    work = options.work
    work.mkdir(parents=True, exist_ok=True)
    stage = __file__, "--topology", options.topology, "--work", work, "--stage"
    if not (work / elliptic.EDGES_FILE).exists():
        measure("Generating features", *stage, "write")
    recipe = work / "recipe.toml"
    fewer = f"graph.min_steps = 0\nfit.epochs = {options.epochs}\n" if options.epochs else ""
    recipe.write_text(
        f'extends = "elliptic-temporal-gcn"\ncard.data = "The features are generated."\n{fewer}'
    )
    train = "-m", "riskline", "train", recipe, "--data", work, "--out", work / "model"
    measure("Reading and training", *train, quiet=True)
    measure("Scoring copies of the largest step", *stage, "scaling")
    for shape in SHAPES:
        measure(f"A graph at the limits, {shape}", *stage, shape)
    subprocess.run([sys.executable, *stage, "served"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topology", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="takes 700 MB")
    parser.add_argument("--epochs", type=int, help="instead of the recipe's 50")
    parser.add_argument("--stage", choices=("write", "scaling", "served", *SHAPES))
    options = parser.parse_args()
    if options.stage is None:
        run_all(options)
    elif options.stage == "write":
        write_files(options)
    else:
        model = GraphModel(folder.load(options.work / "model"), device=Device.CPU)
        if options.stage == "scaling":
            scaling(model, options.topology)
        elif options.stage == "served":
            served(model, options.work)
        else:
            edges = edges_at_the_limit(options.stage)
            taken = seconds_to_score(model, limits.GRAPH_NODES, edges, runs=1)
            print(f"  {limits.GRAPH_NODES:,} nodes, {len(edges):,} edges: {taken:.1f} s")


if __name__ == "__main__":
    main()
