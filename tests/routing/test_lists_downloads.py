"""Downloads of lists, without a server process."""

import asyncio
import threading
from contextlib import closing

import pytest

from riskline.domain.errors import ConflictError, InvalidInputError
from riskline.domain.policy import Entry, ListKind, ListSource
from riskline.domain.roles import Author
from riskline.routing import changes, list_downloads, list_urls
from riskline.store.backends.database import Database
from riskline.store.ledger import list_sources, policies
from tests.files.test_lists import BITCOIN, MIXED, A, B, cut_sdn, sdn_xml
from tests.support.accounts import fresh_id
from tests.support.publisher import Reply, publishing
from tests.support.stored import run_sql, verify

ADMIN, KEY = Author("admin"), "s3cr3t-k3y-of-ours"
EIGHT = [f"0x{number:040x}" for number in range(1, 9)]


@pytest.fixture(scope="module")
def publisher():
    with publishing() as running:
        yield running


@pytest.fixture(scope="module")
def url(new_database):
    return new_database()


@pytest.fixture(scope="module")
def store(url):
    with closing(Database(url)) as database:
        yield database


def set_urls(store, name, *urls, category="", allow_shrink=False):
    source = ListSource(urls, category, 3600)
    return asyncio.run(
        list_urls.set_urls(store, name, ListKind.DENY, source, ADMIN, allow_shrink=allow_shrink)
    )


def make_due(url, name):
    run_sql(url, f"UPDATE list_sources SET due_time = 0 WHERE list = '{name}'")


def refresh(store, url, name):
    """Returns the list's keys, and why the download was not taken."""
    make_due(url, name)
    asyncio.run(list_urls.refresh_next(store))
    return list(entries(store, name)), downloads(store)[name].failure


def entries(store, name):
    with store.read() as connection:
        return policies.entries(connection, name)


def downloads(store):
    with store.read() as connection:
        return list_sources.every(connection)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(status=503), "URL 1 answered with HTTP status 503"),
        (Reply(""), "has no addresses"),
        (Reply("\n".join(EIGHT[:5])), "from 8 addresses to 5"),
        (Reply("\n".join(EIGHT)[:-1]), "URL 1 line 8"),
        (Reply("\n".join(EIGHT), missing=43), "URL 1 broke off"),
        (Reply("Sign in", headers=(("content-type", "text/html"),)), "a web page"),
        (Reply(f"0x{KEY}"), "URL 1 line 1"),
        (Reply("#" * 1001), "takes the list past"),
        (Reply(status=302, headers=(("location", "#again"),)), "more than 5 times"),
    ],
)
def test_a_bad_download_keeps_the_list_until_a_good_one(
    store, url, publisher, reply, cause, monkeypatch, caplog
):
    monkeypatch.setattr(list_downloads, "DOWNLOAD_BYTES", 1000)
    name, path = fresh_id(), f"/{KEY}.txt?key={KEY}"
    set_urls(store, name, publisher.serve(path, "\n".join(EIGHT)))
    publisher.serve(path, reply)
    kept, failure = refresh(store, url, name)
    assert kept == EIGHT
    assert cause in failure
    assert failure in caplog.text
    assert KEY[:8] not in caplog.text
    publisher.serve(path, "\n".join([*EIGHT[3:], A]))
    assert refresh(store, url, name) == ([*EIGHT[3:], A], "")


def test_published_layouts_are_read_under_any_name(store, publisher):
    halves = [publisher.serve(f"/{name}", text) for name, text in cut_sdn(50).items()]
    set_urls(store, "csv", *halves)
    assert {own.written: own.category for own in entries(store, "csv").values()} == dict.fromkeys(
        [A, BITCOIN], "sanctions"
    )
    publisher.serve("/file", sdn_xml())
    moved = publisher.serve("/latest", Reply(status=302, headers=(("location", "/file"),)))
    assert set_urls(store, "xml", moved).added == 1
    set_urls(store, "pack", publisher.serve("/pack", MIXED), category="sanctions")
    assert list(entries(store, "pack")) == [B]
    assert verify(store).position


def test_a_url_that_fails_at_once_is_not_set(store, publisher, monkeypatch):
    name = fresh_id()
    with publishing() as other:
        elsewhere = other.serve("/list", A)
        moved = publisher.serve("/away", Reply(status=302, headers=(("location", elsewhere),)))
        with pytest.raises(InvalidInputError, match="URL 2 redirects to another server"):
            set_urls(store, name, publisher.serve("/good", A), moved)
        assert other.asked == []

        released = threading.Event()
        other.before_reply = released.wait
        monkeypatch.setattr(list_downloads, "DOWNLOAD_SECONDS", 0.05)
        with pytest.raises(InvalidInputError, match="URL 1 was silent"):
            set_urls(store, name, elsewhere)
        released.set()
    assert name not in downloads(store)


def test_a_shrunken_download_is_taken_only_when_asked_and_only_once(store, url, publisher):
    name, source = fresh_id(), publisher.serve("/shrinks", "\n".join(EIGHT))
    set_urls(store, name, source)
    publisher.serve("/shrinks", "\n".join(EIGHT[:4]))
    with pytest.raises(InvalidInputError, match="--allow-shrink"):
        set_urls(store, name, source)
    assert set_urls(store, name, source, allow_shrink=True).removed == 4
    publisher.serve("/shrinks", EIGHT[0])
    assert refresh(store, url, name)[0] == EIGHT[:4]


def test_one_replica_downloads_and_never_undoes_an_import(store, url):
    name, started, released = fresh_id(), threading.Event(), threading.Event()
    with publishing() as slow, closing(Database(url)) as replica:
        set_urls(store, name, slow.serve("/list", A))
        own = {B: Entry(B)}
        with pytest.raises(ConflictError, match="--drop-urls"):
            changes.import_list(store, name, None, own, ADMIN)
        with pytest.raises(ConflictError, match="next download would undo this"):
            changes.change_list(store, name, None, own, [], ADMIN)

        slow.before_reply = lambda: (started.set(), released.wait())
        make_due(url, name)
        first = threading.Thread(target=asyncio.run, args=[list_urls.refresh_next(store)])
        first.start()
        try:
            assert started.wait(60)
            asyncio.run(list_urls.refresh_next(replica))
            changes.import_list(replica, name, None, own, ADMIN, drop_urls=True)
        finally:
            released.set()
            first.join()
        assert len(slow.asked) == 2
    assert entries(store, name) == own
    assert name not in downloads(store)
