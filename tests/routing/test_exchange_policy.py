"""Windows, alerts and withdrawal checks, under the example policy."""

import csv
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pyarrow.compute as pc
import pytest
from pyarrow.parquet import read_table

from riskline.client import (
    Cause,
    Direction,
    InvalidInputError,
    ListKind,
    Outcome,
    Priority,
    Route,
    Source,
    Transfer,
    Verdict,
)
from riskline.routing.look_alikes import resembled
from tests.conftest import ROOT
from tests.support.accounts import fresh_id
from tests.support.stored import assert_verifies
from tests.support.transfers import fresh_address, message, ordinary_history

POLICY = (ROOT / "examples/policy.toml").read_text()
DENY = ListKind.LIST_KIND_DENY


@pytest.fixture
def holder(client):
    client.apply_policy(POLICY)
    client.record_transfers(ordinary_history(address := fresh_address()))
    return address


def deposit(sender, usd, hour=0, **fields):
    return message(sender, "us", 1, hour / 24, value_usd=str(usd), **fields)


def rules(made):
    return [decision.routing.rule for decision in made]


def test_the_fifth_deposit_just_under_the_limit_in_a_day_is_reviewed(client, holder):
    who = {"subject_id": fresh_id()}
    early = [deposit(holder, 950, hour, **who) for hour in (-30, 1, 2, 3)]
    others = [deposit(holder, 1000, 4, **who), deposit(holder, 950, 4, subject_id=fresh_id())]
    others.append(deposit(holder, 950, 4, failed=True, **who))
    assert rules(client.score_transfers(early + others)) == [""] * 7
    assert rules(client.score_transfers(early)) == [""] * 4
    fourth, fifth = client.score_transfers([deposit(holder, 999, hour, **who) for hour in (5, 6)])
    assert (fourth.route, fifth.routing.rule) == (Route.ROUTE_CLEAR, "structuring")
    assert client.replay_decision(fifth.id).replayed.routing.rule == "structuring"

    trial = client.test_policy(POLICY.replace("at_least = 5 }", "at_least = 4 }"), decisions=13)
    assert {rule.name: rule.routed for rule in trial.rules}["structuring"] == 2
    assert 'rule "gambling" matched none of the 13 decisions' in trial.warnings
    assert any('category "mixer"' in warning for warning in trial.warnings)


@pytest.mark.parametrize("hours", [(6, 5, 4, 3, 2, 1), (1, 20, 26, 2, 3, 19)])
def test_deposits_that_arrive_out_of_order_count_in_the_windows_after_them(client, holder, hours):
    sent = [deposit(holder, 950, hour, subject_id=holder[:9]) for hour in (*hours, -21)]
    found = [rules(client.score_transfers([one]))[0] for one in sent]
    fifth = "structuring" if hours[0] == 6 else ""
    assert found == ["", "", "", "", fifth, "structuring", ""]


def test_a_deposit_that_is_sent_as_a_withdrawal_is_not_cleared(client, server, holder):
    hot, cold = fresh_address(), fresh_address()
    client.import_list(fresh_id(), ListKind.LIST_KIND_OWN, [hot, cold])
    outward = {"direction": Direction.DIRECTION_WITHDRAWAL, "value_usd": "5"}
    paid, swept = client.score_transfers([message(by, cold, 1, **outward) for by in (holder, hot)])
    assert (paid.route, swept.route) == (Route.ROUTE_REVIEW, Route.ROUTE_CLEAR)
    assert client.replay_decision(paid.id).replayed.routing.rule == "paid-in"
    assert "should be screened as a deposit" in server.get(f"/cases/{paid.case_id}")[1]


def test_rules_go_by_the_amount_that_a_better_source_gives(client, holder):
    client.apply_policy('[[rule]]\nname = "large"\nroute = "FLAG"\nwhen.amount.above = 100')
    client.record_transfers([sent := message(holder, "us", 500, source=Source.SOURCE_NODE)])
    sent.amount, sent.value_usd, sent.source = "1", "1", Source.SOURCE_UNSPECIFIED
    [decision] = client.score_transfers([sent])
    assert decision.routing.rule == "large"
    assert decision.screening.transfer.amount == str(500 * 10**18)


def test_a_licit_verdict_in_one_models_case_does_not_overrule_anothers(client, holder):
    sent = [deposit(holder, 5, request_review=True)]
    made = [client.score_transfers(sent, model=name)[0] for name in ("ethereum", "deposits")]
    for one, verdict in zip(made, (Verdict.VERDICT_ILLICIT, Verdict.VERDICT_LICIT), strict=True):
        client.resolve_case(client.get_case(one.case_id).case, verdict)
    assert {client.get_decision(one.id).outcome for one in made} == {Outcome.OUTCOME_HOLD}
    assert rules(client.score_transfers(sent)) == ["earlier-verdict"]


@pytest.mark.parametrize("spelling", ["native", "0x" + "e" * 40])
def test_a_rule_may_name_the_coin_as_a_transfer_may(client, holder, spelling):
    client.apply_policy(f'[[rule]]\nname = "coin"\nroute = "FLAG"\nwhen.asset = "{spelling}"')
    sent = [deposit(holder, 5, asset=asset) for asset in (spelling, "USDT")]
    sent[1].ClearField("kind")
    assert rules(client.score_transfers(sent)) == ["coin", ""]


def test_deposits_that_race_are_all_counted(client, holder):
    sent = [[deposit(holder, 950, subject_id=holder[:9])] for _ in range(5)]
    with ThreadPoolExecutor(5) as pool:
        assert ["structuring"] in list(map(rules, pool.map(client.score_transfers, sent)))


def test_a_new_window_counts_what_was_decided_before_it(client, holder):
    client.apply_policy("")
    client.score_transfers([deposit(holder, 400, hour) for hour in range(2)])
    window = 'window = { hours = 3, by = "address", sum_usd.above = 1000 }'
    client.apply_policy(f'[[rule]]\nname = "sum"\nroute = "FLAG"\n{window}')
    assert rules(client.score_transfers([deposit(holder, 400, n) for n in (2, 9)])) == ["sum", ""]


def test_an_alert_adds_a_low_priority_case_and_holds_nothing(client, server, holder):
    casino = fresh_address()
    client.import_list("gambling", ListKind.LIST_KIND_WATCH, [casino])
    client.record_transfers([message(casino, holder, 9, -1)])
    [decision] = client.score_transfers([deposit(holder, 10)])
    assert (decision.route, decision.routing.alerts) == (Route.ROUTE_CLEAR, ["gambling"])
    case = client.get_case(decision.case_id).case
    assert (case.priority, case.audit) == (Priority.PRIORITY_LOW, False)
    assert client.get_decision(decision.id).outcome == Outcome.OUTCOME_RELEASE
    page = server.get(f"/cases/{case.id}")[1]
    assert "raised the alert gambling" in page
    assert "From gambling:" in page


def test_no_try_at_a_withdrawal_counts_as_clean_money(client, server, holder):
    thief, mule = fresh_address(), fresh_address()
    client.import_list(fresh_id(), DENY, [thief])
    client.record_transfers([message(thief, mule, 1, -1)])
    planned = Transfer(recipient=mule, amount=str(50 * 10**18), subject_id="c", value_usd="5")
    checks = [client.check_withdrawal(planned) for _ in range(3)]
    way = {"direction": Direction.DIRECTION_WITHDRAWAL, "value_usd": "5"}
    sent = [message("us", mule, 50, day, **way) for day in range(3)]
    scored = [client.score_transfers([one])[0] for one in sent]
    assert {(d.route, d.screening.exposure.share) for d in checks + scored} == {
        (Route.ROUTE_FLAG, 1)
    }
    assert len({decision.case_id for decision in checks}) == 1
    assert client.replay_decision(checks[0].id).matches
    assert server.get(f"/cases/{checks[0].case_id}")[0] == 200
    assert client.get_address(mule).history_length == 1
    client.record_transfers(sent[:1])
    assert client.get_address(mule).history_length == 2

    [cleared] = client.score_transfers([message("us", holder, **way)])
    assert (cleared.route, client.get_address(holder).history_length) == (Route.ROUTE_CLEAR, 215)
    assert_verifies(server.database)


@pytest.mark.parametrize("named", [True, False])
def test_a_withdrawal_that_was_ruled_illicit_is_not_cleared_on_another_try(client, holder, named):
    customer = fresh_id() * named

    def check(amount, who=customer, **fields):
        planned = Transfer(recipient=holder, amount=amount, subject_id=who, value_usd="5", **fields)
        return client.check_withdrawal(planned)

    client.resolve_case(check("1", request_review=True).case_id, Verdict.VERDICT_ILLICIT)
    for again in check("1"), check("2"):
        assert (again.route, again.routing.rule) == (Route.ROUTE_FLAG, "earlier-verdict")
        assert client.replay_decision(again.id).matches
    assert check("1", fresh_id()).route == Route.ROUTE_CLEAR


def test_a_check_is_safe_to_retry_and_refuses_what_was_sent(client, holder):
    planned, request_id = Transfer(recipient=holder, amount="5", asset="USDT"), fresh_id()
    first, again = (client.check_withdrawal(planned, request_id=request_id) for _ in range(2))
    assert (first, first.screening.value.usd) == (again, "0.000005")
    with pytest.raises(InvalidInputError, match="give it to ScoreTransfers"):
        client.check_withdrawal(message("us", holder))


def test_a_recipient_that_only_looks_like_a_paid_one_is_reviewed(client, holder):
    customer, twin = fresh_id(), holder[:5] + fresh_address()[5:-4] + holder[-4:]
    client.record_transfers(ordinary_history(twin))

    def check(recipient, who=customer):
        planned = Transfer(recipient=recipient, amount="1", subject_id=who, value_usd="5")
        return client.check_withdrawal(planned)

    assert check(holder).route == check(twin, fresh_id()).route == Route.ROUTE_CLEAR
    for held in check(twin), check(twin):
        assert (held.causes, held.screening.looks_like) == ([Cause.CAUSE_LOOK_ALIKE], holder)
    assert check(holder).route == Route.ROUTE_CLEAR
    client.resolve_case(client.get_case(held.case_id).case, Verdict.VERDICT_LICIT)
    assert check(twin).route == Route.ROUTE_CLEAR


def test_real_look_alikes_are_caught_and_real_payees_seldom_are(real_data):
    with (real_data / "poisoning/pairs.csv").open() as file:
        pairs = list(csv.DictReader(file))
    caught = sum(bool(resembled(row["look_alike"], [row["intended"]])) for row in pairs)
    paid = defaultdict(dict)
    moved = ~pc.field("failed") & (pc.field("amount") != "0")
    moved &= (pc.field("recipient") != "") & (pc.field("recipient") != pc.field("sender"))
    columns = ["sender", "recipient", "timestamp"]
    sent = read_table(real_data / "histories/transfers.parquet", columns=columns, filters=moved)
    for sender, recipient, time in zip(*sent.to_pydict().values(), strict=True):
        paid[sender].setdefault(recipient, time)
    with (real_data / "histories/addresses.csv").open() as file:
        own = [paid[row["address"]] for row in csv.DictReader(file)]
    in_order = [sorted(payees, key=payees.get) for payees in own]
    alarms = [bool(resembled(one, order[:n])) for order in in_order for n, one in enumerate(order)]
    print(f"{caught} of {len(pairs)} caught; {sum(alarms)} alarms among {len(alarms)} payees")
    assert caught >= 0.99 * len(pairs)
    assert sum(alarms) <= 0.001 * len(alarms)
