import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

import riskline.store.ledger.list_tables
import riskline.store.ledger.tables
import riskline.store.webhooks
from riskline.domain import ids
from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import InvalidInputError, UnavailableError
from riskline.store import tables
from riskline.store.backends.database import Database
from riskline.store.log import events
from tests.support.server import refusal, riskline
from tests.support.stored import run_sql, store_call


def test_migrations_reproduce_the_schema(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_every_sqlite_commit_is_synced(sqlite_url):
    """PostgreSQL's are in test_postgresql.py."""
    wanted = {"PRAGMA journal_mode": "wal", "PRAGMA synchronous": 2}
    with closing(Database(sqlite_url)) as database:
        found = database.write(lambda c: {q: c.exec_driver_sql(q).scalar() for q in wanted})
    assert found == wanted


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET actor = 'someone'",
        "DELETE FROM events",
        "UPDATE calls SET body = codes",
        "DELETE FROM calls WHERE routes = 1",
        "DELETE FROM calls WHERE routes > 1",
        "UPDATE chain SET hash = digest",
        "DELETE FROM chain",
        "INSERT INTO events (id, create_time, kind) VALUES (99, 1, 'FLAGGED')",
        "DELETE FROM cases",
    ],
)
def test_the_audit_trail_is_append_only(database, statement):
    store_call(database, "FLAG", "REVIEW", days_old=40)
    store_call(database, "CLEAR")
    with pytest.raises(UnavailableError) as refused:
        database.write(lambda connection: connection.exec_driver_sql(statement))
    assert "append-only" in str(refused.value.__cause__)


def test_a_change_that_fails_takes_its_event_with_it(database):
    def change(connection):
        events.append(connection, Event(EventKind.COMMENTED, ids.now()))
        raise KeyError

    with pytest.raises(KeyError):
        database.write(change)
    assert events.after(database, 0, 10) == []


def test_a_database_from_a_newer_release_is_refused(database, database_url):
    database.write(lambda c: c.execute(sa.text("UPDATE alembic_version SET version_num = '9999'")))
    with pytest.raises(InvalidInputError, match="newer release"):
        Database(database_url)


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:", "mysql://a/b", "riskline.db"])
def test_only_durable_databases_are_accepted(url):
    with pytest.raises(InvalidInputError, match="must name a SQLite file or a PostgreSQL"):
        Database(url)


def test_a_password_stays_out_of_messages(postgresql):
    url = f"postgresql://riskline:hunter2@127.0.0.1:{postgresql.port}/absent?password=hunter2"
    with pytest.raises(InvalidInputError, match="does not exist") as refused:
        Database(url)
    assert "hunter2" not in str(refused.value)


@given(st.integers(-(10**6), 10**6))
def test_ids_sort_by_time(offset):
    stamp = ids.stamp()
    assert (ids.first_at(stamp.moment + offset) < stamp.id(0)) == (offset <= 0)


def test_no_command_changes_another_programs_database(database_url, tmp_path):
    run_sql(database_url, "CREATE TABLE invoices (id int)", "CREATE TABLE alembic_version (v text)")
    file = Path(database_url.removeprefix("sqlite:///"))

    def state():
        if file.is_file():
            return file.read_bytes(), sorted(file.parent.iterdir())
        return run_sql(database_url, "SELECT tablename FROM pg_tables ORDER BY 1")

    before = state()
    for options in {}, {"create": False}, {"create": False, "upgrade": False}:
        with pytest.raises(InvalidInputError, match="not a Riskline database"):
            Database(database_url, **options)
    for command in ["serve", "--port=0", "--http-port=0"], ["store", "backup", tmp_path / "copy"]:
        assert "not a Riskline database" in refusal(riskline(*command, "--database", database_url))
    assert state() == before


@pytest.mark.parametrize("table", ["events", "calls", "chain", "cases"])
def test_sqlites_replace_cannot_overwrite_a_row(sqlite_url, table):
    with closing(Database(sqlite_url)) as database:
        store_call(database, "REVIEW")
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        run_sql(sqlite_url, f"REPLACE INTO {table} SELECT * FROM {table}")
