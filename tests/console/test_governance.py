"""The lists, the policy and the queue's pages, in real Chromium, under four eyes."""

import re
from datetime import UTC, datetime
from typing import NamedTuple
from unittest.mock import MagicMock

import pytest
from playwright.sync_api import expect

from riskline.client import Client, ConflictError, ListEntry, ListKind, Verdict
from riskline.console import governance
from riskline.console.guard import Guard
from riskline.console.visitors import Visitor
from tests.support.accounts import REVIEW, fresh_id, transaction
from tests.support.browsing import click, sign_in
from tests.support.casework import make_keys
from tests.support.publisher import publishing
from tests.support.server import Server
from tests.support.transfers import fresh_address, message

DENY = ListKind.LIST_KIND_DENY
LONG_NAME = "deposits_just_under_the_reporting_limit_from_a_new_customer_eu"


class Service(NamedTuple):
    http: str
    keys: dict
    ann: Client
    bob: Client


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('store')}/riskline.db"
    keys = make_keys(url, ann="admin", bob="admin", rae="reviewer", eve="auditor")
    with Server(url, "--four-eyes") as server:
        admins = [server.connect(api_key=keys[name]) for name in ("ann", "bob")]
        yield Service(server.http, keys, *admins)


@pytest.fixture
def visit(service, new_page):
    def as_person(name, path):
        page = new_page()
        page.goto(service.http + path)
        sign_in(page, service.keys[name])
        return page

    return as_person


def follow(page, link):
    with page.expect_navigation():
        page.get_by_role("link", name=link).first.click()


def rule(name, route, amount):
    return f'[[rule]]\nname = "{name}"\nroute = "{route}"\nwhen = {{ amount = {amount} }}\n'


def by_both(service, change):
    try:
        change(service.ann)
    except ConflictError:
        change(service.bob)


def test_a_policy_is_edited_tested_and_approved_and_a_stale_edit_loses_no_text(service, visit):
    by_both(service, lambda admin: admin.apply_policy(rule("sevens", "FLAG", 7)))
    first = service.ann.get_policy().version
    service.ann.score_transfers([message(fresh_address(), fresh_address(), 7)])
    ann, late = visit("ann", "/policy"), visit("bob", "/edit/policy")
    follow(ann, "Edit")
    ann.get_by_label("Policy").fill("[[rule")
    click(ann, "Apply")
    expect(ann.get_by_role("alert")).to_contain_text("not valid TOML")
    expect(ann.get_by_label("Policy")).to_have_value("[[rule")

    looser = "\n# </textarea><b>milder</b>\n" + rule("sevens", "REVIEW", 7)
    ann.get_by_label("Policy").fill(looser)
    click(ann, "Test")
    expect(ann.get_by_label("Test").locator("td")).to_have_text(["sevens", "1", "1"])
    click(ann, "Apply")
    expect(ann.locator(".answer button")).to_have_text(["Withdraw"])
    assert service.ann.get_policy().version == first

    bob = visit("bob", "/policy")
    follow(bob, f"policy version {first + 1}")
    expect(bob.locator(".diff del")).to_have_text(['route = "FLAG"'])
    expect(bob.locator(".diff ins")).to_have_text(
        ["", "# </textarea><b>milder</b>", 'route = "REVIEW"']
    )
    click(bob, "Approve")
    expect(bob.locator(".history")).to_contain_text("proposed by ann, approved by bob")
    follow(bob, f"Version {first}")
    expect(bob.get_by_label("Text")).to_contain_text('route = "FLAG"')

    late.get_by_label("Policy").fill("# mine")
    cookies = late.context.cookies()
    late.context.clear_cookies()
    click(late, "Apply")
    late.context.add_cookies(cookies)
    follow(late, "go back")
    click(late, "Apply")
    expect(late.get_by_role("alert")).to_contain_text(f"now at version {first + 1}, not {first}")
    expect(late.get_by_label("Policy")).to_have_value("# mine")
    expect(late.locator(".diff")).to_contain_text("milder")
    assert service.ann.get_policy().policy == looser


def test_a_list_is_made_paged_searched_and_changed_by_two(service, visit):
    name, addresses = fresh_id(), sorted(fresh_address() for _ in range(60))
    ann = visit("ann", "/lists")
    follow(ann, "New list")
    ann.get_by_label("List's name").fill(name)
    ann.get_by_label("Addresses to add").fill(f"{addresses[0]}\n0x12")
    click(ann, "Apply")
    expect(ann.get_by_role("alert")).to_contain_text('Line 2 to add: "0x12" is not an address')
    ann.get_by_label("Addresses to add").fill("\n".join(addresses))
    click(ann, "Test")
    expect(ann.get_by_label("Test")).to_contain_text("If applied: 60 added")
    click(ann, "Apply")
    then = datetime.now(UTC).replace(tzinfo=None).isoformat()
    follow(ann, "Next page")
    expect(ann.locator(".address")).to_have_text(addresses[50:])
    follow(ann, "Previous page")
    expect(ann.locator(".address")).to_have_text(addresses[:50])

    ann.get_by_label("Search the entries").fill(addresses[55].upper())
    click(ann, "Find")
    follow(ann, re.compile("^Remove"))
    service.bob.change_list(name, add=[fresh_address()])
    click(ann, "Apply")
    expect(ann.get_by_role("alert")).to_contain_text("is now at version")
    expect(ann.get_by_label("Addresses to remove")).to_have_value(addresses[55])
    click(ann, "Apply")

    bob = visit("bob", "/lists")
    follow(bob, f"deny list {name}: 1 removed")
    expect(bob.locator(".entries td")).to_contain_text(["removed", addresses[55]])
    service.bob.change_list(name, add=[fresh_address()])
    click(bob, "Approve")
    expect(bob.get_by_role("alert")).to_contain_text("is now at version")
    click(bob, "Approve")
    expect(bob.locator("h1")).to_contain_text("61 entries")
    assert addresses[55] not in {entry.address for entry in service.ann.list_entries(name)}
    bob.goto(f"{service.http}/lists?at={then}")
    follow(bob, name)
    expect(bob.locator("h1")).to_contain_text("60 entries")
    follow(bob, "Next page")
    expect(bob.locator(".address")).to_have_text(addresses[50:])


def test_readers_change_nothing_and_never_see_a_url(service, visit, new_page):
    name = fresh_id()
    with publishing() as publisher:
        first, second = (publisher.serve(f"/{n}.txt?key=s3cr3t", "thief\n") for n in "ab")
        by_both(service, lambda admin: admin.set_list_urls(name, DENY, [first]))
        with pytest.raises(ConflictError):
            service.ann.set_list_urls(name, DENY, [second])
    bob = visit("bob", f"/lists/{name}")
    expect(bob.locator("main")).to_contain_text(first)
    follow(bob, "Lists")
    follow(bob, f"deny list {name} is downloaded")
    expect(bob.locator(".pair .id")).to_have_text([first, second])

    routes = governance.routes(Guard(MagicMock(), MagicMock()), MagicMock(), MagicMock())
    stranger = new_page()
    for page in (visit("rae", "/lists"), visit("eve", "/lists"), stranger):
        cookies = {own["name"]: own["value"] for own in page.context.cookies()}
        token = Visitor(MagicMock(cookies=cookies)).token
        for route in routes:
            place = service.http + route.path.format(name=name, digest=bob.url.rpartition("/")[2])
            if "POST" in route.methods:
                reply = page.request.post(place, form={"token": token, "action": "decline"})
                assert reply.status == 403, place
                assert page is stranger or "needs the admin role" in reply.text()
            else:
                reply = page.request.get(place, max_redirects=0)
                expected = 303 if page is stranger else 403 if "/edit/" in place else 200
                assert reply.status == expected, place
            assert "s3cr3t" not in reply.text()

    for query in ("?at=soon", "?at=2999-01-01", f"/{name}?version=x", f"/{name}?q=%00"):
        assert bob.request.get(f"{service.http}/lists{query}").status == 400, query
    for path in ("/lists/none", f"/lists/{name}?version=999", "/policy?version=99", "/proposals/x"):
        assert bob.request.get(service.http + path).status == 404, path
    click(bob, "Decline")
    expect(bob.get_by_role("status")).to_have_text("The proposal is declined.")
    assert not [own for own in service.ann.get_policy().proposals if name in own.summary]


def test_the_queue_turns_back_and_the_overview_leads_to_its_cases(service, visit):
    made = service.ann.score(transaction(REVIEW) for _ in range(112))
    service.bob.approve_case(service.ann.resolve_case(made[-1].case_id, Verdict.VERDICT_LICIT))
    page, seen = visit("eve", "/?order=oldest"), []
    for _ in range(2):
        seen.append(page.locator("[data-row]").all_inner_texts())
        follow(page, "Next page")
    for rows in reversed(seen):
        follow(page, "Previous page")
        assert page.locator("[data-row]").all_inner_texts() == rows
    expect(page.get_by_role("link", name="Previous page")).to_have_count(0)

    page.goto(f"{service.http}/overview")
    model = made[0].model
    wait = page.locator(f".heading:has(h1:text-is('{model}')) + .stats a").last
    expect(wait).to_have_attribute("href", f"/cases/{made[0].case_id}")
    with page.expect_navigation():
        page.locator("tr:has-text('bob') [data-title=approvals] a").click()
    expect(page.locator("[data-row]")).to_have_text([made[-1].transaction_id])
    page.goto(f"{service.http}/?state=resolved&reviewer=ANN")
    expect(page.locator("[data-row]")).to_have_text([made[-1].transaction_id])


def test_no_table_loses_a_column_at_any_width(service, visit):
    by_both(service, lambda admin: admin.apply_policy(rule(LONG_NAME, "REVIEW", 3)))
    customer, sender = fresh_id() * 2, fresh_address()
    entry = ListEntry(address="0x" + "cd" * 32, reason="r" * 200, name="n" * 100)
    service.ann.change_list(LONG_NAME, kind=DENY, add=[entry])
    sent = [message(sender, fresh_address(), 3, day, subject_id=customer) for day in (1, 2)]
    decision, _ = service.ann.score_transfers(sent)
    page = visit("ann", "/")
    overflowing = """() => [...document.querySelectorAll("html, main :has(> table)")]
        .filter((own) => own.scrollWidth > own.clientWidth + 1).map((own) => own.className)"""
    for path in (
        "/?state=any&order=newest",
        f"/cases/{decision.case_id}",
        f"/subject?id={customer}",
        f"/subject?id={sender}",
        f"/search?q={decision.transaction_id}",
        "/lists",
        f"/lists/{LONG_NAME}",
        "/policy",
    ):
        assert page.goto(service.http + path).ok
        for width in (390, 800, 900, 1000, 1100, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(overflowing) == [], (path, width)
