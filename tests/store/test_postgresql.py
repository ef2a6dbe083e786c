"""What a commit promises on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from loadtests.plumbing.postgresql import Postgresql
from riskline.domain import ids
from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import UnavailableError
from riskline.store.backends import waits
from riskline.store.backends.database import Database
from riskline.store.log import events
from tests.support.server import eventually
from tests.support.stored import run_sql

AT_COMMIT = """
CREATE TABLE seen (level text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN UPDATE seen SET level = current_setting(''synchronous_commit''); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON seen INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION note()
"""
CANCEL = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(scope="module")
def url(postgresql):
    url = postgresql.new_database()
    Database(url).close()
    run_sql(url, AT_COMMIT)
    return url


@pytest.mark.parametrize(
    ("operators", "synced", "used"),
    [
        *((level, True, "on") for level in ("off", "local", "remote_write", "on")),
        ("remote_apply", True, "remote_apply"),
        ("remote_apply", False, "remote_apply"),
        ("on", False, "off"),
    ],
)
def test_a_commit_is_synced_and_remote_apply_is_never_lowered(url, operators, synced, used):
    run_sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = {operators}")
    with closing(Database(url, upgrade=False)) as database:
        database.write(lambda c: c.exec_driver_sql("INSERT INTO seen VALUES ('')"), synced=synced)
    assert run_sql(url, "SELECT DISTINCT level FROM seen") == [(used,)]


def test_a_slow_statement_is_not_taken_for_a_silent_server(url, monkeypatch):
    monkeypatch.setattr(waits, "STUCK_SECONDS", 0.1)
    with closing(Database(url, upgrade=False)) as database, database.read() as connection:
        assert connection.exec_driver_sql("SELECT 1 FROM pg_sleep(0.4)").scalar() == 1


@pytest.mark.usefixtures("postgresql")
def test_a_cancelled_commit_fails_and_so_does_its_retry_until_it_is_safe():
    request = events.Request("once", [])

    def comment(connection):
        if not events.made_by(connection, request):
            events.append(connection, Event(EventKind.COMMENTED, ids.now()), request)

    with ThreadPoolExecutor(1) as pool, Postgresql() as primary:
        url = primary.new_database()
        # An operator's wish for fewer messages must not hide this one.
        run_sql(url, "ALTER ROLE riskline SET client_min_messages = error")
        with (
            closing(Database(url)) as one,
            closing(Database(url)) as other,
            psycopg.connect(url, autocommit=True) as operator,
        ):

            def cancelled(call):
                waiting = pool.submit(call)
                eventually(lambda: operator.execute(CANCEL).fetchall() or waiting.done())
                return waiting.exception()

            primary.require_standbys()
            # The server takes a moment to learn of it.
            eventually(lambda: cancelled(one.confirm))

            assert "retry with the same request_id" in str(cancelled(lambda: one.write(comment)))
            assert len(events.after(other, 0, 10)) == 1
            for retry in (lambda: other.write(comment), other.confirm):
                assert isinstance(cancelled(retry), UnavailableError)

            operator.execute("ALTER SYSTEM RESET synchronous_standby_names")
            operator.execute("SELECT pg_reload_conf()")
            other.write(comment)
            assert len(events.after(other, 0, 10)) == 1
