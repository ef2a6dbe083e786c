"""The pages tell the truth about the money, in real Chromium."""

import json
from contextlib import closing

import pytest
from playwright.sync_api import expect

from riskline.client import Verdict
from riskline.domain.cases import Command
from riskline.domain.errors import ConflictError
from riskline.domain.roles import Author
from riskline.review import rules
from riskline.routing import changes
from riskline.store.backends.database import Database
from tests.support.browsing import click, download
from tests.support.scenes import Desk, usdt
from tests.support.server import Server, eventually, riskline
from tests.support.transfers import message


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('truth')}/riskline.db") as running:
        yield running


@pytest.fixture
def desk(server):
    with closing(Database(server.database)) as database:
        yield Desk(database)


@pytest.fixture
def visit(server, page):
    def go(path):
        page.goto(server.http + path)
        return page.locator("main")

    return go


def test_a_deposit_that_is_screened_again_keeps_its_verdict(desk, visit):
    desk.settle(desk.screen(sent := desk.deposit()).case_id, "ILLICIT")
    desk.make_ordinary()
    main = visit(f"/decisions/{desk.screen(sent).id}")
    expect(main.locator(".sentence")).to_contain_text("flagged because an earlier verdict holds it")
    expect(main.locator(".stats")).to_contain_text("OutcomeHold")


def test_stolen_tokens_show_on_the_page_the_report_and_the_export(desk, visit, page):
    rule = '[[rule]]\nname = "huge"\nroute = "REVIEW"\nwhen = { value_usd = { above = 1e9 } }'
    changes.apply_policy(desk.database, rule, [], Author("admin"))
    name = desk.deny_the_thief()
    desk.launder()
    desk.screen(usdt(desk.sender, desk.us, 500, subject_id=desk.customer))
    main = visit(f"/subject?id={desk.sender}")
    for _ in ("page", "report"):
        expect(main.get_by_label("Exposure by asset")).to_contain_text(
            "USDT100.0% denied: 100.0% stolen"
        )
        expect(main.get_by_label("Exposure path")).to_contain_text("Heist wallet: a bridge hack")
        expect(main.locator(".flow").first).to_contain_text("stolen, by way of others $900.00")
        expect(main.get_by_label("Totals")).to_contain_text("$500.00")
        if page.get_by_label("Narrative").count():
            exported = json.loads(download(page, "Download evidence").read_bytes())
            page.get_by_label("Narrative").fill("Funds <b>from</b> the hack.")
            click(page, "Make the report")
    assert exported["addresses"][0]["exposure"]["share"] == 1
    for text in (
        "Funds <b>from</b> the hack.",
        "Deposit of 500 USDT ($500.00): flag, with the outcome pending",
        f"Its source {desk.thief} deny list {name}",
        "The rows that were given",
        'name = "huge"',
    ):
        expect(main).to_contain_text(text)
    expect(visit(f"/subject?id={desk.thief}").locator(".address p").first).to_contain_text(
        "deny list"
    )


def test_a_later_listings_reason_leads_everywhere(desk, visit, server):
    made, _ = desk.opened_late()
    case_id = eventually(lambda: desk.stored(made).case_id)
    expect(visit(f"/?transaction={made.transaction_id}").locator("td.why")).to_have_text("exposed")
    main, why = visit(f"/cases/{case_id}"), desk.case(case_id).lead.why
    expect(main.locator(".sentence")).to_have_text(why)
    expect(main.get_by_label("Exposure path").first).to_contain_text(desk.thief)
    assert server.client.get_case(case_id).why == why
    assert json.loads(server.client.export_case(case_id))["why"] == why
    shown = riskline("review", "show", case_id, "--server", server.address).stdout
    assert shown.startswith(why)
    assert "2 hops from a denied address" in shown
    expect(visit(f"/cases/{case_id}").locator(".history").last).to_contain_text("Evidence exported")


def test_a_flag_by_a_list_says_who_is_listed(desk, visit):
    name = desk.list("DENY", desk.sender, name="Mixer Ltd", reason="order 12")
    expect(visit(f"/cases/{desk.screen(desk.deposit()).case_id}").locator(".hits")).to_have_text(
        f"Its sender {desk.sender} deny list {name} Mixer Ltd: order 12"
    )


def test_old_verdicts_and_cases_stay_and_anothers_are_named(desk, visit):
    judged, still_open = (desk.screen(desk.deposit(day=day)) for day in (1, 2))
    desk.settle(judged.case_id, "ILLICIT", "an old finding")
    desk.settle(desk.screen(desk.deposit(day=3, subject_id="another")).case_id, "LICIT")
    desk.screen_many(201)
    main = visit(f"/subject?id={desk.customer}")
    expect(main.locator(f'[name="case:{still_open.case_id}"]')).to_be_enabled()
    for _ in ("subject", "case"):
        others, own = (main.locator("[aria-label$='erdicts'] li").nth(n) for n in (0, 1))
        expect(others).to_contain_text("Of another, through the address")
        expect(own).to_contain_text("an old finding")
        expect(own).not_to_contain_text("through")
        visit(f"/cases/{still_open.case_id}")


def test_an_audited_flag_that_is_confirmed_is_no_error(desk, visit, server):
    auditing = Desk(desk.database, audit_share=1)
    auditing.make_ordinary()
    auditing.record(message(auditing.thief, auditing.sender, 900, -1))
    auditing.deny_the_thief()
    case_id = auditing.screen(auditing.deposit()).case_id
    visit(f"/cases/{case_id}")
    auditing.settle(case_id, "ILLICIT")
    for agreement, rows in ("agrees", 1), ("disagrees", 0):
        listed = visit(f"/?state=resolved&audit=yes&agreement={agreement}")
        expect(listed.locator("[data-row]")).to_have_count(rows)


def test_a_service_is_denied_only_on_confirming_and_the_denial_can_be_undone(desk, visit, page):
    desk.list("SERVICE", desk.sender, name="Venue")
    case_id = desk.settle(desk.screen(desk.deposit()).case_id, "ILLICIT").id
    main = visit(f"/cases/{case_id}")
    click(page, "Deny")
    expect(page.get_by_role("alert")).to_contain_text("flags every transfer from or to it")
    assert not desk.case(case_id).lead.address.is_denied
    click(page, "Deny it for every customer")
    # A recheck of the denial that came after the release would rightly reopen the case.
    desk.wait_for_the_servers_rechecks()
    desk.reverse(case_id, "LICIT")
    expect(visit(f"/subject/report?id={desk.sender}")).not_to_contain_text("found illicit")
    expect(visit(f"/cases/{case_id}").get_by_label("Denial")).to_contain_text("no longer stands")
    click(page, "Remove the denial")
    expect(main.locator(".history b")).to_contain_text(["Denial removed", "Address denied"])
    assert not desk.case(case_id).lead.address.is_denied


def test_all_are_ticked_at_once_and_a_refusal_keeps_the_unchanged_ticks(desk, visit, page):
    changed, *others = (desk.screen(desk.deposit(day=day)).case_id for day in (1, 2, 3))
    visit(f"/subject?id={desk.customer}")
    page.get_by_label("All of them").check()
    desk.desk.apply(rules.escalate, Command(changed, "lead"))
    click(page, "Illicit")
    expect(page.get_by_role("alert")).to_contain_text("has changed")
    ticked = [box.get_attribute("name") for box in page.locator('[name^="case:"]:checked').all()]
    assert sorted(ticked) == [f"case:{key}" for key in others]


def test_freeing_is_of_the_lease_that_was_seen_and_keeps_its_reason(desk, visit, page):
    case_id = desk.screen(desk.deposit()).case_id
    desk.desk.apply(rules.claim, Command(case_id, "first"))
    visit(f"/cases/{case_id}")
    desk.desk.apply(rules.release, Command(case_id, "first"))
    desk.desk.apply(rules.claim, Command(case_id, "second"))
    page.get_by_label("Note").fill("off sick")
    click(page, "Free the case")
    expect(page.get_by_role("alert")).to_contain_text('claimed again, by "second"')
    click(page, "Free the case")
    assert (desk.history(case_id)[-1].note, desk.desk.case(case_id).lease) == ("off sick", None)


def test_settling_together_and_denying_are_rpcs_and_the_client_sends_its_revision(desk, server):
    client, sent = server.client, [desk.deposit(day=day) for day in (1, 2)]
    stale = [client.get_case(desk.screen(own).case_id).case for own in sent]
    desk.screen(sent[0])
    with pytest.raises(ConflictError, match="has changed since you saw it"):
        client.resolve_case(stale[0], Verdict.VERDICT_LICIT)
    with pytest.raises(ConflictError, match="has changed since you saw it"):
        client.resolve_cases(stale, Verdict.VERDICT_ILLICIT)
    fresh = [client.get_case(case.id).case for case in stale]
    settled = client.resolve_cases(fresh, Verdict.VERDICT_ILLICIT)
    assert [case.verdict for case in settled] == [Verdict.VERDICT_ILLICIT] * 2
    client.deny_address(settled[0])
    assert [own.list for own in client.get_address(desk.sender).listings] == ["verdicts"]
