"""The whole customer in view, in real Chromium."""

import json

import pytest
from playwright.sync_api import expect

from riskline.client import LateLabel, ListKind, Outcome, Route, Verdict
from tests.support.accounts import CLEAR, FLAG, REVIEW, fresh_id, transaction
from tests.support.browsing import click, download, press, sign_in
from tests.support.casework import make_keys, open_case
from tests.support.server import Server
from tests.support.transfers import fresh_address, message


@pytest.fixture(scope="module")
def server(new_database):
    with Server(new_database()) as running:
        yield running


def search(page, text):
    page.get_by_label("Search").fill(text)
    press(page, "Enter")


def test_a_customers_cases_are_traced_settled_together_denied_and_exported(server, page):
    client, customer = server.client, "Zoë/" + fresh_id()
    thief, mule, sender, exchange = (fresh_address() for _ in range(4))
    client.import_list("thieves", ListKind.LIST_KIND_DENY, {thief: "a heist"})
    client.record_transfers([message(thief, mule, 9, 1), message(mule, sender, 8.25, 2)])
    sent = [
        message(payer, exchange, 1, 3, subject_id=customer) for payer in (sender, thief, sender)
    ]
    exposed, denied, third = client.score_transfers(sent)

    page.goto(f"{server.http}/cases/{denied.case_id}")
    expect(page.locator(".stats")).to_contain_text("on the list thieves")
    page.goto(f"{server.http}/cases/{exposed.case_id}")
    expect(page.locator(".path a")).to_contain_text([own[-10:] for own in (thief, mule, sender)])
    expect(page.locator(".path .hop")).to_contain_text(["9 ETH", "8.25 ETH"])

    page.get_by_role("link", name=customer).click()
    expect(page.locator(".timeline rect")).to_have_count(5)
    expect(page.locator(f'label:has([name="case:{denied.case_id}"])')).to_contain_text(
        "1 ETH · Flag on the list thieves"
    )
    for ticked in (exposed, denied):
        page.locator(f'[name="case:{ticked.case_id}"]').check()
    page.get_by_label("Note").fill("stolen")
    click(page, "Illicit")
    outcomes = [client.get_decision(d.id).outcome for d in (exposed, denied, third)]
    assert outcomes == [Outcome.OUTCOME_HOLD, Outcome.OUTCOME_HOLD, Outcome.OUTCOME_PENDING]

    evidence = json.loads(download(page, "Download evidence").read_bytes())
    assert [d["id"] for d in evidence["decisions"]] == [third.id, denied.id, exposed.id]
    assert [len(case["history"]) for case in evidence["cases"]] == [1, 2, 2]
    assert {a["address"]: len(a["transfers"]) for a in evidence["addresses"]} == {
        sender: 3,
        thief: 2,
    }
    page.get_by_role("link", name="Printable report").click()
    for text in (
        "stolen",
        "8.25 ETH",
        "deny list thieves a heist",
        f"at position {evidence['checkpoint']['position'] + 1} of the log",
    ):
        expect(page.locator("main")).to_contain_text(text)

    page.goto(f"{server.http}/cases/{third.case_id}")
    expect(page.locator(".history p")).to_have_text(["stolen"] * 2)
    press(page, "i", "Enter")
    click(page, "Deny")
    assert [listing.list for listing in client.get_address(sender).listings] == ["verdicts"]


def test_a_customer_with_many_addresses_shows_them_all_and_the_denied_first(server, page):
    client, customer, senders = server.client, fresh_id(), [fresh_address() for _ in range(12)]
    made = client.score_transfers(
        message(own, senders[0], 1, 1, subject_id=customer) for own in senders[1:]
    )
    client.import_list("late", ListKind.LIST_KIND_DENY, {senders[1]: ""})
    client.import_labels([LateLabel(id=made[0].id, verdict=Verdict.VERDICT_ILLICIT)])
    page.goto(f"{server.http}/subject?id={customer}")
    shown = [link.get_attribute("title") for link in page.locator(".address :is(h2, dt) bdi").all()]
    assert (shown[0], set(shown)) == (senders[1], set(senders[1:]))
    expect(page.get_by_label("Decisions")).to_contain_text("labelled illicit")


def test_any_id_finds_a_cleared_decision_which_is_explained_and_can_get_a_case(server, page):
    [made] = server.client.score([transaction(CLEAR, id="Tx-" + fresh_id(), subject_id="Ünal")])
    assert (made.route, list(made.reasons)) == (Route.ROUTE_CLEAR, [])
    page.goto(server.http)
    for text in (made.transaction_id, made.id, "Ünal"):
        search(page, f"  {text.swapcase()} ")
        expect(page.locator("[data-row]")).to_have_attribute("href", f"/decisions/{made.id}")
    expect(page.locator(".notice")).to_have_text("Everything on Ünal")
    press(page, "j", "Enter")
    expect(page.locator(".reasons .name").first).to_be_visible()
    click(page, "Open a case")
    press(page, "l", "Enter")

    decided = server.client.get_decision(made.id)
    assert (decided.outcome, decided.verdict) == (Outcome.OUTCOME_RELEASE, Verdict.VERDICT_LICIT)
    search(page, decided.decision.case_id.upper())
    expect(page.get_by_role("link", name="Resolved case")).to_be_visible()


def test_a_narrow_window_shows_why_and_the_end_of_a_long_id(server, page):
    case = open_case(server.client, id="0x" + "0" * 60 + "beef")
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(f"{server.http}/?transaction={case.transaction_id}")
    expect(page.locator("[data-row]")).to_contain_text("beef")
    for part in ("[data-row]", ".why"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)


def test_every_figure_of_the_overview_links_to_exactly_its_cases(database_url, page):
    keys = make_keys(database_url, first="admin", second="reviewer")
    options = "--four-eyes", "--review-flags", "--audit-share", 1, "--case-due-hours", 0
    with Server(database_url, *options) as server:
        first, second = (server.connect(api_key=key) for key in keys.values())
        made = first.score(transaction(row) for row in [CLEAR, FLAG, REVIEW] * 9)
        verdicts = [Verdict.VERDICT_LICIT] * 7 + [
            Verdict.VERDICT_ILLICIT,
            Verdict.VERDICT_INCONCLUSIVE,
        ]
        for index, decision in enumerate(made[:15]):
            proposed = first.resolve_case(decision.case_id, verdicts[index % 9])
            if index < 12:
                second.approve_case(proposed)
        sampled = list(iter(lambda: second.claim_case(audit=True), None))
        assert sorted(case.id for case in sampled) == sorted(
            d.case_id for d in made[15:] if d.route != Route.ROUTE_REVIEW
        )

        page.goto(f"{server.http}/overview")
        sign_in(page, keys["first"])
        links = [
            (a.get_attribute("href"), a.text_content().strip())
            for a in page.locator("main a").all()
        ]
        figures = [(href, text) for href, text in links if text.isdigit()]
        assert len(figures) >= 17
        for href, figure in figures:
            page.goto(server.http + href)
            shown = page.locator(".matches").inner_text(), page.locator("[data-row]").count()
            assert shown == (figure, int(figure)), href
