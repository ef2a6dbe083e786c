"""The example gates and Connect's own client, against a service that has keys."""

import base64
import json
import subprocess
import sys
import threading

import pytest

from loadtests.plumbing.postgresql import free_port
from riskline.client import Verdict
from tests.conftest import ROOT
from tests.deploy.support import program, run
from tests.support.accounts import FLAG
from tests.support.casework import make_keys
from tests.support.server import PATIENCE, Server, environment

SECRET = {"RISKLINE_WEBHOOK_SECRET": f"whsec_{base64.b64encode(bytes(range(32))).decode()}"}


def node(script):
    if not (script.parent / "node_modules").is_dir():
        pytest.skip(f"{script.parent} has no node_modules; run make test with npm installed")
    return [program("node"), script]


GATES = {
    "node": lambda: node(ROOT / "examples/node/gate.mjs"),
    "python": lambda: [sys.executable, ROOT / "examples/python/gate.py"],
    "curl": lambda: program("curl") and program("jq") and [ROOT / "examples/curl/gate.sh"],
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    url, port = f"sqlite:///{tmp_path_factory.mktemp('examples')}/riskline.db", free_port()
    keys = make_keys(url, gate="scorer", analyst="reviewer")
    with Server(url, "--webhook", f"http://127.0.0.1:{port}/", env=SECRET) as server:
        yield server, keys, port


@pytest.mark.parametrize("language", GATES)
def test_a_gate_holds_a_deposit_until_its_case_is_found_licit(service, language):
    server, keys, port = service
    analyst = server.connect(api_key=keys["analyst"])
    settings = {"RISKLINE_URL": server.http, "RISKLINE_SERVER": server.address, "PORT": str(port)}
    key = keys["gate"]
    env = environment(SECRET | settings | {"RISKLINE_API_KEY": key, "no_proxy": "*"})

    with subprocess.Popen(GATES[language](), env=env, stdout=subprocess.PIPE, text=True) as gate:
        watchdog = threading.Timer(PATIENCE, gate.kill)
        watchdog.start()
        try:
            said, _, case_id = gate.stdout.readline().strip().rpartition(" ")
            assert said == "held 0xinvented02 for case"
            assert analyst.get_case(case_id).case.decision.screening.history_length == 2
            assert gate.poll() is None
            analyst.resolve_case(case_id, Verdict.VERDICT_LICIT)
            assert gate.stdout.read() == "released 0xinvented02\n"
            assert gate.wait() == 0
        finally:
            watchdog.cancel()
            gate.kill()


@pytest.mark.parametrize("encoding", ["json", "binary"])
def test_connects_own_client_scores_and_understands_refusals(service, encoding, tmp_path):
    (server, keys, _), descriptors = service, tmp_path / "descriptors"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}/protos", "--include_imports"]
    run(*protoc, f"--descriptor_set_out={descriptors}", "riskline/v1/scoring.proto")
    client = node(ROOT / "tests/examples/connect_client.mjs")
    seen = json.loads(
        run(*client, server.http, keys["gate"], descriptors, encoding, json.dumps(FLAG))
    )

    stored = server.connect(api_key=keys["gate"]).get_decision(seen["id"]).decision
    assert (seen["route"], seen["probability"]) == (stored.route, stored.illicit_probability)
    assert (seen["absent"][0], seen["keyless"][0]) == ("NotFound", "Unauthenticated")
    assert '"absent"' in seen["absent"][1]
