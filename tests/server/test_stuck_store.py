"""A store that hangs instead of failing, and one that moves to another host."""

import fcntl
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from loadtests.plumbing.postgresql import Postgresql, programs
from riskline.client import UnavailableError
from riskline.store import bundles
from riskline.store.backends.database import Database
from tests.support.accounts import BUNDLE, transaction
from tests.support.casework import open_case
from tests.support.load import Load
from tests.support.server import Server, eventually, riskline
from tests.support.stored import assert_verifies, run_sql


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
    with Server(sqlite_url) as server:
        assert_unready_while(server, lock_file_held(sqlite_url))


def test_an_idle_service_notices_a_held_write_lock(sqlite_url, sqlite_store):
    with Server(sqlite_url) as server:
        sqlite_store.execute("BEGIN IMMEDIATE")
        eventually(lambda: server.get("/readyz")[0] == 503)
        sqlite_store.execute("ROLLBACK")
        eventually(lambda: server.get("/readyz")[0] == 200)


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
            with Server(url) as server:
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
