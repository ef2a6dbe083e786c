"""Where a row's CPU time goes: the request path's stages, one after another, without gRPC."""

import gc
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from loadtests.plumbing import command, rows, servers, traffic
from loadtests.plumbing.command import Network
from loadtests.plumbing.figures import number, print_columns
from riskline.api import replies, requests
from riskline.bundle import folder
from riskline.client import Model as Served
from riskline.domain.cases import ReviewPolicy
from riskline.engines.base import Device
from riskline.models.model import Model
from riskline.models.slot import Slot
from riskline.scoring.sweeps import Call, Sweeper
from riskline.store.backends.database import Database
from riskline.store.log import decision_log
from riskline.telemetry.metrics import Metrics
from riskline.v1.scoring_pb2 import ScoreRequest, ScoreResponse

# Rows a call, calls a batch, and batches. These are the batches that the benchmark's loads make.
_SHAPES = {"256 rows a call": (256, 3, 200), "16 single rows": (1, 16, 500), "1 row": (1, 1, 2000)}
_FRAME_BYTES = 5


def main(network: Network = Network.PAPER) -> bool:
    model = Model(folder.load(network.folder), device=Device.CPU, threads=1)
    gc.freeze()
    columns = {}
    for name, shape in _SHAPES.items():
        with servers.scratch() as scratch:
            columns[name] = _measure(model, scratch / "riskline.db", *shape)
    print(f"{network.label}: microseconds of CPU for a row")
    stages = next(iter(columns.values()))
    table = [[stage, *(number(column[stage]) for column in columns.values())] for stage in stages]
    print_columns([["", *columns], *table])
    return True


def _measure(model: Model, path: Path, size: int, calls: int, batches: int) -> dict[str, float]:
    served = Served(name=model.name, schema_id=model.schema.id)
    sent = traffic.scoring(served, rows.usual_mix(model.bundle), size)
    metrics, policy, total = Metrics(), ReviewPolicy(), size * calls * batches
    spent: dict[str, float] = defaultdict(float)

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        started = time.thread_time()
        yield
        spent[name] += (time.thread_time() - started) * 1e6 / total

    with closing(Database(f"sqlite:///{path}")) as database:
        sweeper = Sweeper(Slot(model, metrics), database, metrics, policy)
        for _ in range(batches):
            wire = [sent.fresh_message()[_FRAME_BYTES:] for _ in range(calls)]
            with stage("Read and check"):
                messages = map(ScoreRequest.FromString, wire)
                read = [requests.read_score_request(m, model.schema, graph=False) for m in messages]
            with stage("Sweep, route, explain, drift"):
                swept = sweeper.rows([Call(request, 0) for request in read])
            with stage("Store and sync"):
                entries = [entry for entry in swept if isinstance(entry, decision_log.Entry)]
                receipts = decision_log.record(database, entries, policy)
            with stage("Metrics and reply"):
                made = [r.decisions for r in receipts if isinstance(r, decision_log.Receipt)]
                metrics.decided(made)
                for decisions in made:
                    replies.add_decisions((response := ScoreResponse()).decisions, decisions)
                    response.SerializeToString()
    return spent | {"Bytes stored": path.stat().st_size / total}


if __name__ == "__main__":
    command.run(main)
