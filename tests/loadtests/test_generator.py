"""The generator against gRPC servers that misbehave on purpose."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np
import pytest

from loadtests.plumbing import generator, traffic
from loadtests.plumbing.channel import Endpoint
from loadtests.plumbing.generator import Load, offer
from riskline.client import Model, pack
from riskline.domain import limits
from riskline.domain.errors import InvalidInputError
from riskline.v1.scoring_pb2 import ScoreRequest, ScoreStreamResponse

ROWS = np.random.default_rng(0).standard_normal((6, 165), np.float32)
PATIENT = 60


def calls(rows=1, **options):
    return traffic.scoring(Model(name="m", schema_id="s"), ROWS, rows, **options)


@pytest.fixture
def serving():
    with ExitStack() as stack:

        def start(handler, options=()):
            methods = {
                "Score": grpc.unary_unary_rpc_method_handler(handler),
                "ScoreStream": grpc.stream_stream_rpc_method_handler(handler),
            }
            service = grpc.method_handlers_generic_handler("riskline.v1.ScoringService", methods)
            pool = stack.enter_context(ThreadPoolExecutor(4))
            server = grpc.server(pool, [service], options=[*limits.GRPC_OPTIONS, *options])
            port = server.add_insecure_port("127.0.0.1:0")
            server.start()
            stack.callback(lambda: server.stop(0).wait())
            return Endpoint(f"127.0.0.1:{port}")

        yield start


def keeping(seen):
    def handler(request, _):
        seen.append(ScoreRequest.FromString(request))
        return b""

    return handler


def test_a_closed_loop_counts_what_the_server_saw_and_never_repeats_an_id(serving):
    seen = []
    result = offer(serving(keeping(seen)), calls(2), Load(0.2, 8, connections=2, timeout=PATIENT))
    assert (result.calls, result.rows, result.errors) == (len(seen), 2 * len(seen), {})
    ids = [r.request_id for r in seen] + [t.id for r in seen for t in r.transactions]
    assert len(set(ids)) == 3 * len(seen) >= 24
    assert {t.packed_features for r in seen for t in r.transactions} == set(map(pack, ROWS))


def test_calls_larger_than_the_flow_control_window_arrive_whole(serving):
    seen = []
    endpoint = serving(keeping(seen), [("grpc.http2.bdp_probe", 0)])
    result = offer(endpoint, calls(3000), Load(0.1, rate=30, timeout=PATIENT))
    assert result.calls == len(seen) == 3
    assert [t.packed_features for t in seen[-1].transactions] == list(map(pack, ROWS)) * 500


def test_an_open_loop_keeps_sending_while_nothing_is_answered(serving):
    everyone = threading.Barrier(4)

    def handler(*_):
        everyone.wait(PATIENT)
        return b""

    result = offer(serving(handler), calls(), Load(0.125, 1, rate=32, timeout=PATIENT))
    assert (result.calls, result.errors) == (4, {})


def test_a_call_that_was_held_back_is_timed_from_when_it_was_due(serving, monkeypatch):
    clock = [0.0]

    def handler(*_):
        clock[0] += 1
        return b""

    monkeypatch.setattr(generator, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(generator, "MOST_CALLS", 1)
    result = offer(serving(handler), calls(), Load(0.5, rate=8, timeout=PATIENT))
    # Each takes a second of that clock; the fourth was due at 0.375 and answered at 4.
    assert (result.calls, result.p99_ms) == (4, 3625)


def test_failures_are_counted_by_their_code(serving):
    codes = [None, grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.INTERNAL, None] * 2

    def handler(_, context):
        if code := codes.pop():
            context.abort(code, "no")
        return b""

    result = offer(serving(handler), calls(), Load(0.125, rate=64, timeout=PATIENT))
    assert result.errors == {"RESOURCE_EXHAUSTED": 2, "INTERNAL": 2}
    assert (result.calls, result.error_percent) == (4, 50)


def test_each_message_of_a_stream_has_its_own_status(serving):
    def handler(requests, _):
        for number, _ in enumerate(requests):
            yield ScoreStreamResponse(status={"code": 3 * (number % 2)}).SerializeToString()

    result = offer(serving(handler), calls(streamed=True), Load(0.125, rate=64, timeout=PATIENT))
    assert (result.calls, result.errors) == (4, {"INVALID_ARGUMENT": 4})


@pytest.mark.parametrize("streamed", [False, True])
def test_a_run_ends_although_the_server_never_answers(serving, streamed):
    over = threading.Event()
    endpoint = serving(lambda *_: over.wait(PATIENT))
    try:
        result = offer(endpoint, calls(streamed=streamed), Load(0.1, 3, timeout=1))
    finally:
        over.set()
    assert (result.calls, sum(result.errors.values())) == (0, 3)


def test_calls_move_to_a_new_connection_when_the_server_retires_one(serving):
    peers = set()

    def handler(_, context):
        peers.add(context.peer())
        return b""

    endpoint = serving(handler, [("grpc.max_connection_age_ms", 100)])
    result = offer(endpoint, calls(), Load(1, 4, timeout=PATIENT))
    assert len(peers) > 1
    assert result.errors == {}


def test_a_closed_loop_that_would_not_fit_in_memory_is_refused(serving):
    with pytest.raises(InvalidInputError, match="keep at most"):
        offer(serving(keeping([])), calls(3000), Load(0.1, 1000))
