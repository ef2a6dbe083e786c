"""No change of settings, and no reply of a receiver, loses what an endpoint is owed."""

import asyncio
import json
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command as alembic
from typer.testing import CliRunner

from riskline.cli import webhooks as commands
from riskline.domain import ids
from riskline.domain.cases import SECOND, Event, EventKind
from riskline.domain.errors import ConflictError, InvalidInputError, NotFoundError
from riskline.store import webhooks
from riskline.store.backends import database as databases
from riskline.store.log import events
from riskline.telemetry.metrics import Metrics
from riskline.webhooks import delivery
from riskline.webhooks.backlogs import Backlogs
from riskline.webhooks.endpoints import Endpoint, digest_of
from tests.support.receiver import Receiver
from tests.support.server import eventually
from tests.support.stored import run_sql


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(delivery, "_CLOSED_POLL_SECONDS", 0.01)
    monkeypatch.setattr(delivery, "_POLL_SECONDS", 0.01)
    with Receiver().listen() as listening:
        yield listening


@pytest.fixture
def command(database_url):
    def run(*arguments):
        arguments = [*arguments, "--database", database_url]
        return CliRunner().invoke(commands.app, arguments, catch_exceptions=False).stdout

    return run


def serve(database, urls, during=lambda: None):
    async def run():
        named = [Endpoint(name, url, (name.encode(),)) for name, url in urls.items()]
        async with delivery.delivering(named, database, Metrics()):
            await asyncio.to_thread(during)

    asyncio.run(run())


def enrol(database, **urls):
    webhooks.enrol(database, {name: digest_of(url) for name, url in urls.items()})


def flag(database, name):
    event = Event(EventKind.FLAGGED, ids.now(), transaction_id=name)
    database.write(lambda connection: events.append(connection, event))


def received(receiver, path):
    posts = [post for post in receiver.posts if post.path == path]
    return [json.loads(post.body)["data"]["transactionId"] for post in posts]


def until_received(receiver, path, *names):
    return lambda: eventually(lambda: received(receiver, path) == list(names))


def watcher(database):
    metrics = Metrics()
    backlogs = Backlogs(database, metrics)

    def gauge(name, endpoint):
        backlogs.measure()
        return metrics.registry.get_sample_value(f"riskline_webhook_{name}", {"endpoint": endpoint})

    return gauge


def test_a_backlog_follows_its_name_to_a_new_url_and_its_url_to_a_new_name(database, receiver):
    enrol(database, default=f"{receiver.url}/old")
    flag(database, "first")
    serve(database, {"default": f"{receiver.url}/new"}, until_received(receiver, "/new", "first"))
    receiver.posts.clear()
    # A stop may come before the reply, and the event would then be repeated.
    webhooks.rewind(database, "default", 1)

    flag(database, "second")
    serve(database, {"gate": f"{receiver.url}/new"}, until_received(receiver, "/new", "second"))
    assert list(webhooks.every(database)) == ["gate"]
    # A replica with the old name takes turns on the same row.
    assert webhooks.find(database, "default", digest_of(f"{receiver.url}/new")).name == "gate"


def test_when_a_name_and_its_url_part_ways_both_keep_the_backlog(database):
    enrol(database, default="a")
    flag(database, "owed")
    enrol(database, default="b", audit="a", fresh="c")
    places = {name: own.progress.position for name, own in webhooks.every(database).items()}
    assert places == {"default": 0, "audit": 0, "fresh": 1}


def test_a_released_cursor_carries_over(database_url, receiver, command):
    url, config = f"{receiver.url}/hook", databases._migrations()
    engine = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as config.attributes["connection"]:
        alembic.upgrade(config, "0005")
    engine.dispose()
    run_sql(
        database_url, f"INSERT INTO webhook_endpoints VALUES ('{digest_of(url)}', 1, '', 0, 0, '')"
    )
    with closing(databases.Database(database_url)) as database:
        for name in ("delivered", "owed"):
            flag(database, name)
        serve(database, {"default": url}, until_received(receiver, "/hook", "owed"))
        assert list(webhooks.every(database)) == ["default"]
    assert "endpoint default: 2" in command("resend", digest_of(url), "--after", "start")


def test_a_stranded_backlog_is_loud_until_it_is_moved_or_forgotten(
    database, receiver, command, caplog
):
    gauge = watcher(database)
    enrol(database, moved="a", dropped="b")
    flag(database, "owed")
    assert gauge("stranded", "moved") == 0
    with pytest.raises(ConflictError, match="a service has had endpoint moved"):
        command("forget", "moved")

    run_sql(database.location, "UPDATE webhook_endpoints SET served_time = 0")
    enrol(database, gate=receiver.url)
    assert [gauge("stranded", name) for name in ("moved", "dropped", "gate")] == [1, 1, 0]
    assert caplog.text.count("no service has it") == command("list").count("STRANDED") == 2
    with pytest.raises(NotFoundError):
        command("move", "moved", "absent")
    with pytest.raises(InvalidInputError, match="itself"):
        command("move", "moved", "moved")

    assert command("move", "moved", "gate").endswith("gate: 1\n")
    assert command("forget", "dropped").endswith("never got: 1\n")
    assert list(webhooks.every(database)) == ["gate"]
    assert gauge("stranded", "moved") == gauge("backlog_age_seconds", "dropped") == 0
    serve(database, {"gate": receiver.url}, until_received(receiver, "/", "owed"))


def test_410_pauses_until_it_is_resumed_or_has_a_new_url(database, receiver, command, monkeypatch):
    gauge, find, looks = watcher(database), webhooks.find, []
    monkeypatch.setattr(webhooks, "find", lambda *asked: looks.append(1) or find(*asked))
    receiver.status_for = lambda post: 410 if post.path == "/gone" else 200

    def pause_twice():
        flag(database, "owed")
        for attempts in (1, 2):
            eventually(lambda: gauge("paused", "gate"))
            looks.clear()
            eventually(lambda: len(looks) > 3)
            assert len(receiver.posts) == attempts
            assert "PAUSED" in command("list")
            if attempts == 1:
                assert command("resume", "gate").endswith("gate: 1\n")

    serve(database, {"gate": f"{receiver.url}/gone"}, pause_twice)
    serve(database, {"gate": f"{receiver.url}/new"}, until_received(receiver, "/new", "owed"))
    assert gauge("paused", "gate") == 0


def test_retry_after_closes_the_endpoint_to_every_replica(database, receiver, command):
    receiver.status_for = lambda post: 429 if len(receiver.posts) == 1 else 200
    receiver.reply_headers["retry-after"] = "1000"

    def wait_and_resume():
        flag(database, "owed")
        eventually(lambda: webhooks.every(database)["gate"].progress.failures)
        closed = webhooks.every(database)["gate"].progress.free_time - ids.now()
        assert 900 < closed / SECOND <= 1000
        command("resume", "gate")
        until_received(receiver, "/", "owed", "owed")()

    serve(database, {"gate": receiver.url}, wait_and_resume)
