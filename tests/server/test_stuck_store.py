"""A store that hangs instead of failing, and one that moves to another host."""

import fcntl
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from loadtests.plumbing.postgresql import Postgresql, programs
from riskline.client import Transfer, UnavailableError
from riskline.store import bundles
from riskline.store.backends.bulk import Lock
from riskline.store.backends.database import Database
from tests.support.accounts import BUNDLE, transaction
from tests.support.casework import open_case
from tests.support.load import Load
from tests.support.server import Server, eventually, riskline
from tests.support.stored import assert_verifies, run_sql

_IMPATIENT = """
from riskline.cli.app import main
from riskline.store.backends import waits
waits.STUCK_SECONDS = 2
main()
"""


def impatient_server(url):
    return Server(url, command=(sys.executable, "-c", _IMPATIENT))


def assert_unready_while(server, stuck):
    """Twenty writers wait, more than there are threads for reads."""
    case, sent = open_case(server.client), [transaction()]
    with ThreadPoolExecutor(21) as pool, stuck:
        waiting = pool.submit(server.client.score, sent, request_id="held")
        for _ in range(20):
            pool.submit(server.client.comment_on_case, case, "held")
        assert server.client.get_case(case.id).case == case
        eventually(lambda: server.get("/readyz")[0] == 503)
        assert isinstance(waiting.exception(), UnavailableError)
        with pytest.raises(UnavailableError, match="does not answer writes"):
            server.client.score([transaction()])
        assert server.client.get_decision(case.decision.id).decision == case.decision
    eventually(lambda: server.get("/readyz")[0] == 200)
    made = server.client.score(sent, request_id="held")
    assert list(server.client.list_decisions(transaction_id=sent[0].id)) == made


@contextmanager
def lock_file_held(url):
    with Path(url.removeprefix("sqlite:///") + "-lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def test_a_held_lock_file_makes_the_service_unready(sqlite_url):
    with impatient_server(sqlite_url) as server:
        assert_unready_while(server, lock_file_held(sqlite_url))


def test_an_idle_service_notices_a_held_write_lock(sqlite_url, sqlite_store):
    with impatient_server(sqlite_url) as server:
        sqlite_store.execute("BEGIN IMMEDIATE")
        eventually(lambda: server.get("/readyz")[0] == 503)
        sqlite_store.execute("ROLLBACK")
        eventually(lambda: server.get("/readyz")[0] == 200)


@contextmanager
def paused(url):
    """Every process of that server, which must be the test's own."""
    with psycopg.connect(url) as connection:
        postmaster = psutil.Process(connection.info.backend_pid).parent()
    postmaster.send_signal(signal.SIGSTOP)
    processes = [postmaster, *postmaster.children()]

    def signal_all(number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    try:
        signal_all(signal.SIGSTOP)
        yield
    finally:
        signal_all(signal.SIGCONT)


@pytest.fixture(scope="module")
def on_postgresql(postgresql):
    with impatient_server(postgresql.new_database()) as server:
        yield server


def test_an_idle_service_notices_a_frozen_replica_that_holds_the_ledger(on_postgresql):
    server = on_postgresql
    with psycopg.connect(server.database) as frozen:
        frozen.execute(f"SELECT pg_advisory_xact_lock({Lock.LEDGER})")
        eventually(lambda: server.get("/readyz")[0] == 503)
    eventually(lambda: server.get("/readyz")[0] == 200)


def test_calls_behind_a_frozen_replica_are_told_that_the_store_is_stuck(on_postgresql):
    server = on_postgresql
    sent = [Transfer(hash="h", sender="them", recipient="us", amount="1", time={"seconds": 1})]
    with ThreadPoolExecutor(2) as pool, psycopg.connect(server.database) as frozen:
        frozen.execute(f"SELECT pg_advisory_xact_lock({Lock.LEDGER})")
        calls = server.client.score_transfers, server.client.record_transfers
        for waiting in [pool.submit(call, sent) for call in calls]:
            # PostgreSQL's own, later, timeout has other words.
            with pytest.raises(UnavailableError, match="does not answer writes"):
                waiting.result()
    eventually(lambda: server.get("/readyz")[0] == 200)
    assert server.client.score_transfers(sent)


def test_every_call_to_a_paused_postgresql_is_answered(on_postgresql):
    server, client = on_postgresql, on_postgresql.client
    case = open_case(client)
    calls = [
        lambda: client.score([transaction()]),
        lambda: client.comment_on_case(case, "held"),
        *[lambda: client.get_case(case.id)] * 20,
    ]
    with ThreadPoolExecutor(len(calls)) as pool, paused(server.database):
        for waiting in [pool.submit(call) for call in calls]:
            with pytest.raises(UnavailableError, match="the store"):
                waiting.result()
        eventually(lambda: server.get("/readyz")[0] == 503)
    eventually(lambda: server.get("/readyz")[0] == 200)
    assert client.score([transaction()])


@pytest.mark.usefixtures("postgresql")
def test_a_lost_standby_a_brief_outage_and_a_promotion_lose_nothing(tmp_path):
    @contextmanager
    def standby_lost():
        standby.stop()
        yield
        standby.start()

    with Postgresql() as primary:
        name = primary.new_database().rpartition("/")[2]
        with Postgresql(standby_of=primary) as standby:
            primary.require_standbys()
            eventually(primary.has_synchronous_standby)
            hosts = f"host=127.0.0.1,127.0.0.1&port={primary.port},{standby.port}"
            url = f"postgresql://riskline@/{name}?{hosts}"
            with impatient_server(url) as server:
                assert_unready_while(server, standby_lost())
                with Load(server.address, callers=3, retries=100) as load:
                    load.wait_for_decisions(100)
                    primary.stop()
                    eventually(lambda: server.get("/readyz")[0] == 503)
                    primary.start()
                    load.wait_for_decisions(100)
                    primary.stop()
                    standby.promote()
                    load.wait_for_decisions(100)
                assert not load.failures
                load.assert_all_stored(server.client)
            assert_verifies(url)
            path = {"PATH": f"{programs()}{os.pathsep}{os.environ['PATH']}"}
            riskline("store", "backup", tmp_path / "copy", "--database", url, env=path)
            subprocess.run(
                [programs() / "pg_restore", "-lf", os.devnull, tmp_path / "copy"], check=True
            )


def test_a_damaged_bundle_is_noticed_and_mended_by_registering_it_again(sqlite_url):
    with closing(Database(sqlite_url)) as database:
        bundles.keep(database, BUNDLE)
        run_sql(sqlite_url, "UPDATE bundle_files SET content = x'00' WHERE name = 'sweep.onnx'")
        assert bundles.damaged(database) == [BUNDLE.version]
        assert BUNDLE.version in riskline("store", "verify", "--database", sqlite_url).stderr
        bundles.keep(database, BUNDLE)
        assert bundles.damaged(database) == []


@pytest.mark.usefixtures("postgresql")
def test_a_retry_is_not_answered_from_a_commit_that_the_standby_lacks():
    cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    sent = [transaction()]
    with (
        ThreadPoolExecutor(1) as pool,
        Postgresql() as primary,
        Server(primary.new_database()) as server,
    ):
        url = server.database

        def cancelled(rows, request_id):
            call = pool.submit(server.client.score, rows, request_id=request_id)
            eventually(lambda: (run_sql(url, cancel), call.done())[1])
            return call.exception()

        primary.require_standbys()
        # The server takes a moment to learn of it.
        eventually(lambda: cancelled([transaction()], ""))
        for _ in ("the call", "its retry"):
            assert isinstance(cancelled(sent, "once"), UnavailableError)

        run_sql(url, "ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")
        made = server.client.score(sent, request_id="once")
        assert list(server.client.list_decisions(transaction_id=sent[0].id)) == made
