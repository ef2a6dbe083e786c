"""`riskline check` and its RPC, with a service and without."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from riskline.client import Cause, Outcome, Route
from riskline.store.backends.database import Database
from tests.support.explorers import KEY, USDT, Reply, standing_in
from tests.support.json_front import post
from tests.support.server import Server, eventually, refusal, riskline
from tests.support.transfers import fresh_address, set_list

THIEF, VENUE, US = (fresh_address() for _ in range(3))
ENV = {"RISKLINE_EXPLORER_KEY_ETHEREUM": KEY}


@pytest.fixture(scope="module")
def explorer():
    with standing_in(rate=50) as server:
        yield server


def options(explorer):
    return f"--explorer=ethereum={explorer.url}", "--confirmations=ethereum=1", "--explorer-rate=25"


@pytest.fixture(scope="module")
def service(tmp_path_factory, explorer):
    folder = tmp_path_factory.mktemp("check")
    with closing(Database(url := f"sqlite:///{folder}/riskline.db")) as database:
        set_list(database, "DENY", [THIEF])
        set_list(database, "SERVICE", [VENUE])
    with Server(url, *options(explorer), "--workers=2", env=ENV) as server:
        yield server
        assert KEY not in server.log + server.banner + server.get("/metrics")[1]
    assert not any(KEY.encode() in path.read_bytes() for path in folder.iterdir())


def laundered(chain):
    mule, sender = fresh_address(), fresh_address()
    chain.pay(THIEF, mule, 2500 * 10**6, USDT)
    chain.pay(mule, sender, 2500 * 10**6, USDT)
    return chain.pay(sender, US, 2500 * 10**6, USDT)


@pytest.mark.parametrize("with_a_service", [True, False])
def test_check_prints_the_route_and_the_path(explorer, request, tmp_path, with_a_service):
    (deny := tmp_path / "stolen.txt").write_text(THIEF)
    where = [*options(explorer), "--deny", deny]
    if with_a_service:
        where = ["--server", request.getfixturevalue("service").address]
    result = riskline("check", laundered(explorer.chain), *where, env=ENV)
    assert result.stdout.startswith("FLAG: 2,500 USDT ($2,500.00) from 0x"), result.stderr
    assert result.stdout.splitlines()[0].endswith(f" to {US}")
    for fact in THIEF, "2 hops from a denied address", "100% of the money was traced":
        assert fact in result.stdout


def test_check_alone_names_what_is_wrong(explorer, tmp_path):
    (deny := tmp_path / "stolen.txt").write_text(THIEF)
    name = laundered(explorer.chain)
    assert "--deny" in refusal(riskline("check", name, *options(explorer), env=ENV))
    wrong = {"RISKLINE_EXPLORER_KEY_ETHEREUM": "WRONGKEY123"}
    result = riskline("check", name, *options(explorer), "--deny", deny, env=wrong)
    assert (result.returncode, result.stdout) == (1, "")
    assert "refused the key in RISKLINE_EXPLORER_KEY_ETHEREUM" in result.stderr
    assert "WRONGKEY" not in result.stderr


def test_both_fronts_decide_once_and_keep_to_the_rate(service, explorer):
    names = [laundered(explorer.chain) for _ in range(4)]

    def over_json(name):
        asked = {"hash": name, "requestId": name, "waitSeconds": 20}
        return post(service, "/riskline.v1.TransferService/CheckTransaction", asked).json[
            "decisions"
        ][0]

    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(over_json, names))
    assert {own["route"] for own in made} == {"ROUTE_FLAG"}
    assert made[0]["screening"]["coverage"]["history"] == "HISTORY_FETCHED"
    [again] = service.client.check_transaction(names[0], request_id=names[0])
    assert again.id == made[0]["id"]
    assert explorer.too_fast == 0


def test_an_outage_is_outwaited_and_shown(service, explorer):
    explorer.chain.pay(VENUE, sender := fresh_address(), 10, USDT)
    explorer.chain.pay(THIEF, sender, 10**9, USDT)
    name = explorer.chain.pay(sender, US, 10**9, USDT)
    explorer.spoil = lambda asked: Reply({}, 429) if "address" in asked else None
    try:
        [held] = service.client.check_transaction(name, wait_seconds=0)
        assert (held.route, list(held.causes)) == (Route.ROUTE_REVIEW, [Cause.CAUSE_WAITING])
        assert not held.screening.coverage.HasField("traced_share")
        eventually(lambda: "status 429" in service.client.get_decision(held.id).waits_for)
        assert service.metric("riskline_source_failing", source="explorer") == 1
        assert service.metric("riskline_source_calls_total", result="refused") >= 3
        assert service.metric("riskline_waiting_age_seconds") > 0
        shown = riskline("check", name, "--server", service.address, "--wait=0.6", "--json")
        assert "Waiting for " in shown.stderr
        assert json.loads(shown.stdout)["screening"]["coverage"]["history"] == "HISTORY_MISSING"
    finally:
        explorer.spoil = lambda asked: None
    eventually(
        lambda: service.client.get_decision(held.id).later_decision.route == Route.ROUTE_FLAG
    )
    assert service.client.get_decision(held.id).outcome == Outcome.OUTCOME_PENDING
