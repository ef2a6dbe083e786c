"""Roles, cross-site requests and bad addresses, over plain HTTP."""

import http.client
import re
from contextlib import closing
from unittest.mock import MagicMock
from urllib.parse import urlencode

import pytest
from starlette.routing import Route

from riskline.console import site
from riskline.domain import ids
from riskline.domain.cases import HOUR
from riskline.store import keys as stored_keys
from riskline.store.backends.database import Database
from riskline.store.tables import sessions
from tests.support.casework import history, make_keys, open_case
from tests.support.server import Server, eventually, riskline
from tests.support.stored import run_sql

PUBLIC = {"/sign-in", "/sign-out"}


class Browser:
    def __init__(self, server):
        self.host, self.cookie, self.token = server.http.removeprefix("http://"), "", ""

    def send(self, path, form=None, **headers):
        with closing(http.client.HTTPConnection(self.host)) as connection:
            body = None if form is None else urlencode({"token": self.token} | form)
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(
                "POST" if body else "GET", path, body, {"cookie": self.cookie} | headers
            )
            response = connection.getresponse()
            response.text = response.read().decode()
        self.cookie = (response.getheader("set-cookie") or self.cookie).partition(";")[0]
        self.token = next(iter(re.findall(r'"token" value="(\w+)"', response.text)), self.token)
        return response

    def sign_in(self, key, then="/"):
        self.send("/sign-in")
        response = self.send(f"/sign-in?{urlencode({'then': then})}", {"key": key})
        self.send("/")
        return response


def every_route():
    every = site.routes(MagicMock(oidc=None), MagicMock(), MagicMock())
    assert [mount.path for mount in every if not isinstance(mount, Route)] == ["/static"]
    routes = [route for route in every if isinstance(route, Route)]
    # test_governance.py tries the roles of these.
    elsewhere = "/lists", "/policy", "/edit/", "/proposals/"
    own = [r for r in routes if r.path not in PUBLIC and not r.path.startswith(elsewhere)]
    return [(route.path, "POST" in route.methods) for route in own]


def test_every_route_is_refused_without_the_right_role(sqlite_url):
    keys = make_keys(
        sqlite_url, payments="scorer", analyst="reviewer", leaver="reviewer", a="admin", b="auditor"
    )
    with Server(sqlite_url) as server, closing(Database(sqlite_url)) as database:
        client = server.connect(api_key=keys["a"])
        case, together = open_case(client), open_case(client, subject_id="s")
        nobody, scorer, analyst, leaver, gone, auditor = (Browser(server) for _ in range(6))
        assert auditor.sign_in(keys["b"]).status == 303
        assert nobody.sign_in("rl_wrong").status == 401
        assert scorer.sign_in(keys["payments"]).status == 403
        for browser, name in ((analyst, "analyst"), (leaver, "leaver"), (gone, "analyst")):
            assert browser.sign_in(keys[name]).status == 303
        gone.send("/sign-out", {})
        stored_keys.revoke(database, keys["leaver"].split("_")[1], "test")
        eventually(lambda: leaver.send("/").status == 303)

        assert len(every_route()) >= 7
        for template, posts in every_route():
            path = template.format(case_id=case.id, decision_id=case.decision.id) + "?id=s&q=s"
            form = {"action": "comment", "note": "hello"} if posts else None
            if posts and template == "/subject":
                form = {"action": "resolve:licit", f"case:{together.id}": "1"}
            for browser in (nobody, scorer, leaver, gone):
                response = browser.send(path, form)
                assert response.status == (401 if posts else 303), path
                assert posts or response.getheader("location").startswith("/sign-in")
                assert case.transaction_id not in response.text
            assert auditor.send(path, form).status == (403 if posts else 200), path
            redirects = posts and "report" not in path
            assert analyst.send(path, form).status == (303 if redirects else 200), path
        for action in ("free", "deny"):
            assert analyst.send(f"/cases/{case.id}", {"action": action}).status == 403
        # Both exported the evidence, and only the analyst changed anything.
        actors = [actor for _, actor in history(client, case)]
        assert sorted(actors) == ["", "analyst", "analyst", "analyst", "b"]


def test_a_sign_in_ends_on_every_worker_when_it_expires_or_its_key_is_revoked(sqlite_url):
    [key] = make_keys(sqlite_url, analyst="reviewer").values()
    with Server(sqlite_url, "--workers", 2) as server:
        browser = Browser(server)

        def statuses():
            # Each is a new connection, so both workers get some.
            return {browser.send("/overview").status for _ in range(20)}

        browser.sign_in(key)
        assert statuses() == {200}
        [(expiry,)] = run_sql(sqlite_url, f"SELECT expire_time FROM {sessions.name}")
        assert round((expiry - ids.now()) / HOUR) == 12
        run_sql(sqlite_url, f"UPDATE {sessions.name} SET expire_time = expire_time - {12 * HOUR}")
        assert statuses() == {303}

        browser.sign_in(key)
        assert statuses() == {200}
        assert riskline("keys", "revoke", key.split("_")[1], "--database", sqlite_url).stdout
        assert statuses() == {303}


def test_signing_in_changes_the_cookie_and_leads_only_to_our_own_pages(sqlite_url):
    [key] = make_keys(sqlite_url, analyst="reviewer").values()
    with Server(sqlite_url) as server:
        for then in ("//elsewhere.invalid", "/\\elsewhere.invalid", "/\t/elsewhere.invalid", "x:y"):
            browser = Browser(server)
            browser.send("/sign-in")
            planted = browser.cookie
            response = browser.sign_in(key, then)
            assert response.getheader("location") == "/"
            assert "HttpOnly" in response.getheader("set-cookie")
            assert browser.cookie != planted


@pytest.fixture(scope="module")
def keyless(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('store')}/riskline.db") as running:
        yield running


@pytest.mark.parametrize(
    ("form", "headers"),
    [
        ({"token": ""}, {}),
        ({"token": "é" * 64}, {}),
        ({}, {"cookie": ""}),
        ({}, {"sec_fetch_site": "same-site"}),
        ({}, {"origin": "http://127.0.0.1:1"}),
        ({}, {"origin": "null"}),
        ({}, {"host": "rebound.invalid", "sec_fetch_site": "same-origin"}),
    ],
)
def test_a_cross_site_form_changes_nothing(keyless, form, headers):
    browser, case = Browser(keyless), open_case(keyless.client)
    browser.send("/")
    response = browser.send(
        f"/cases/{case.id}", {"action": "resolve:licit", "revision": 1} | form, **headers
    )
    assert response.status == 403
    assert history(keyless.client, case) == [("CASE_OPENED", "")]


def test_a_form_sent_twice_acts_once(keyless):
    browser, case = Browser(keyless), open_case(keyless.client)
    browser.send("/")
    form = {"action": "comment", "note": "once", "nonce": "a"}
    assert [browser.send(f"/cases/{case.id}", form).status for _ in "12"] == [303, 303]
    assert [kind for kind, _ in history(keyless.client, case)] == ["CASE_OPENED", "COMMENTED"]


def test_a_verdict_that_names_no_revision_is_refused(keyless):
    browser, case = Browser(keyless), open_case(keyless.client)
    browser.send("/")
    assert browser.send(f"/cases/{case.id}", {"action": "resolve:licit"}).status == 400


def test_the_cookie_is_secure_over_https_only(keyless):
    for scheme in ("http", "https"):
        cookie = Browser(keyless).send("/", x_forwarded_proto=scheme).getheader("set-cookie")
        assert ("Secure" in cookie) == (scheme == "https")


@pytest.mark.parametrize(
    ("path", "form", "status", "message"),
    [
        ("/cases/absent", None, 404, "No case has the id"),
        ("/cases/a%0d%0ab/evidence.json", None, 404, "No case has the id"),
        ("/cases/%00", None, 400, "NUL"),
        ("/?order=best", None, 400, "give one of mutual_information, probability, oldest"),
        ("/?after=9", None, 400, "After is"),
        ("/cases.csv?model=%00", None, 400, "NUL"),
        ("/cases/absent", {"action": "delete"}, 400, "give one of claim"),
        ("/cases/absent", {"note": "x" * 2**20}, 400, "limit of 1024 KiB"),
        ("/?opened=yesterday", None, 400, "YYYY-MM-DD"),
        ("/?days=-1", None, 400, "give a number"),
        ("/search?q=+", None, 400, "is empty"),
        ("/search?q=a&before=%00", None, 400, "NUL"),
        ("/subject?id=absent", None, 404, "No decision, transfer or list"),
        ("/subject/report?id=%00", None, 400, "NUL"),
        ("/decisions/absent", {"note": "x"}, 404, "No decision has"),
    ],
)
def test_bad_input_gets_a_page_that_says_why(keyless, path, form, status, message):
    browser = Browser(keyless)
    browser.send("/")
    response = browser.send(path, form)
    assert (response.status, message in response.text) == (status, True)
