from contextlib import closing

import pytest

from riskline.client import Cause, ConflictError, InvalidInputError, ListKind, Route, Verdict
from riskline.domain.cases import CaseFilter, Command, ReviewSettings
from riskline.domain.cases import Verdict as Finding
from riskline.review import rechecks, rules
from riskline.review.desk import ReviewDesk
from riskline.store.backends.database import Database
from riskline.store.ledger import rechecks as recheck_terms
from riskline.store.log import events
from riskline.telemetry.metrics import Metrics
from tests.support.accounts import CLEAR, FLAG, fresh_id, transaction
from tests.support.server import eventually
from tests.support.stored import assert_verifies, store_call, verify
from tests.support.transfers import fresh_address, ledger_of, message, ordinary_history, set_list

DENY, ALLOW = ListKind.LIST_KIND_DENY, ListKind.LIST_KIND_ALLOW
LARGE = '[[rule]]\nname = "large"\nroute = "REVIEW"\nwhen.attributes.usd.at_least = 10_000\n'


def test_lists_match_either_id_of_a_score_and_replay_as_they_were(client, server):
    denied, allowed, names = fresh_address(), fresh_address(), (fresh_id(), fresh_id())
    client.import_list(names[0], DENY, [denied.upper()])
    assert client.import_list(names[1], ALLOW, [allowed, denied]).conflicts == [denied]
    sent = [transaction(CLEAR, subject_id=denied), transaction(FLAG, id=allowed.upper())]
    made = client.score(sent)
    assert [(d.route, d.causes, d.routing.list) for d in made] == [
        (Route.ROUTE_FLAG, [Cause.CAUSE_DENIED], names[0]),
        (Route.ROUTE_CLEAR, [], names[1]),
    ]
    assert server.metric("riskline_routed_total", by="list") == 2
    assert server.metric("riskline_list_addresses", list=names[1], kind="allow") == 2

    client.change_list(names[0], remove=[denied])
    client.change_list(names[1], remove=[allowed])
    assert [d.route for d in client.score(sent)] == [Route.ROUTE_CLEAR, Route.ROUTE_FLAG]
    assert all(client.replay_decision(d.id).replayed.routing == d.routing for d in made)
    assert all(client.replay_decision(d.id).matches for d in made)


def test_allowing_the_exchanges_wallet_does_not_clear_what_is_paid_to_it(client):
    wallet = fresh_address()
    client.import_list(fresh_id(), ALLOW, [wallet])
    to_it, from_it = client.score_transfers([message("stranger", wallet), message(wallet, "x")])
    assert (to_it.route, from_it.route) == (Route.ROUTE_REVIEW, Route.ROUTE_CLEAR)


def test_an_import_replaces_its_list_and_a_bad_one_leaves_it(client, server):
    name, (a, b, c) = fresh_id(), sorted(fresh_address() for _ in range(3))
    first = client.import_list(name, DENY, [a, b])
    second = client.import_list(name, DENY, {b: "sanctioned", c: ""})
    assert (second.added, second.removed, second.list.size) == (1, 1, 2)
    assert (
        client.import_list(name, DENY, {b: "sanctioned", c: ""}).list.version
        == second.list.version
        > first.list.version
    )

    with pytest.raises(InvalidInputError, match=r"entries\[1\].*40 hex digits"):
        client.import_list(name, DENY, [a, a[:-1]])
    with pytest.raises(InvalidInputError, match="would empty"):
        client.import_list(name, DENY, [])
    with pytest.raises(ConflictError, match="of kind deny"):
        client.import_list(name, ALLOW, [a])
    assert [(e.address, e.reason) for e in client.list_entries(name)] == [
        (b, "sanctioned"),
        (c, ""),
    ]
    assert client.import_list(name, DENY, [], allow_empty=True).removed == 2
    with closing(Database(server.database)) as database:
        notes = [event.note for event in events.after(database, 0, 1000) if name in event.note]
    assert (len(notes), f"1 added ({c}); 1 removed ({a})" in notes[1]) == (3, True)


def test_a_policy_is_tried_then_applied_and_a_bad_one_leaves_it(client):
    sent = [transaction(attributes={"usd": usd}) for usd in ("10", "25000")]
    client.score(sent)
    trial = client.test_policy(LARGE, decisions=2)
    assert (trial.before.clear, trial.after.clear, trial.after.review) == (2, 1, 1)
    assert [(rule.name, rule.routed, rule.changed) for rule in trial.rules] == [("large", 1, 1)]

    version = client.apply_policy(LARGE).version
    with pytest.raises(InvalidInputError, match="unknown field"):
        client.apply_policy("rules = 1")
    small, large = client.score(sent)
    assert (small.route, small.routing.policy_version) == (Route.ROUTE_CLEAR, version)
    assert (large.route, large.routing.rule, bool(large.reasons)) == (
        Route.ROUTE_REVIEW,
        "large",
        True,
    )
    client.apply_policy("")
    assert client.replay_decision(large.id).replayed.routing.rule == "large"


def test_a_caller_can_ask_for_a_review(client):
    cleared, flagged = client.score([transaction(f, request_review=True) for f in (CLEAR, FLAG)])
    assert (cleared.route, cleared.causes) == (Route.ROUTE_REVIEW, [Cause.CAUSE_REQUESTED])
    assert (flagged.route, bool(flagged.case_id)) == (Route.ROUTE_FLAG, True)


def test_listing_an_address_reopens_what_its_money_reached_once(client, server):
    thief, mule, holder, name = fresh_address(), fresh_address(), fresh_address(), fresh_id()
    hops = [message(thief, mule, 3, -3), message(mule, holder, 3, -2)]
    client.record_transfers([*ordinary_history(holder), *hops])
    client.apply_policy("[exposure]\nreview = 0.01")
    before, after = client.score_transfers([message(holder, "us", 2, day) for day in (-4, 0)])
    assert {before.route, after.route} == {Route.ROUTE_CLEAR}

    def deny_and_settle():
        client.change_list(name, add=[thief], kind=DENY)
        eventually(lambda: not client.get_policy().pending_addresses)
        return [client.get_decision(d.id).decision.case_id for d in (before, after)]

    untouched, case_id = deny_and_settle()
    assert not untouched
    assert "would now be REVIEW: its exposure is 17.9%" in client.get_case(case_id).history[0].note
    client.resolve_case(case_id, Verdict.VERDICT_LICIT)
    client.change_list(name, remove=[thief])
    assert deny_and_settle() == ["", case_id]
    assert len(client.get_case(case_id).history) == 2

    [new] = client.score_transfers([message(holder, "us", 2, 1)])
    assert Cause.CAUSE_EXPOSURE in new.causes
    assert [hop.hash for hop in new.screening.exposure.path] == [hop.hash for hop in hops]
    assert client.get_address(holder).exposure.path == new.screening.exposure.path
    client.apply_policy("")
    assert_verifies(server.database)


def test_reopened_decisions_wait_while_the_limit_of_them_is_open(database, monkeypatch):
    monkeypatch.setattr(rechecks, "MOST_OPEN_CASES", 3)
    store_call(database, *["CLEAR"] * 5, subject="thief")
    set_list(database, "DENY", ["thief"], "deny")
    desk, opened = ReviewDesk(database, ReviewSettings()), []
    for _ in range(3):
        # A new one each time, as after a restart.
        while rechecks.Rechecks(ledger_of(database), ReviewSettings(), Metrics()).step():
            pass
        opened.append(len(cases := desk.queue(CaseFilter(), None, 10)))
        for case in cases:
            desk.apply(rules.resolve, Command(case.id, "a", verdict=Finding.LICIT))
    assert opened == [3, 2, 0]


def list_the_thief(desk, name):
    """And rechecks twice, since the second must find nothing new."""
    set_list(desk.database, "DENY", ["thief"], name)
    for _ in range(2):
        while rechecks.Rechecks(ledger_of(desk.database), desk.settings, Metrics()).step():
            pass
        desk.database.write(lambda connection: recheck_terms.add(connection, ["thief"]))


def test_a_case_that_was_opened_late_is_escalated_once_its_route_is_worse_than_was_told(database):
    desk = ReviewDesk(database, ReviewSettings())
    by_hand, unseen = store_call(database, "CLEAR", "CLEAR", subject="thief")
    seen = desk.open(by_hand, "a", "a hunch")
    list_the_thief(desk, "first")
    now = {c.decision.id: (c.priority.name, c.revision) for c in desk.queue(CaseFilter(), None, 9)}
    assert now == {by_hand: ("ESCALATED", 2), unseen: ("NORMAL", 1)}
    with pytest.raises(ConflictError, match="case escalated"):
        desk.apply(rules.resolve, Command(seen.id, "a", verdict=Finding.LICIT, revision=1))
    verify(database)


def test_a_listing_escalates_a_waiting_case_once_and_withdraws_its_proposed_verdict(database):
    desk = ReviewDesk(database, ReviewSettings(four_eyes=True))
    store_call(database, "REVIEW", subject="thief")
    [case] = desk.queue(CaseFilter(), None, 1)
    seen = desk.apply(rules.resolve, Command(case.id, "a", verdict=Finding.LICIT))
    list_the_thief(desk, "first")
    now = desk.case(case.id)
    assert (now.state, now.priority.name, now.revision) == ("OPEN", "ESCALATED", seen.revision + 2)
    with pytest.raises(ConflictError):
        desk.apply(rules.approve, Command(case.id, "b", revision=seen.revision))
    assert (
        "would now be FLAG: a party is on the list first" in events.after(database, 0, 99)[-1].note
    )
    list_the_thief(desk, "second")
    assert desk.case(case.id).revision == now.revision + 1
    verify(database)
