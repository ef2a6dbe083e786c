"""The example gates and Connect's own client, against a service that has keys."""

import base64
import json
import re
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest

from loadtests.plumbing.postgresql import free_port
from riskline.client import Verdict
from riskline.store.backends.database import Database
from tests.conftest import ROOT
from tests.deploy.support import program, run
from tests.support.accounts import FLAG
from tests.support.casework import make_keys
from tests.support.explorers import KEY, USDT, standing_in
from tests.support.server import PATIENCE, Server, environment
from tests.support.transfers import fresh_address, set_list

THIEF, VENUE, US = (fresh_address() for _ in range(3))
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
def explorer():
    with standing_in() as server:
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory, explorer):
    url, port = f"sqlite:///{tmp_path_factory.mktemp('examples')}/riskline.db", free_port()
    keys = make_keys(url, gate="scorer", analyst="reviewer")
    with closing(Database(url)) as database:
        set_list(database, "DENY", [THIEF])
        set_list(database, "SERVICE", [VENUE])
    options = f"--explorer=ethereum={explorer.url}", "--confirmations=ethereum=1"
    options += "--explorer-rate=1000", f"--webhook=http://127.0.0.1:{port}/"
    with Server(url, *options, env=SECRET | {"RISKLINE_EXPLORER_KEY_ETHEREUM": KEY}) as server:
        yield server, keys, port


@contextmanager
def gate_for(service, language, name):
    server, keys, port = service
    settings = {"RISKLINE_URL": server.http, "RISKLINE_SERVER": server.address, "PORT": str(port)}
    env = environment(SECRET | settings | {"RISKLINE_API_KEY": keys["gate"], "no_proxy": "*"})
    command = [*GATES[language](), name, US]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as gate:
        watchdog = threading.Timer(PATIENCE, gate.kill)
        watchdog.start()
        try:
            yield gate.stdout
        finally:
            watchdog.cancel()
            gate.kill()


@pytest.mark.parametrize("language", GATES)
def test_a_gate_sends_a_hash_and_handles_every_outcome(service, explorer, language):
    server, keys, _ = service
    analyst, chain = server.connect(api_key=keys["analyst"]), explorer.chain
    ordinary, *stolen = (chain.pay(payer, US, 5, USDT) for payer in (VENUE, THIEF, THIEF, THIEF))
    with gate_for(service, language, ordinary) as said:
        assert said.read() == f"release {ordinary}\n"

    for name, ending in zip(stolen, ("release", "hold", "withdrawn"), strict=True):
        with gate_for(service, language, name) as said:
            assert said.readline() == f"pending {name}\n"
            [made] = analyst.list_decisions(transaction_id=name)
            if ending == "withdrawn":
                server.connect(api_key=keys["gate"]).withdraw_block(chain.by_hash[name].block)
            else:
                verdict = Verdict.VERDICT_LICIT if ending == "release" else Verdict.VERDICT_ILLICIT
                analyst.resolve_case(analyst.get_case(made.case_id).case, verdict)
            assert said.read() == f"{ending} {name}\n"

    for name, reason in (
        (chain.pay(THIEF, US, 5, failed=True), "failed"),
        (chain.pay(THIEF, VENUE, 5), "pays us nothing"),
    ):
        with gate_for(service, language, name) as said:
            assert re.fullmatch(f"refused {name}: .*{reason}.*\n", said.read())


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
