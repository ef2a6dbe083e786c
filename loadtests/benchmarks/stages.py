"""Where a row's CPU time goes: the request path's stages, one after another, without gRPC."""

import functools
import gc
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from unittest import mock

from loadtests.plumbing import command, rows, servers, traffic
from loadtests.plumbing.command import Network
from loadtests.plumbing.figures import number, print_columns
from riskline.api import replies, requests
from riskline.bundle import folder
from riskline.domain.batches import Decisions
from riskline.domain.cases import ReviewSettings
from riskline.engines.base import Device
from riskline.ledger.ledger import Ledger
from riskline.models.slot import Slot
from riskline.models.table_model import TableModel
from riskline.scoring import batch
from riskline.scoring.log import Log
from riskline.scoring.pipeline import Pipeline
from riskline.store.backends.database import Database
from riskline.store.log import lookups, writing
from riskline.telemetry.metrics import Metrics
from riskline.v1.scoring_pb2 import ScoreRequest

# Rows a call, calls a batch, and batches. These are the batches that the benchmark's loads make.
_SHAPES = {"256 rows a call": (256, 4, 150), "16 single rows": (1, 16, 500), "1 row": (1, 1, 2000)}
_FRAME_BYTES = 5
# Each one's time leaves out those of the others that it calls.
_STAGES = (
    ("Read and check", requests, "read_score_call"),
    ("Sweep", TableModel, "sweep"),
    ("Repeats, lists and routes", Pipeline, "score"),
    ("Reasons", batch.Batch, "entries"),
    ("Encode and hash", writing.Entry, "of"),
    ("Cases, commit and sync", Database, "write"),
    ("Metrics and drift", Pipeline, "_observe"),
    ("Reply", replies, "decisions"),
)


def main(network: Network = Network.SHIPPED) -> bool:
    model = TableModel(folder.load(network.folder), device=Device.CPU, threads=1)
    gc.freeze()
    gc.set_threshold(50_000)
    columns = {}
    for name, shape in _SHAPES.items():
        with servers.scratch() as scratch:
            columns[name] = _measure(model, scratch / "riskline.db", *shape)
    print(f"{network.label}: microseconds of CPU for a row")
    stages = [*(name for name, _, _ in _STAGES), "Bytes stored"]
    table = [[stage, *(number(column[stage]) for column in columns.values())] for stage in stages]
    print_columns([["", *columns], *table])
    return True


def _measure(
    model: TableModel, path: Path, size: int, calls: int, batches: int
) -> dict[str, float]:
    sent = traffic.scoring(replies.model(model), rows.usual_mix(model.bundle), size)
    slot, total = Slot(model, metrics := Metrics()), size * calls * batches
    spent: dict[str, float] = defaultdict(float)

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def run(*arguments: Any, **options: Any) -> Any:
            others, started = sum(spent.values()), time.thread_time()
            result = function(*arguments, **options)
            inner = sum(spent.values()) - others
            spent[name] += (time.thread_time() - started) * 1e6 / total - inner
            return result

        return run

    with closing(Database(f"sqlite:///{path}")) as database, ExitStack() as stack:
        for name, owner, method in _STAGES:
            stack.enter_context(
                mock.patch.object(owner, method, timed(name, getattr(owner, method)))
            )
        pipeline = Pipeline(
            slot, Ledger(database, metrics), Log(database, ReviewSettings()), metrics
        )
        for done in range(batches):
            wire = [sent.fresh_message()[_FRAME_BYTES:] for _ in range(calls)]
            read = [requests.read_score_call(ScoreRequest.FromString(one), slot) for one in wire]
            for made in pipeline.score(batch.of_rows, read):
                assert isinstance(made, Decisions), made
                replies.decisions(made)
            if done % 16 == 0:
                lookups.index_step(database)
    return spent | {"Bytes stored": path.stat().st_size / total}


if __name__ == "__main__":
    command.run(main)
