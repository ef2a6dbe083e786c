import queue
from pathlib import Path

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from riskline.client import PermissionDeniedError, UnauthenticatedError, Verdict
from riskline.v1.scoring_pb2 import ScoreStreamRequest
from tests.support.accounts import transaction
from tests.support.casework import history, kind, make_keys, open_case
from tests.support.server import Server, eventually, refusal, riskline
from tests.support.stored import run_sql

ROLES = ("scorer", "reviewer", "admin")


@pytest.fixture(scope="module")
def keyed(new_database):
    url = new_database()
    keys = make_keys(url, brief="admin", **{role: role for role in ROLES})
    with Server(url) as server:
        yield server, keys


def test_probes_and_metrics_need_no_key(keyed):
    server, _ = keyed
    checked = health_pb2_grpc.HealthStub(server.channel).Check(health_pb2.HealthCheckRequest())
    assert checked.status == checked.SERVING
    assert [server.get(path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3


def test_the_actor_comes_from_the_key_and_a_scorer_sees_no_notes(keyed):
    server, keys = keyed
    scorer, reviewer, admin = (server.connect(api_key=keys[r], reviewer="other") for r in ROLES)
    case = reviewer.resolve_case(open_case(admin), Verdict.VERDICT_LICIT, note="private")
    assert (case.reviewer, history(reviewer, case)[-1][1]) == ("reviewer", "reviewer")
    with pytest.raises(PermissionDeniedError, match="needs the reviewer or auditor or admin role"):
        scorer.get_case(case.id)
    eventually(lambda: '"PERMISSION_DENIED", "request_id": "", "caller": "scorer"' in server.log)

    for client, note, first in [(scorer, "", "CASE_OPENED"), (admin, "private", "KEY_CREATED")]:
        assert kind(next(client.watch_events())) == first
        assert next(e for e in client.watch_events() if e.verdict).note == note


def test_an_expired_key_is_refused_in_calls_and_streams(keyed):
    server, keys = keyed
    client, requests = server.connect(api_key=keys["brief"]), queue.Queue()
    message = ScoreStreamRequest(transactions=[transaction()])
    events, replies = client.watch_events(), client.score_stream(iter(requests.get, None))
    requests.put(message)
    assert next(replies).decisions
    assert next(events)
    run_sql(server.database, "UPDATE api_keys SET expire_time = 1 WHERE name = 'brief'")
    with pytest.raises(UnauthenticatedError, match="key expired at 1970-01-01"):
        list(events)
    requests.put(message)
    for call in (lambda: next(replies), client.get_model):
        with pytest.raises(UnauthenticatedError, match="key expired at 1970-01-01"):
            call()
    requests.put(None)


def test_the_first_key_closes_a_running_service_and_revoking_ends_its_streams(sqlite_url):
    def keys(*arguments):
        return riskline("keys", *arguments, "--database", sqlite_url)

    with Server(sqlite_url) as server:
        assert server.client.get_model().name == "ethereum"
        secret = keys("create", "payments", "--role", "scorer").stdout.strip()
        with pytest.raises(UnauthenticatedError, match="needs an API key"):
            server.client.get_model()

        client, requests = server.connect(api_key=secret), queue.Queue()
        message = ScoreStreamRequest(transactions=[transaction()])
        replies = client.score_stream(iter(requests.get, None))
        requests.put(message)
        assert next(replies).decisions
        key_id = secret.split("_")[1]
        assert key_id in keys("list").stdout
        assert keys("revoke", key_id).returncode == 0
        requests.put(message)
        for call in (lambda: next(replies), client.get_model, server.client.get_model):
            with pytest.raises(UnauthenticatedError):
                call()
        requests.put(None)

        assert "no key has the id" in refusal(keys("revoke", "absent"))
        stored = b"".join(p.read_bytes() for p in Path(sqlite_url[10:]).parent.iterdir())
        assert key_id.encode() in stored
        assert secret.encode() not in stored + server.log.encode()
