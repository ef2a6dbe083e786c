"""What the gate does for every call: counting it, shedding it, and letting it finish."""

import json
from contextlib import ExitStack

import grpc
import psycopg
import pytest

from riskline.client import ConflictError, NotFoundError, Route, Transfer, Verdict
from riskline.domain.errors import OverloadedError
from riskline.scoring.admission import Admission
from riskline.v1 import scoring_pb2
from riskline.v1.policy_pb2 import LIST_KIND_DENY
from riskline.v1.review_pb2 import WatchEventsRequest
from riskline.v1.review_pb2_grpc import ReviewServiceStub
from riskline.v1.scoring_pb2_grpc import ScoringServiceStub
from tests.support import accounts
from tests.support.casework import open_case
from tests.support.json_front import GET_MODEL, SCORE, JsonChannel, post
from tests.support.relay import Relay
from tests.support.server import PATIENCE, Server, eventually


@pytest.fixture(scope="module")
def server(sqlite_server):
    return sqlite_server


def test_a_case_is_worked_from_claim_to_export(client):
    case = client.claim_case(open_case(client).id)
    resolved = client.resolve_case(case, Verdict.VERDICT_LICIT, note="žádný <b>nález</b>")
    assert (resolved.verdict, resolved.note) == (Verdict.VERDICT_LICIT, "žádný <b>nález</b>")
    assert case.id in client.export_case(case.id).decode()
    with pytest.raises(ConflictError):
        client.claim_case(case.id)


def test_a_deposit_is_screened_against_history_and_lists(client):
    denied, payer = accounts.fresh_id(), accounts.fresh_id()
    # More wei than a double or a 64-bit integer can hold exactly.
    moved = {"amount": "123456789012345678901", "time": {"seconds": 1}, "block": 2**53 + 1}
    earlier = Transfer(hash=accounts.fresh_id(), sender=denied, recipient=payer, **moved)
    assert [client.record_transfers([earlier]) for _ in range(2)] == [1, 0]
    client.import_list("sanctions", LIST_KIND_DENY, [denied])

    [decision] = client.score_transfers([earlier])
    assert (decision.route, decision.routing.list) == (Route.ROUTE_FLAG, "sanctions")
    screened = decision.screening.transfer
    assert (screened.amount, screened.block) == (moved["amount"], moved["block"])
    assert client.get_address(payer).history_length == 1


def test_calls_are_counted_by_method_and_code(server, client):
    def counted():
        return server.metric("riskline_calls_total", method="GetCase", code="NOT_FOUND") or 0

    before = counted()
    with pytest.raises(NotFoundError):
        client.get_case("absent")
    assert eventually(lambda: counted() - before) == 1


def test_a_reader_that_vanishes_is_no_fault_of_the_service(server):
    server.client.score([accounts.transaction(accounts.FLAG) for _ in range(1000)])
    message = scoring_pb2.ScoreStreamRequest(transactions=[accounts.transaction()] * 20)
    # Small windows, so that the service is in the middle of a write.
    narrow = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    for _ in range(8):
        with Relay(server.port) as relay, grpc.insecure_channel(relay.address, narrow) as channel:
            events = ReviewServiceStub(channel).WatchEvents(WatchEventsRequest())
            next(events)
            replies = ScoringServiceStub(channel).ScoreStream(iter([message] * 20))
            next(replies)
            relay.cut()

    for method in ("WatchEvents", "ScoreStream"):
        eventually(lambda name=method: server.metric("riskline_calls_total", method=name) == 8)
    assert server.metric("riskline_calls_total", code="INTERNAL") == 0
    assert "ERROR" not in {json.loads(line)["level"] for line in server.log.splitlines()}


def test_a_call_like_the_last_refused_is_refused_from_its_size_while_there_is_no_room():
    admission = Admission(100)
    with admission.admit(10, 1_000), ExitStack() as second:
        second.enter_context(admission.admit(64, 6_400))
        admission.refuse_early(6_400)
        with pytest.raises(OverloadedError), admission.admit(64, 6_400):
            pass
        with pytest.raises(OverloadedError, match="limit of 100 rows"):
            admission.refuse_early(6_300)
        admission.refuse_early(100)
        second.close()
        admission.refuse_early(6_400)


def test_a_full_service_sheds_unparsed_and_a_stopping_one_finishes_its_calls(postgresql):
    url = postgresql.new_database()
    with Server(url, "--max-pending-rows", 1) as server, psycopg.connect(url) as blocker:
        blocker.execute("LOCK TABLE events IN EXCLUSIVE MODE")
        request = scoring_pb2.ScoreRequest(transactions=[accounts.transaction(accounts.FLAG)])
        waiting = JsonChannel(server).unary_unary(SCORE).future(request)

        # It would be INVALID_ARGUMENT if it were parsed.
        eventually(lambda: post(server, SCORE, b"\xff").json["code"] == "resource_exhausted")
        refused = server.channel.unary_unary(SCORE).future(b"\xff")
        assert refused.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert post(server, GET_MODEL).status == 200

        server.process.terminate()
        eventually(lambda: post(server, GET_MODEL).status == 503)
        blocker.commit()
        assert len(waiting.result().decisions) == 1
        assert server.process.wait(PATIENCE) == 0
