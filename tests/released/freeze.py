"""Freezes the checked-out release: python -m tests.released.freeze tests/released/NAME

It writes the protos, two small bundles trained on generated data, and a database of each kind with
its checkpoint, every call that filled it and the reply. Never run it again for a frozen release.
"""

import csv
import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from loadtests.plumbing.postgresql import Postgresql, programs
from riskline.bundle import folder
from riskline.client import Transaction, Verdict
from tests.conftest import ROOT
from tests.graphs.served import whole, with_parents
from tests.graphs.support import graph_bundle, sample_graph
from tests.released import ledger
from tests.released.calls import send
from tests.support import accounts
from tests.support.server import Server, eventually, riskline

RECIPE = """
extends = "table"
name = "generated-accounts"
network = { hidden = [8], frequencies = 2, channels = 1, frequency_scale = 1 }
fit = { method = "supervised", epochs = 10 }
routing = { review_budget = 0.3 }
"""


def train_table(work, out):
    rows = accounts.varied_rows(600)
    lifetime = rows[:, accounts.NAMES.index("time_diff_between_first_and_last_mins")]
    with (work / "rows.csv").open("w", newline="") as file:
        labelled = ([*row, int(short)] for row, short in zip(rows, lifetime < 50_000, strict=True))
        csv.writer(file).writerows([[*accounts.NAMES, "label"], *labelled])
    (work / "recipe.toml").write_text(RECIPE + f"data.features = {list(accounts.NAMES)}\n")
    result = riskline("train", work / "recipe.toml", "--data", work / "rows.csv", "--out", out)
    assert result.returncode == 0, result.stderr


def fill(url, release):
    calls = []
    with Server(url, "--model", release / "table", "--model", release / "graph") as server:

        def call(method, **fields):
            request, reply = send(server, method, fields, request_id=f"call-{len(calls)}")
            calls.append([method, MessageToDict(request), MessageToDict(reply)])
            eventually(lambda: not server.client.get_policy().pending_addresses)
            return reply

        table = {"model": "generated-accounts", "schema_id": accounts.SCHEMA_ID}
        sent = accounts.packed(accounts.varied_rows(30, seed=1))
        made = call("Score", transactions=sent, **table).decisions
        described = Transaction(id="0x" + "aB" * 20, features=accounts.REVIEW, subject_id="Zoë")
        described.event_time.FromSeconds(1_700_000_000)
        described.attributes.update({"note": 'é "quoted"', "amount": "1.5"})
        call("Score", transactions=[described], explain=True, **table)
        reviewed = [item for item, decision in zip(sent, made, strict=True) if decision.case_id]
        call("Score", transactions=reviewed[:1], **table)

        nodes, edges = whole(sample_graph(8))
        links = [{"source_id": source, "target_id": target} for source, target in edges]
        call("ScoreGraph", model="generated-graph", nodes=nodes, edges=links)
        online = with_parents(sample_graph(12, seed=2))
        for part in (online[:6], online[6:]):
            call("Score", model="generated-graph", transactions=part)

        first, second, third, *_ = (decision.case_id for decision in made if decision.case_id)
        by = {"reviewer": "analyst-1", "note": "Geprüft"}
        call("ResolveCase", id=first, verdict=Verdict.VERDICT_ILLICIT, **by)
        call("EscalateCase", id=second, **by)
        call("ResolveCase", id=third, verdict=Verdict.VERDICT_LICIT, **by)
        call("ReopenCase", id=third, **by)
        ledger.fill(call, table["model"])
        for case_id in (first, second, third):
            call("GetCase", id=case_id)
        for decision in server.client.list_decisions():
            call("GetDecision", id=decision.id)
        assert server.stop() == 0
    return json.dumps(calls).encode()


def freeze(release, work):
    def keep(name, content):
        (release / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))

    shutil.copytree(ROOT / "protos", release / "protos")
    train_table(work, release / "table")
    folder.save(graph_bundle(), release / "graph")

    def fill_and_verify(kind, url):
        keep(f"{kind}-calls.json", fill(url, release))
        checkpoint = release / f"{kind}-checkpoint.jsonl"
        result = riskline(
            "store", "verify", "--database", url, "--checkpoint", checkpoint, "--start"
        )
        assert result.returncode == 0, result.stderr

    fill_and_verify("sqlite", f"sqlite:///{work}/riskline.db")
    with closing(sqlite3.connect(work / "riskline.db")) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    keep("sqlite.db", (work / "riskline.db").read_bytes())
    with Postgresql() as postgresql:
        url = postgresql.new_database()
        fill_and_verify("postgresql", url)
        dump = [programs() / "pg_dump", "--no-owner", url]
        keep("postgresql.sql", subprocess.run(dump, check=True, capture_output=True).stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        freeze(Path(sys.argv[1]).resolve(), Path(scratch))
