"""Nobody settles what they did not see, or loses what they typed. In real Chromium."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from riskline.client import CaseState, Order, Outcome, Verdict
from riskline.store import keys as stored_keys
from riskline.store.backends.database import Database
from riskline.store.tables import sessions
from tests.support.accounts import FLAG, transaction
from tests.support.browsing import click, press, sign_in
from tests.support.casework import history, make_keys, open_case
from tests.support.server import Server, eventually
from tests.support.stored import run_sql

LICIT = Verdict.VERDICT_LICIT


@pytest.fixture(scope="module")
def keyless(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('store')}/riskline.db") as running:
        yield running


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """Under four-eyes, with each person's key."""
    url = f"sqlite:///{tmp_path_factory.mktemp('store')}/riskline.db"
    keys = make_keys(url, first="admin", second="reviewer", mover="reviewer", brief="reviewer")
    with Server(url, "--four-eyes") as running:
        running.keys, running.client = keys, running.connect(api_key=keys["first"])
        yield running


def visit(server, page, case, person=None):
    page.goto(f"{server.http}/cases/{case.id}")
    if person:
        sign_in(page, server.keys[person])
    return page


def state(server, case):
    return CaseState.Name(server.client.get_case(case.id).case.state).removeprefix("CASE_STATE_")


def test_every_decision_is_shown_and_the_worst_ranks_the_case(keyless, page):
    client = keyless.client
    _, case = open_case(client), open_case(client, subject_id="small", attributes={"eth": "0.1"})
    visit(keyless, page, case)
    large = transaction(FLAG, id=case.transaction_id, subject_id="large", attributes={"eth": "900"})
    [flagged] = client.score([large])
    assert next(client.list_cases(order=Order.ORDER_PROBABILITY)).worst_decision == flagged

    press(page, "l", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("since you saw it: decision attached")
    expect(page.get_by_label("Decisions").locator(".free")).to_have_text(["eth: 0.1", "eth: 900"])
    expect(page.locator(".stats")).to_contain_text("Flag")
    press(page, "i", "Enter")
    assert client.get_case(case.id).history[-1].covered_decision_ids == [
        case.decision.id,
        flagged.id,
    ]
    [label] = [one for one in client.list_labels("ethereum") if one.case.id == case.id]
    assert label.transaction.subject_id == "large"


def test_a_decision_that_joins_before_approval_opens_the_case_again(guarded, page):
    case = guarded.client.resolve_case(open_case(guarded.client), LICIT)
    visit(guarded, page, case, "second")
    guarded.client.score([transaction(FLAG, id=case.transaction_id)])
    press(page, "a", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("decision attached, then case reopened")
    assert state(guarded, case) == "OPEN"


@pytest.mark.parametrize("gap", [80, 300])
def test_a_double_click_gives_one_verdict(keyless, page, gap):
    def resolved():
        return len(list(keyless.client.list_cases(state=CaseState.CASE_STATE_RESOLVED)))

    before, _ = resolved(), [open_case(keyless.client) for _ in range(2)]
    page.goto(keyless.http)
    press(page, "n")
    # From the second case on, each page has the same notice, and so its buttons in one place.
    press(page, "u", "Enter")
    open_case(keyless.client)
    button = page.get_by_role("button", name="Illicit")
    # While the button ignores the pointer, a hover would scroll the page to try again.
    page.evaluate("Promise.all(document.getAnimations().map((own) => own.finished)).then(() => {})")
    button.hover()
    assert page.evaluate("scrollY") == 0
    for _ in range(2):
        page.mouse.down()
        page.mouse.up()
        page.wait_for_timeout(gap)
    expect(page.get_by_role("status")).to_contain_text("resolved as illicit")
    click(page, "Release")
    assert resolved() == before + 2


@pytest.mark.parametrize("button", ["Approve", "Reopen"])
def test_a_stale_page_neither_approves_nor_reopens(guarded, page, button):
    client = guarded.client
    case = client.resolve_case(open_case(client), LICIT)
    visit(guarded, page, case, "second")
    client.resolve_case(client.reopen_case(case), LICIT, note="another reason")
    click(page, button)
    expect(page.get_by_role("alert")).to_contain_text('case reopened by "first", then verdict')
    assert state(guarded, case) == "AWAITING_APPROVAL"


def test_a_case_that_was_escalated_meanwhile_is_not_cleared(keyless, page):
    visit(keyless, page, case := open_case(keyless.client))
    keyless.connect(reviewer="lead").escalate_case(case)
    press(page, "l", "Enter")
    expect(page.get_by_role("alert")).to_contain_text('case escalated by "lead"')
    assert state(keyless, case) == "OPEN"
    press(page, "l", "Enter")
    assert state(keyless, case) == "RESOLVED"


@pytest.mark.parametrize("words", ["check this", "ok I", "likely", "ill", "EU", "I use"])
def test_words_typed_outside_the_note_go_into_it(keyless, page, words):
    visit(keyless, page, case := open_case(keyless.client))
    page.keyboard.type(f"{words}\n")
    expect(page.get_by_label("Note")).to_have_value(f"{words}\n")
    assert history(keyless.client, case) == [("CASE_OPENED", "")]


def test_a_second_verdict_letter_changes_the_choice(keyless, page):
    visit(keyless, page, case := open_case(keyless.client))
    press(page, "l", "i", "Enter")
    settled = keyless.client.get_case(case.id).case
    assert (settled.verdict, settled.note) == (Verdict.VERDICT_ILLICIT, "")


def test_reopening_an_approved_verdict_takes_a_note_and_a_second_person(guarded, new_page):
    client, second = guarded.client, new_page()
    case = client.resolve_case(open_case(client), LICIT)
    press(visit(guarded, second, case, "second"), "a", "Enter")
    first = visit(guarded, new_page(), case, "first")
    click(first, "Reopen")
    expect(first.get_by_role("alert")).to_contain_text("Note is empty")
    first.get_by_label("Note").fill("a chargeback")
    click(first, "Reopen")
    expect(first.get_by_role("button", name="Reopen")).to_have_count(0)
    stands = client.get_decision(case.decision.id)
    assert (stands.outcome, stands.verdict) == (Outcome.OUTCOME_RELEASE, LICIT)

    click(visit(guarded, second, case), "Agree to reopen")
    assert client.get_decision(case.decision.id).outcome == Outcome.OUTCOME_PENDING


def test_the_approval_tab_leads_to_a_verdict_to_approve(guarded, page):
    unjudged, _ = (
        open_case(guarded.client),
        guarded.client.resolve_case(open_case(guarded.client), LICIT),
    )
    page.goto(f"{guarded.http}/?state=awaiting_approval")
    sign_in(page, guarded.keys["second"])
    press(page, "n")
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    assert len(history(guarded.client, unjudged)) == 1


def test_each_browser_has_its_own_name_and_leases_without_keys(keyless, new_page):
    held = []
    for page in (new_page(), new_page()):
        open_case(keyless.client)
        page.goto(keyless.http)
        press(page, "n")
        held.append(keyless.client.get_case(page.url.rpartition("/")[2]).case)
    assert held[0].id != held[1].id
    assert held[0].lease.holder != held[1].lease.holder


def test_a_note_outlasts_a_new_sign_in_an_expired_one_and_its_own_length(guarded, new_page):
    case, key = open_case(guarded.client), guarded.keys["second"]
    page = visit(guarded, new_page(), case, "second")
    note, tab, old = page.get_by_label("Note"), new_page(page), new_page(page)
    for other in (tab, old):
        other.goto(guarded.http)
    note.fill("an hour of work")
    run_sql(guarded.database, f"DELETE FROM {sessions.name}")
    tab.reload()
    sign_in(tab, key)
    click(page, "Comment")
    page.get_by_role("link", name="Go back").click()
    expect(note).to_have_value("an hour of work")

    run_sql(guarded.database, f"UPDATE {sessions.name} SET expire_time = 1")
    click(page, "Comment")
    page.get_by_role("link", name="Sign in and go back").click()
    sign_in(page, key)
    expect(note).to_have_value("an hour of work")

    note.fill("x" * 70_000)
    click(page, "Comment")
    expect(page.get_by_role("alert")).to_contain_text("the limit is 4,096")
    expect(note).to_have_value("x" * 70_000)
    note.fill("short")
    click(page, "Comment")
    expect(note).to_have_value("")

    click(old, "Sign out")
    page.reload()
    expect(page.locator("h1")).to_have_text("Sign in")


def test_a_note_outlasts_the_service_being_unreachable(keyless, page):
    visit(keyless, page, case := open_case(keyless.client))
    page.get_by_label("Note").fill("an hour of work")
    page.route("**/cases/*", lambda route: route.abort("connectionrefused"), times=1)
    with page.expect_event("framenavigated"):
        page.get_by_role("button", name="Comment").click()
    assert page.url.startswith("chrome-error:")
    expect(visit(keyless, page, case).get_by_label("Note")).to_have_value("an hour of work")


def test_signing_out_deletes_only_ones_own_notes(guarded, new_page):
    case = open_case(guarded.client)
    old = visit(guarded, new_page(), case, "first")
    old.get_by_label("Note").fill("the first's")
    old.context.clear_cookies()
    page = visit(guarded, new_page(old), case, "second")
    page.get_by_label("Note").fill("the second's")
    # This tab still shows the first person, but it is the second whom it signs out.
    click(old, "Sign out")
    expect(visit(guarded, page, case, "second").get_by_label("Note")).to_have_value("")
    click(page, "Sign out")
    expect(visit(guarded, page, case, "first").get_by_label("Note")).to_have_value("the first's")


def test_a_guests_note_outlasts_the_browser(keyless, browser, page):
    visit(keyless, page, case := open_case(keyless.client))
    page.get_by_label("Note").fill("an hour of work")
    kept = page.context.storage_state()
    # Quitting drops the cookies that have no expiry.
    kept["cookies"] = [cookie for cookie in kept["cookies"] if cookie["expires"] > 0]
    with browser.new_context(storage_state=kept) as restarted:
        note = visit(keyless, restarted.new_page(), case).get_by_label("Note")
        expect(note).to_have_value("an hour of work")


@pytest.mark.parametrize("other_opens_first", [True, False])
def test_a_note_outlasts_another_tabs_comment(keyless, new_page, other_opens_first):
    page = visit(keyless, new_page(), case := open_case(keyless.client))
    other = visit(keyless, new_page(page), case)
    page.get_by_label("Note").fill("an hour of work")
    if not other_opens_first:
        expect(visit(keyless, other, case).get_by_label("Note")).to_have_value("an hour of work")
    other.get_by_label("Note").fill("a remark")
    click(other, "Comment")
    expect(visit(keyless, page, case).get_by_label("Note")).to_have_value("an hour of work")

    page.get_by_label("Note").fill("two hours of work")
    click(page, "Comment")
    expect(page.get_by_label("Note")).to_have_value("")


def test_someone_moved_to_auditor_loses_their_case(guarded, page):
    press(visit(guarded, page, case := open_case(guarded.client), "mover"), "c", "Enter")
    [rotated] = make_keys(guarded.database, mover="reviewer").values()
    [auditor] = make_keys(guarded.database, mover="auditor").values()
    with closing(Database(guarded.database)) as database:
        for key, holder in ((guarded.keys["mover"], "mover"), (rotated, "")):
            stored_keys.revoke(database, key.split("_")[1], "test")
            assert guarded.client.get_case(case.id).case.lease.holder == holder
    eventually(lambda: "/sign-in" in page.reload().url)
    sign_in(page, auditor)
    expect(page.locator("main")).to_contain_text("Nobody holds this case")


def test_an_expired_key_ends_its_sign_in_and_says_so(guarded, page):
    visit(guarded, page, open_case(guarded.client), "brief")
    run_sql(guarded.database, "UPDATE api_keys SET expire_time = 1 WHERE name = 'brief'")
    eventually(lambda: "/sign-in" in page.reload().url)
    expect(page.get_by_role("alert")).to_contain_text("key expired at 1970-01-01")
    page.context.clear_cookies()
    page.reload()
    sign_in(page, guarded.keys["brief"])
    expect(page.get_by_role("alert")).to_contain_text("key expired at 1970-01-01")


def test_a_download_after_an_expired_sign_in_arrives_and_leads_back(guarded, page):
    visit(guarded, page, case := open_case(guarded.client), "second")
    run_sql(guarded.database, f"UPDATE {sessions.name} SET expire_time = 1")
    page.locator('[href$="evidence.json"]').first.click()
    with page.expect_download() as started:
        sign_in(page, guarded.keys["second"])
    assert case.id in started.value.path().read_text()
    page.get_by_role("link", name="Go back").click()
    expect(page).to_have_url(f"{guarded.http}/cases/{case.id}")
