import json
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from loadtests.plumbing import networks
from riskline.access.keyring import create_key
from riskline.bundle import folder, shipped
from riskline.client import Client, Tls
from riskline.domain.roles import Role
from riskline.store.backends.database import Database
from tests.graphs.support import FEATURES, graph_bundle
from tests.support.server import Server, refusal, riskline

BRIEF = ("--seconds=0.25", "--warm-up=0", "--timeout=60")


def load(server, *arguments, env=None):
    command = (sys.executable, "-m", "loadtests.load")
    return riskline(server.address, *BRIEF, *arguments, command=command, env=env, cwd=networks.ROOT)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("load")
    folder.save(graph_bundle(), home / "graph")
    models = ("--model", shipped.BUNDLE, "--model", home / "graph")
    with Server(f"sqlite:///{home}/riskline.db", *models) as running:
        yield running


@pytest.mark.parametrize(
    ("arguments", "rows"),
    [
        (("--model=ethereum", "--file", shipped.EXAMPLE), 1),
        (("--model=ethereum", "--traffic=stream"), 1),
        (("--model=ethereum", "--traffic=bulk"), 256),
        (("--model=generated-graph", "--traffic=graph", "--rows=50"), 50),
    ],
    ids=["unary", "stream", "bulk", "graph"],
)
def test_every_row_that_it_reports_is_a_new_decision(server, tmp_path, arguments, rows):
    before, report = server.metric("riskline_decisions_total") or 0, tmp_path / "report.json"
    result = load(server, *arguments, "--rate=16", "--json", report)
    assert result.returncode == 0, result.stderr
    [step] = json.loads(report.read_text())["steps"]
    assert (step["calls"], step["rows"], step["errors"]) == (4, 4 * rows, {})
    assert server.metric("riskline_decisions_total") - before == 4 * rows


def test_a_graph_is_sent_as_its_files_hold_it(server, tmp_path):
    header = ",".join(["id", *(f"feature_{n + 1}" for n in range(FEATURES))])
    lines = [header, *(f"{name}" + f",{n}" * FEATURES for n, name in enumerate("abc"))]
    (tmp_path / "nodes.csv").write_text("\n".join(lines))
    (tmp_path / "edges.csv").write_text("paying,spending\na,b\nb,c\n")
    files = ("--file", tmp_path / "nodes.csv", "--edges", tmp_path / "edges.csv")
    result = load(server, "--model=generated-graph", "--traffic=graph", "--rate=1", *files)
    assert result.returncode == 0, result.stderr
    sent = list(server.client.list_decisions(model="generated-graph"))[:3]

    local = riskline(
        "score", files[1], *files[2:], "--server", server.address, "--model-name", "generated-graph"
    )
    expected = [float(line.split(",")[1]) for line in local.stdout.splitlines()[1:]]
    assert np.sort([d.illicit_probability for d in sent]) == pytest.approx(sorted(expected), 1e-4)


def test_a_missed_objective_fails_the_run_and_keeps_its_results(server, tmp_path):
    report, picture = tmp_path / "report.json", tmp_path / "latency.png"
    result = load(
        server,
        *("--model=ethereum", "--in-flight=1", "--in-flight=4", "--max-p99-ms=0"),
        *("--json", report, "--plot", picture, "--metrics", f"{server.http}/metrics"),
    )
    assert result.returncode == 1
    assert result.stdout.count("MISSED") == 2
    written = json.loads(report.read_text())
    assert [objective["met"] for objective in written["objectives"]] == [False, True] * 2
    assert all(step["server_us_per_call"] is not None for step in written["steps"])
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--max-p99-ms=inf",), "--max-p99-ms must be a finite number"),
        (("--rate=1", "--in-flight=1"), "give one"),
        (("--json=missing/report.json",), "cannot write missing/report.json"),
        (("--traffic=graph",), "scores tables"),
    ],
)
def test_a_wrong_option_is_refused_before_any_load(server, arguments, message):
    before = server.metric("riskline_decisions_total")
    result = load(server, "--model=ethereum", *arguments)
    assert message in refusal(result)
    assert (result.returncode, server.metric("riskline_decisions_total")) == (2, before)


def test_it_reaches_a_server_that_needs_mutual_tls_and_a_key(tmp_path, sqlite_url):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), names, "-out", cert, "-keyout", key], check=True)
    with closing(Database(sqlite_url)) as store:
        _, secret = create_key(store, "load", Role.SCORER, "test")
    with Server(sqlite_url, "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert) as safe:
        tls = ("--tls-ca", cert, "--client-cert", cert, "--client-key", key, "--rate=16")
        assert "key" in refusal(load(safe, *tls))
        page = f"--metrics={safe.http}/metrics"
        result = load(safe, *tls, page, env={"RISKLINE_API_KEY": secret})
        assert result.returncode == 0, result.stdout + result.stderr
        assert secret not in result.stdout + result.stderr
        with Client(safe.address, api_key=secret, tls=Tls(cert, cert, key)) as client:
            assert len(list(client.list_decisions())) == 4
