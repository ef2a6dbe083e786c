"""Sign-in by OpenID Connect, in Chromium, with two replicas and `oidc-provider-mock`."""

import socket

import pytest
import requests
from playwright.sync_api import expect

from riskline.access.keyring import digest
from riskline.client import UnauthenticatedError
from riskline.domain import ids
from riskline.domain.cases import HOUR
from tests.support.browsing import click, press
from tests.support.casework import history, make_keys, open_case
from tests.support.identity import ROLES, running_provider
from tests.support.server import Server, eventually
from tests.support.stored import run_sql


@pytest.fixture(scope="module")
def provider():
    with running_provider() as running:
        yield running


def serve(provider, folder, *arguments, console=None):
    port = 0
    if not console:
        # The provider must know the console's address before the console starts.
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        url = f"http://127.0.0.1:{port}"
        client_id, secret = provider.register(url)
        console = {
            "RISKLINE_OIDC_ISSUER": provider.issuer,
            "RISKLINE_OIDC_CLIENT_ID": client_id,
            "RISKLINE_OIDC_CLIENT_SECRET": secret,
            "RISKLINE_OIDC_CONSOLE_URL": url,
            "RISKLINE_OIDC_ROLE": " ".join(ROLES),
        }
    server = Server(f"sqlite:///{folder}/riskline.db", "--http-port", port, *arguments, env=console)
    server.settings, server.folder = console, folder
    return server


@pytest.fixture(scope="module")
def desk(provider, tmp_path_factory):
    """Under four-eyes, with a client that has the key of a lead who has signed in."""
    with serve(provider, tmp_path_factory.mktemp("store"), "--four-eyes") as server:
        provider.set_account("lead", "leads")
        with requests.Session() as browser:
            browser.get(come_back(provider, server, browser, "lead"))
        [server.key] = make_keys(server.database, **{"lead@bank.example": "admin"}).values()
        server.client = server.connect(api_key=server.key)
        eventually(lambda: lets_in(server.client))
        yield server


def lets_in(client):
    try:
        return client.get_model()
    except UnauthenticatedError:
        return None


def come_back(provider, server, browser, subject, then="/overview"):
    left = browser.get(f"{server.http}/sign-in/oidc", params={"then": then}, allow_redirects=False)
    return provider.authorize(left.headers["location"], subject)


def sign_in(page, subject):
    page.get_by_role("link", name="single sign-on").click()
    page.get_by_placeholder("sub").fill(subject)
    click(page, "Authorize")


def test_two_people_settle_a_case_and_one_who_is_renamed_cannot(desk, provider, new_page):
    case, first, second = open_case(desk.client), new_page(), new_page()
    provider.set_account("first", "analysts", email="First@Bank.example")
    first.goto(f"{desk.http}/cases/{case.id}")
    expect(first.get_by_label("Your API key")).to_have_count(0)
    sign_in(first, "first")
    expect(first.locator("header")).to_contain_text("first@bank.example · reviewer")
    press(first, "l", "Enter")
    click(first, "Sign out")

    provider.set_account("first", "analysts", email="renamed@bank.example")
    provider.set_account("second", "analysts")
    for page, subject in ((first, "first"), (second, "second")):
        page.goto(f"{desk.http}/cases/{case.id}")
        sign_in(page, subject)
    expect(first.locator("header")).to_contain_text("first@bank.example")
    expect(first.get_by_role("button", name="Approve")).to_have_count(0)
    press(second, "a", "Enter")
    assert history(desk.client, case)[-2:] == [
        ("VERDICT_PROPOSED", "first@bank.example"),
        ("CASE_RESOLVED", "second@bank.example"),
    ]
    [(expiry,)] = run_sql(desk.database, "SELECT max(expire_time) FROM sessions")
    assert round((expiry - ids.now()) / HOUR) == 1
    assert desk.settings["RISKLINE_OIDC_CLIENT_SECRET"] not in desk.banner + desk.log


@pytest.mark.parametrize(("group", "told"), [("audit", "· auditor"), ("staff", "no role here")])
def test_someone_whose_role_is_taken_loses_their_case(desk, provider, page, group, told):
    case, subject = open_case(desk.client), f"to-{group}"
    provider.set_account(subject, "analysts")
    page.goto(f"{desk.http}/cases/{case.id}")
    sign_in(page, subject)
    press(page, "c", "Enter")
    assert desk.client.get_case(case.id).case.lease.holder == f"{subject}@bank.example"

    provider.set_account(subject, group)
    page.context.clear_cookies()
    page.reload()
    sign_in(page, subject)
    expect(page.locator("body")).to_contain_text(told)
    assert not desk.client.get_case(case.id).case.lease.holder
    page.goto(desk.http)
    assert ("/sign-in" in page.url) == (group == "staff")


def test_a_download_follows_a_new_sign_in(desk, page):
    page.goto(f"{desk.http}/cases.csv")
    with page.expect_download() as started:
        sign_in(page, "lead")
    assert started.value.suggested_filename.endswith(".csv")
    expect(page.locator("h1")).to_have_text("Signed in")


def test_a_sign_in_ends_only_in_the_browser_that_began_it_and_only_once(desk, provider):
    with requests.Session() as browser, requests.Session() as other:
        back = come_back(provider, desk, browser, "lead", then="//elsewhere.invalid")
        second_tab = come_back(provider, desk, browser, "lead")
        come_back(provider, desk, other, "lead")
        assert other.get(back).status_code == 401
        assert browser.get(f"{back}0").status_code == 401
        assert browser.get(back, allow_redirects=False).headers["location"] == "/"
        assert browser.get(second_tab).url == f"{desk.http}/overview"
        assert browser.get(back).status_code == 401
        assert "/sign-in" in other.get(desk.http).url


def test_a_key_does_not_open_the_console(desk):
    with requests.Session() as browser:
        browser.get(desk.http)
        token = digest(f"form {browser.cookies['riskline_session']}").hex()
        refused = browser.post(f"{desk.http}/sign-in", {"key": desk.key, "token": token})
        assert (refused.status_code, "takes no API keys" in refused.text) == (403, True)


def test_another_replica_finishes_a_sign_in(desk, provider):
    with (
        serve(provider, desk.folder, console=desk.settings) as replica,
        requests.Session() as browser,
    ):
        back = come_back(provider, desk, browser, "lead")
        assert browser.get(back.replace(desk.http, replica.http)).url == f"{replica.http}/overview"
        assert "lead@bank.example" in browser.get(desk.http).text


def test_there_are_no_guests_and_cookies_follow_the_consoles_address(desk, provider, tmp_path):
    behind_tls = desk.settings | {"RISKLINE_OIDC_CONSOLE_URL": "https://console.example"}
    with serve(provider, tmp_path, console=behind_tls) as keyless:
        assert not lets_in(keyless.client)
        refused = requests.get(keyless.http, allow_redirects=False)
        assert refused.headers["location"].startswith("/sign-in")
        [cookie] = refused.cookies
        assert (cookie.name, cookie.secure) == ("__Host-riskline_session", True)
