"""Roles, cross-site requests and bad addresses, over plain HTTP."""

import http.client
import re
from contextlib import closing
from unittest.mock import MagicMock, Mock
from urllib.parse import urlencode

import pytest
from starlette.routing import Route

from riskline.api.http.server import HttpServer
from riskline.store import keys as stored_keys
from riskline.store.backends.database import Database
from tests.support.casework import history, make_keys, open_case
from tests.support.server import Server, eventually

PUBLIC = {"/metrics", "/healthz", "/readyz", "/sign-in", "/sign-out"}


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
    app = HttpServer(Mock(tls=None), MagicMock(), Mock(), loopback=True).config.app
    assert [mount.path for mount in app.routes if not isinstance(mount, Route)] == ["/static"]
    routes = [route for route in app.routes if isinstance(route, Route)]
    return [(route.path, "POST" in route.methods) for route in routes if route.path not in PUBLIC]


def test_every_route_is_refused_without_the_right_role(sqlite_url):
    keys = make_keys(
        sqlite_url, payments="scorer", analyst="reviewer", leaver="reviewer", a="admin"
    )
    with Server(sqlite_url) as server, closing(Database(sqlite_url)) as database:
        client = server.connect(api_key=keys["a"])
        case = open_case(client)
        nobody, scorer, analyst, leaver, gone = (Browser(server) for _ in range(5))
        assert nobody.sign_in("rl_wrong").status == 401
        assert scorer.sign_in(keys["payments"]).status == 403
        for browser, name in ((analyst, "analyst"), (leaver, "leaver"), (gone, "analyst")):
            assert browser.sign_in(keys[name]).status == 303
        gone.send("/sign-out", {})
        stored_keys.revoke(database, keys["leaver"].split("_")[1], "test")
        eventually(lambda: leaver.send("/").status == 303)

        assert len(every_route()) >= 7
        for template, posts in every_route():
            path = template.format(case_id=case.id)
            form = {"action": "comment", "note": "hello"} if posts else None
            for browser in (nobody, scorer, leaver, gone):
                response = browser.send(path, form)
                assert response.status == (401 if posts else 303), path
                assert posts or response.getheader("location").startswith("/sign-in")
                assert case.transaction_id not in response.text
            assert analyst.send(path, form).status == (303 if posts else 200), path
        assert [actor for _, actor in history(client, case)] == ["", "analyst", "analyst"]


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
    response = browser.send(f"/cases/{case.id}", {"action": "resolve:licit"} | form, **headers)
    assert response.status == 403
    assert history(keyless.client, case) == [("CASE_OPENED", "")]


def test_a_form_sent_twice_acts_once(keyless):
    browser, case = Browser(keyless), open_case(keyless.client)
    browser.send("/")
    form = {"action": "comment", "note": "once", "nonce": "a"}
    assert [browser.send(f"/cases/{case.id}", form).status for _ in "12"] == [303, 303]
    assert history(keyless.client, case)[1:] == [("COMMENTED", "anonymous")]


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
        ("/cases/absent", {"note": "x" * 70_000}, 400, "limit of 64 KiB"),
    ],
)
def test_bad_input_gets_a_page_that_says_why(keyless, path, form, status, message):
    browser = Browser(keyless)
    browser.send("/")
    response = browser.send(path, form)
    assert (response.status, message in response.text) == (status, True)
