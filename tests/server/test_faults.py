"""Each fault strikes under load. Afterwards, every acknowledged decision must be in the store."""

import itertools
import json
import os
import resource
import signal

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from loadtests.plumbing.postgresql import Postgresql, free_port
from riskline.api.grpc.streams import WINDOW_ROWS
from riskline.client import UnavailableError
from riskline.v1.scoring_pb2 import ScoreStreamRequest
from tests.support import accounts
from tests.support.accounts import SCHEMA_ID, transaction
from tests.support.load import Load
from tests.support.server import Server, eventually


def health(server):
    reply = health_pb2_grpc.HealthStub(server.channel).Check(health_pb2.HealthCheckRequest())
    return server.get("/healthz")[0], server.get("/readyz")[0], reply.status == reply.SERVING


def logged(server, message):
    return [e for e in map(json.loads, server.log.splitlines()) if e["message"].startswith(message)]


def assert_scored_exactly_once(load, client):
    assert not load.failures
    assert len(load.assert_all_stored(client)) == len(load.acknowledged)


def test_a_killed_worker_is_replaced(database_url):
    with Server(database_url, "--workers", 2) as server:
        with Load(server.address, callers=8, retries=50) as load:
            load.wait_for_decisions(400)
            os.kill(logged(server, "Worker started")[0]["worker"], signal.SIGKILL)
            eventually(lambda: len(logged(server, "Worker started")) == 3)
            load.wait_for_decisions(400)
        assert_scored_exactly_once(load, server.connect())
        eventually(lambda: server.metric("riskline_ready_workers") == 2)
        assert server.stop() == 0
        for worker in logged(server, "Worker started"):
            with pytest.raises(ProcessLookupError):
                os.kill(worker["worker"], 0)


def test_callers_move_to_the_other_replica_when_one_is_killed(postgresql):
    url = postgresql.new_database()
    with Server(url) as one, Server(url) as other:
        with Load(f"ipv4:{one.address},{other.address}", retries=50) as load:
            load.wait_for_decisions(400)
            assert one.metric("riskline_decisions_total") > 0
            one.kill()
            load.wait_for_decisions(400)
        assert_scored_exactly_once(load, other.client)


def test_the_service_follows_postgresql_down_and_up(postgresql):
    with Postgresql() as own, Server(own.new_database()) as server:
        with Load(server.address, retries=100) as load:
            load.wait_for_decisions(400)
            own.stop()
            eventually(lambda: health(server) == (200, 503, False))
            with pytest.raises(UnavailableError, match="store is unavailable"):
                server.client.score([transaction()])
            assert server.metric("riskline_calls_total", code="UNAVAILABLE") > 0
            assert server.get("/")[0] == 503

            own.start()
            eventually(lambda: health(server) == (200, 200, True))
            load.wait_for_decisions(400)
        assert_scored_exactly_once(load, server.connect(retries=6))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux's prlimit")
def test_a_full_disk_fails_calls_until_there_is_room(sqlite_url):
    def allow_files_of(size):
        # Writes past this fail as they do on a full disk, and it takes no privilege.
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with Server(sqlite_url) as server:
        with Load(server.address, rows=20, retries=100) as load:
            load.wait_for_decisions(400)
            allow_files_of(200_000)
            eventually(lambda: health(server) == (200, 503, False))
            with pytest.raises(UnavailableError, match="store is unavailable"):
                server.client.score([transaction() for _ in range(1000)])
            assert server.client.get_decision(load.acknowledged[0].id).transaction.features

            allow_files_of(resource.RLIM_INFINITY)
            eventually(lambda: health(server) == (200, 200, True))
            load.wait_for_decisions(400)
        assert_scored_exactly_once(load, server.client)


def test_a_client_that_stops_reading_stalls_only_its_own_stream(sqlite_url):
    rows, stop = accounts.varied_rows(200), []
    messages = (
        ScoreStreamRequest(schema_id=SCHEMA_ID, transactions=accounts.packed(rows), explain=True)
        for _ in itertools.takewhile(lambda _: not stop, itertools.count())
    )
    with Server(sqlite_url) as server, Load(server.address, callers=2) as load:
        replies = server.connect().score_stream(messages)
        received = [next(replies)]

        def stalled():
            before = server.metric("riskline_stream_messages_total")
            load.wait_for_decisions(300)
            return server.metric("riskline_stream_messages_total") == before and before

        # Beyond the window, only the transport's own buffers hold replies.
        assert WINDOW_ROWS <= eventually(stalled) * 200 < 100_000
        stop.append(True)
        received += replies
        load.__exit__()
        assert {reply.status.code for reply in received} == {0}
        load.acknowledged += [decision for reply in received for decision in reply.decisions]
        assert_scored_exactly_once(load, server.client)


def test_shutdown_goes_unready_before_it_stops_serving(sqlite_url):
    with Server(sqlite_url, "--shutdown-delay-seconds", 600) as server:
        assert health(server) == (200, 200, True)
        server.process.terminate()
        eventually(lambda: health(server) == (200, 503, False))
        assert server.client.score([transaction()])


def test_old_connections_move_to_a_new_replica_without_a_failed_call(sqlite_url):
    port = free_port()
    with Server(sqlite_url, "--max-connection-seconds", 1) as old:
        # gRPC prefers the first address, and only looks at it again when it reconnects.
        with Load(f"ipv4:127.0.0.1:{port},{old.address}", callers=2) as load:
            load.wait_for_decisions(100)
            with Server(sqlite_url, "--port", port) as new:
                eventually(lambda: new.metric("riskline_decisions_total"))
                load.__exit__()
        assert_scored_exactly_once(load, old.client)
