"""An analyst's day, in real Chromium."""

import csv
import json
from datetime import timedelta

from playwright.sync_api import expect

from riskline.bundle import folder
from riskline.client import CaseState, Order, Priority, Transaction, Verdict, pack
from riskline.domain.features import label
from tests.graphs.support import graph_bundle, sample_graph
from tests.support.accounts import SCHEMA_ID, packed, varied_rows
from tests.support.browsing import download, press, sign_in
from tests.support.casework import history, make_keys, open_case
from tests.support.server import Server, riskline

HOSTILE = '"><script>alert(1)</script><img src=x onerror=alert(1)>{{7*7}}</textarea>'


def test_the_queue_is_worked_by_keyboard_alone(database_url, page):
    with Server(database_url) as server:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(server.http)
        expect(page.get_by_text("The queue is empty")).to_be_visible()
        server.client.score(packed(varied_rows(900)), schema_id=SCHEMA_ID)
        queue = list(server.client.list_cases(order=Order.ORDER_PROBABILITY))

        page.goto(f"{server.http}/?order=probability")
        rows, ends = page.locator("[data-row]"), [case.transaction_id[-12:] for case in queue]
        expect(rows).to_contain_text(ends[:50])
        expect(page.locator(".matches")).to_have_text(str(len(queue)))
        page.get_by_role("link", name="Next page").click()
        expect(rows.first).to_contain_text(ends[50])
        press(page, "j", "j", "j", "k", "Enter")
        expect(page.locator("h1")).to_have_text(queue[51].transaction_id)
        page.get_by_role("link", name="Back to the queue").click()
        expect(rows.first).to_contain_text(ends[50])

        page.goto(f"{server.http}/?order=probability")
        press(page, "n")
        expect(page.locator(".sweep circle")).to_have_count(len(queue[0].decision.sweep))
        expect(page.locator(".reasons .name")).to_have_text(
            [label(reason.feature) for reason in queue[0].decision.reasons]
        )
        page.keyboard.press("m")
        page.keyboard.type("illicit letters\nare only text here")
        press(page, "Escape", "i", "Enter")
        expect(page.get_by_role("status")).to_contain_text("is resolved as illicit")
        expect(page.locator("h1")).to_have_text(queue[1].transaction_id)
        press(page, "l", "Enter")
        press(page, "u", "Enter")
        press(page, "e", "Enter")
        press(page, "n")
        expect(page.locator("h1")).to_have_text(queue[4].transaction_id)

        worked = [server.client.get_case(case.id).case for case in queue[:4]]
        assert [Verdict.Name(case.verdict)[8:] for case in worked] == [
            *("ILLICIT", "LICIT", "INCONCLUSIVE", "UNSPECIFIED")
        ]
        assert worked[0].note == "illicit letters\nare only text here"
        assert worked[3].priority == Priority.PRIORITY_ESCALATED
        press(page, "o", "Enter")
        ethereum = page.locator(".stats").last
        expect(ethereum.locator("dd").first).to_have_text(str(len(queue) - 3))
        expect(page.locator(".large").first).to_contain_text("1 of 2")
        expect(page.locator(".chart text").filter(has_text=str(len(queue))).first).to_be_visible()
        assert all(url.startswith(server.http) for url in asked)


def test_a_refused_verdict_gives_the_reason_and_keeps_the_note(server, page):
    case, other = open_case(server.client), server.connect(reviewer="other")
    page.goto(f"{server.http}/cases/{case.id}")
    page.get_by_label("Note").fill("\nan hour of work")
    page.get_by_role("button", name="Claim").click()
    expect(page.get_by_text("Yours for")).to_be_visible()
    holder = server.client.get_case(case.id).case.lease.holder
    server.connect(reviewer=holder).renew_lease(case.id, lease=timedelta(microseconds=1))
    other.claim_case(case.id)

    page.get_by_role("button", name="Illicit").click()
    expect(page.get_by_role("alert")).to_contain_text("Your lease is lost")
    expect(page.get_by_role("alert")).to_contain_text('held by "other"')
    expect(page.get_by_label("Note")).to_have_value("\nan hour of work")
    assert server.client.get_case(case.id).case.state == CaseState.CASE_STATE_OPEN


def test_users_text_stays_text_in_pages_and_downloads(server, page):
    case = open_case(server.client, id=HOSTILE, subject_id="=1+1", attributes={HOSTILE: HOSTILE})
    server.connect(reviewer=HOSTILE).comment_on_case(case, HOSTILE)
    page.goto(server.http)
    with download(page, "Download CSV").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["transaction"], row["subject"]) == (HOSTILE, "'=1+1")

    assert (row["route"], row["audit"], row["resolved"]) == ("review", "no", "")

    page.get_by_label("Search").fill(HOSTILE)
    press(page, "Enter")
    page.get_by_role("link", name="Unresolved case").click()
    expect(page.get_by_text(HOSTILE, exact=True)).to_have_count(5)
    assert page.locator("main script, main img").count() == 0
    evidence = json.loads(download(page, "Download evidence").read_bytes())
    assert evidence["case"]["transaction_id"] == HOSTILE
    for link in ("=1+1", "Printable report"):
        page.get_by_role("link", name=link).click()
        expect(page.locator("h1")).to_contain_text("=1+1")
        assert page.locator("main script, main img").count() == 0


def test_two_people_sign_in_to_give_and_approve_a_verdict(database_url, new_page):
    keys = make_keys(database_url, first="reviewer", second="admin")
    with Server(database_url, "--four-eyes") as server:
        client = server.connect(api_key=keys["second"])
        case, first, second = open_case(client), new_page(), new_page()
        for page, key in zip((first, second), keys.values(), strict=True):
            page.goto(f"{server.http}/cases/{case.id}")
            sign_in(page, key)
            expect(page.locator("h1")).to_have_text(case.transaction_id)

        press(first, "i", "Enter")
        expect(first.get_by_text("Another person must approve")).to_be_visible()
        expect(first.get_by_role("button", name="Approve")).to_have_count(0)
        second.reload()
        press(second, "a", "Enter")
        assert history(client, case)[1:] == [
            ("VERDICT_PROPOSED", "first"),
            ("CASE_RESOLVED", "second"),
        ]
        first.get_by_role("button", name="Sign out").click()
        first.goto(server.http)
        expect(first.locator("h1")).to_have_text("Sign in")


def test_a_graph_case_shows_its_neighbourhood(database_url, tmp_path, page):
    bundle = graph_bundle()
    folder.save(bundle, tmp_path / "graph")
    edges = [("grand", "parent"), ("parent", "own"), ("100%", "own"), ("own", "child")]
    edges += [("child", "far"), ("own", "own")]
    names = ["grand", "parent", "100%", "own", "child", "far"]
    options = {"schema_id": bundle.manifest.inputs.id}

    def node(name, **fields):
        row = sample_graph().features[names.index(name)]
        return Transaction(id=name, packed_features=pack(row), **fields)

    with Server(database_url, "--model", tmp_path / "graph", "--audit-share", 1) as server:
        client = server.client

        def shown(decision):
            page.goto(f"{server.http}/cases/{decision.case_id}")
            assert page.locator(".graph path").count() == 4
            return sorted(page.locator(".graph .id").all_text_contents())

        whole = client.score_graph(map(node, names), edges, **options)
        assert shown(whole[3]) == sorted(names[:5])
        client.resolve_case(whole[3].case_id, Verdict.VERDICT_LICIT)

        [online] = client.score([node("own", parent_ids=["parent", "100%", "unseen"])], **options)
        client.score([node("child", parent_ids=["own"])], **options)
        assert shown(online) == sorted(names[:5])
        expect(page.get_by_text("never been scored: unseen")).to_be_visible()
        assert "20 invented" in riskline("demo", "--count", 20, "--server", server.address).stdout
