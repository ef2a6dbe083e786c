import queue

import grpc
import pytest

from riskline.client import UnavailableError
from riskline.v1 import scoring_pb2 as pb
from riskline.v1.scoring_pb2_grpc import ScoringServiceStub
from tests.support import accounts
from tests.support.accounts import FLAG, REVIEW, SCHEMA_ID, transaction
from tests.support.load import Load
from tests.support.server import PATIENCE, Server, eventually
from tests.support.stored import assert_verifies
from tests.support.transfers import message


def bulk(rows):
    sent = accounts.packed(accounts.varied_rows(rows))
    return pb.ScoreRequest(schema_id=SCHEMA_ID, transactions=sent)


def test_sigkill_under_load_loses_no_acknowledged_decision_or_case(sqlite_url):
    sent = [transaction(REVIEW)]
    with Server(sqlite_url) as server, Load(server.address) as load:
        first = server.client.score(sent, request_id="before the crash")
        load.wait_for_decisions(1500)
        server.kill()
    with Server(sqlite_url) as restarted:
        load.assert_all_stored(restarted.client)
        assert restarted.client.score(sent, request_id="before the crash") == first
    assert_verifies(sqlite_url)


def test_the_client_retries_through_a_restart_and_scores_nothing_twice(sqlite_url):
    with Server(sqlite_url) as server, Load(server.address, retries=50) as load:
        load.wait_for_decisions(300)
        server.kill()
        with Server(sqlite_url, "--port", server.port) as restarted:
            load.wait_for_decisions(300)
            load.__exit__()
            assert not load.failures
            assert len(load.assert_all_stored(restarted.client)) == len(load.acknowledged)


def test_sigterm_finishes_the_calls_in_progress(sqlite_url, sqlite_store):
    with Server(sqlite_url, "--max-pending-rows", 20_000) as server:
        stub = ScoringServiceStub(server.channel)
        sqlite_store.execute("BEGIN IMMEDIATE")
        calls = [stub.Score.future(request) for request in [bulk(5000)] * 5]
        # Calls start in any order. One is refused only once the other four are in progress.
        [refused] = eventually(lambda: [call for call in calls if call.done()])
        assert refused.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        calls.remove(refused)

        server.process.terminate()
        eventually(lambda: stub.Score.future(bulk(1)).code() == grpc.StatusCode.UNAVAILABLE)
        assert not any(call.done() for call in calls)
        sqlite_store.execute("ROLLBACK")
        assert [len(call.result().decisions) for call in calls] == [5000] * 4
        assert server.process.wait(PATIENCE) == 0


def test_sigterm_ends_an_idle_stream_at_once(sqlite_url):
    requests = queue.Queue()
    requests.put(pb.ScoreStreamRequest(transactions=[transaction()]))
    with Server(sqlite_url) as server:
        responses = server.client.score_stream(iter(requests.get, None))
        assert len(next(responses).decisions) == 1
        assert server.stop() == 0
        with pytest.raises(UnavailableError, match="resend the unanswered"):
            next(responses)
    requests.put(None)


def test_a_failing_store_gives_unavailable_and_keeps_no_part_of_the_call(sqlite_url, sqlite_store):
    sent = [transaction(REVIEW), transaction(FLAG)]
    with Server(sqlite_url) as server:
        # Events are written last, after the decisions and the case.
        sqlite_store.execute(
            "CREATE TRIGGER fault BEFORE INSERT ON events BEGIN SELECT missing(); END"
        )
        with pytest.raises(UnavailableError, match="store is unavailable"):
            server.client.score(sent, request_id="once")
        assert [*server.client.list_decisions(), *server.client.list_cases()] == []

        sqlite_store.execute("DROP TRIGGER fault")
        assert len(server.client.score(sent, request_id="once")) == 2


def test_overload_is_refused_while_the_admitted_work_waits(sqlite_url, sqlite_store):
    with Server(sqlite_url, "--max-pending-rows", 100) as server:
        stub = ScoringServiceStub(server.channel)
        sqlite_store.execute("BEGIN IMMEDIATE")
        calls = [stub.Score.future(bulk(100)) for _ in range(2)]
        [refused] = eventually(lambda: [call for call in calls if call.done()])
        [admitted] = set(calls) - {refused}

        assert refused.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "limit of 100 rows" in refused.details()
        sqlite_store.execute("ROLLBACK")
        assert len(admitted.result().decisions) == 100
        assert len(stub.Score(bulk(1)).decisions) == 1


def test_a_retry_is_answered_before_the_sweep_even_while_its_original_runs(sqlite_url):
    request = bulk(3)
    request.request_id = "once"
    with Server(sqlite_url) as server:
        stub = ScoringServiceStub(server.channel)
        calls = [stub.Score.future(request) for _ in range(50)]
        assert {call.result().SerializeToString() for call in calls} == {
            stub.Score(request).SerializeToString()
        }
        # Drift and the shadow are fed with these counts, from the same rows.
        assert server.metric("riskline_batch_rows_sum") == 3
        assert server.metric("riskline_decisions_total") == 3


def test_a_deposit_whose_decision_was_not_stored_is_decided_by_its_retry_and_counted_once(
    sqlite_url, sqlite_store
):
    sent = [message("new", "us")]
    with Server(sqlite_url) as server:
        sqlite_store.execute(
            "CREATE TRIGGER fault BEFORE INSERT ON chain BEGIN SELECT missing(); END"
        )
        with pytest.raises(UnavailableError):
            server.client.score_transfers(sent, request_id="once")
        assert list(server.client.list_decisions()) == []
        sqlite_store.execute("DROP TRIGGER fault")
        first = server.client.score_transfers(sent, request_id="once")
        server.kill()
    with Server(sqlite_url) as restarted:
        assert restarted.client.get_address("new").history_length == 1
        assert restarted.client.score_transfers(sent, request_id="once") == first
