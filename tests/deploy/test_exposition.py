"""What a scrape shows of several workers, and of a store that fails."""

import os
import re
import signal
from collections import Counter

import psutil
import psycopg
import pytest

from riskline.client import Route
from tests.support import accounts
from tests.support.server import Server, eventually
from tests.support.variants import reviews_everything


def workers(server):
    """In the order they started."""
    lines = (line for line in server.log.splitlines() if "Worker started" in line)
    return [int(re.search(r'"worker": (\d+)', line)[1]) for line in lines]


def worker_of(server):
    """Makes one call on a new connection, and reads from the log which worker took it."""
    request_id, client = accounts.fresh_id(), server.connect()
    made = client.score([accounts.transaction()], request_id=request_id)
    [line] = eventually(lambda: [line for line in server.log.splitlines() if request_id in line])
    return int(re.search(r'"pid": (\d+)', line)[1]), client, made


def score(client, rows, seed=0):
    sent = accounts.packed(accounts.varied_rows(rows, seed))
    return client.score(sent, schema_id=accounts.SCHEMA_ID)


def assert_counted(server, calls):
    made = [decision for call in calls for decision in call]
    routes = Counter(Route.Name(decision.route).removeprefix("ROUTE_") for decision in made)
    probabilities = [decision.illicit_probability for decision in made]
    # Either worker may answer a scrape.
    for _ in range(4):
        assert {r: server.metric("riskline_decisions_total", route=r) for r in routes} == routes
    assert server.metric("riskline_calls_total", method="Score", code="OK") == len(calls)
    assert server.metric("riskline_call_seconds_count", method="Score") == len(calls)
    assert server.metric("riskline_batch_rows_sum") == len(made)
    assert server.metric("riskline_illicit_probability_count") == len(made)
    assert server.metric("riskline_illicit_probability_sum") == pytest.approx(sum(probabilities))
    low = sum(probability <= 0.5 for probability in probabilities)
    assert server.metric("riskline_illicit_probability_bucket", le="0.5") == low
    assert server.metric("riskline_open_cases") == routes["REVIEW"]
    assert server.metric("riskline_model_info", model="ethereum") == 1


def test_two_workers_report_as_one_and_a_killed_one_leaves_its_counts_but_no_gauges(sqlite_url):
    with Server(sqlite_url, "--workers", 2, "--log-calls") as server:
        clients, calls = {}, []

        def reach_workers(wanted):
            pid, clients[pid], made = worker_of(server)
            calls.append(made)
            return set(wanted) <= clients.keys()

        doomed, survivor = workers(server)
        eventually(lambda: reach_workers([doomed, survivor]))
        calls += [score(clients[doomed], 200, seed) for seed in range(3)]
        calls.append(score(clients[survivor], 50))
        assert_counted(server, calls)
        assert server.metric("riskline_ready_workers") == 2
        resident = sum(psutil.Process(pid).memory_info().rss for pid in (doomed, survivor))
        memory = server.metric("riskline_process_resident_memory_bytes")
        assert memory == pytest.approx(resident, rel=0.25)
        # The invented accounts are nothing like the training rows.
        assert eventually(lambda: server.metric("riskline_drift", signal="features")) > 0.2
        started = server.metric("riskline_process_start_time_seconds")
        cpu = server.metric("riskline_process_cpu_seconds_total")

        os.kill(doomed, signal.SIGKILL)
        eventually(lambda: len(workers(server)) == 3)
        eventually(lambda: server.metric("riskline_ready_workers") == 2)
        assert_counted(server, calls)
        assert server.metric("riskline_drift") is None
        assert server.metric("riskline_process_start_time_seconds") > started
        assert server.metric("riskline_process_cpu_seconds_total") > cpu

        eventually(lambda: reach_workers(workers(server)[1:]))
        assert_counted(server, calls)


def test_drift_is_absent_until_it_is_measured_and_starts_again_with_a_new_version(
    sqlite_url, tmp_path
):
    with Server(sqlite_url) as server:
        eventually(lambda: server.metric("riskline_drift_rows") == 0)
        assert server.metric("riskline_drift") is server.metric("riskline_feature_drift") is None
        for seed in range(3):
            score(server.client, 200, seed)
        eventually(lambda: server.metric("riskline_drift_rows") == 600)
        assert server.metric("riskline_drift", signal="features") > 0.2

        reviews_everything(tmp_path / "next")
        server.client.promote_model(server.client.register_model(tmp_path / "next"))
        eventually(lambda: server.metric("riskline_drift") is None)


def test_a_store_that_hangs_costs_a_scrape_only_the_queues_metrics(postgresql):
    url = postgresql.new_database()
    with Server(url) as server:
        assert server.metric("riskline_store_up") == 1
        with psycopg.connect(url) as blocker:
            blocker.execute("LOCK TABLE cases")
            status, page = server.get("/metrics")
            assert status == 200
            assert "\nriskline_store_up 0.0" in page
            assert "\nriskline_model_info{" in page
            assert "\nriskline_open_cases{" not in page
            assert server.metric("riskline_store_up") == 0
            # Scrapes share one reading. The background's own look at the queue waits beside it.
            waiting = (
                "SELECT count(*) FROM pg_stat_activity "
                "WHERE wait_event_type = 'Lock' AND query LIKE '%GROUP BY cases.model%'"
            )
            assert blocker.execute(waiting).fetchone() == (1,)
        eventually(lambda: server.metric("riskline_open_cases") == 0)
