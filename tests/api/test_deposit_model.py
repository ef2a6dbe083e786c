"""Which model judges transfers, where its word counts, and what cannot move it."""

import random

import pytest

from riskline.bundle import folder, shipped
from riskline.bundle.manifest import Calibration
from riskline.client import Cause, InvalidInputError, Route
from riskline.domain import habits
from riskline.domain.decisions import Thresholds
from tests.support.accounts import BUNDLE
from tests.support.server import Server
from tests.support.transfers import DEPOSITS, fresh_address, message, ordinary_history


def collected(client, **fields):
    """A phisher's deposit, after an hour of receipts from strangers."""
    address = fresh_address()
    client.record_transfers(
        message(fresh_address(), address, 0.5 * (1 + n % 7), n / 500, **fields) for n in range(28)
    )
    return message(address, fresh_address(), 56, day=0.1, **fields)


def resealed(bundle, **changes):
    parts = {name: content for name, content in bundle.files.items() if name != folder.MANIFEST}
    return folder.seal(bundle.manifest.model_copy(update=changes), parts)


def promote(client, bundle, tmp_path):
    folder.save(bundle, tmp_path / "bundle")
    client.promote_model(client.register_model(tmp_path / "bundle"))


def model_for_transfers(client):
    [decision] = client.score_transfers([message(fresh_address(), fresh_address())])
    assert client.get_model(for_transfers=True).name == decision.model
    return decision.model


def test_transfers_go_to_deposits_and_rows_to_ethereum(client):
    assert (model_for_transfers(client), client.get_model().name) == ("deposits", "ethereum")


def test_a_model_of_totals_that_was_given_or_promoted_keeps_the_transfers(sqlite_url, tmp_path):
    with Server(sqlite_url, "--model", shipped.BUNDLE) as server:
        assert model_for_transfers(server.client) == "ethereum"
    with Server(sqlite_url) as server:
        assert model_for_transfers(server.client) == "deposits"
        promote(server.client, resealed(BUNDLE, shortest_history=9), tmp_path)
        assert model_for_transfers(server.client) == "ethereum"
        server.client.roll_back_model()
        assert model_for_transfers(server.client) == "deposits"


def test_of_two_models_of_totals_the_call_must_name_one(sqlite_url, tmp_path):
    folder.save(resealed(BUNDLE, name="own"), tmp_path / "own")
    with (
        Server(sqlite_url, "--model", shipped.BUNDLE, "--model", tmp_path / "own") as server,
        pytest.raises(InvalidInputError, match="name one of ethereum, own"),
    ):
        model_for_transfers(server.client)


def test_habits_are_those_before_the_payment_however_often_it_is_scored(client):
    deposit = collected(client)
    first, again = (client.score_transfers([deposit])[0] for _ in range(2))
    features = client.get_decision(first.id).transaction.features
    assert (features["receipts"], features["recipient_paid_before"]) == (28, 0)
    assert client.get_decision(again.id).transaction.features == features
    assert first.route != Route.ROUTE_CLEAR
    assert client.replay_decision(first.id).matches
    assert client.get_address(deposit.sender).habits.keys() == set(habits.NAMES)


@pytest.mark.parametrize(
    ("receipt", "paid_in", "thin"),
    [
        ({}, "", False),
        ({"asset": "USDT"}, "", False),
        ({"asset": "spam"}, "spam", False),
        ({"asset": "spam"}, "", True),
        ({"asset": "spam"}, "other", True),
        ({"ether": 0}, "", True),
        ({"ether": 0.0009}, "", True),
        ({"ether": 0.001}, "", False),
        ({"failed": True}, "", True),
        ({"day": 5}, "", True),
    ],
)
def test_only_a_sender_with_no_known_receipt_of_value_is_thin(client, receipt, paid_in, thin):
    def sent(*parties, **fields):
        made = message(*parties, **fields)
        made.asset, made.kind = fields.get("asset", ""), 0
        return made

    sender = fresh_address()
    client.record_transfers([sent(fresh_address(), sender, **receipt)])
    [decision] = client.score_transfers([sent(sender, fresh_address(), day=1, asset=paid_in)])
    assert (Cause.CAUSE_THIN_HISTORY in decision.causes) == thin
    assert client.replay_decision(decision.id).matches


@pytest.mark.parametrize("seed", range(3))
def test_worthless_transfers_sent_to_an_address_change_no_score(client, seed):
    chance, address = random.Random(seed), fresh_address()
    client.record_transfers(chance.sample(ordinary_history(address), 12))
    deposit = message(address, fresh_address(), 0.5)
    [before] = client.score_transfers([deposit])

    for _ in range(60):
        fields = chance.choice([{"ether": 0}, {"failed": True}, {"asset": fresh_address()}])
        spam = message(fresh_address(), address, day=-chance.uniform(0, 900), **fields)
        spam.kind = 0
        client.record_transfers([spam])
    [after] = client.score_transfers([deposit])

    assert after.screening.history_length == before.screening.history_length + 60
    assert after.illicit_probability == before.illicit_probability
    assert (after.mutual_information, after.route) == (before.mutual_information, before.route)


def test_elsewhere_the_score_holds_nothing_but_rules_and_lists_do(sqlite_url):
    with Server(sqlite_url) as server:
        client = server.client
        sent = [collected(client), collected(client, chain="base")]
        home, away = client.score_transfers(sent)
        assert away.illicit_probability == pytest.approx(home.illicit_probability)
        assert (home.screening.advisory, home.route == Route.ROUTE_CLEAR) == (False, False)
        assert (away.screening.advisory, away.route) == (True, Route.ROUTE_CLEAR)
        assert client.replay_decision(away.id).matches

        client.apply_policy(
            '[[rule]]\nname = "advice"\nroute = "REVIEW"\n'
            "when = { advisory = true, illicit_probability = { above = 0.5 } }"
        )
        home, away = client.score_transfers(sent)
        assert (home.routing.rule, away.routing.rule) == ("", "advice")


def test_an_unknown_token_is_advisory_at_home(client):
    deposit = collected(client)
    deposit.asset, deposit.kind = fresh_address(), 0
    [decision] = client.score_transfers([deposit])
    assert (decision.screening.advisory, decision.route) == (True, Route.ROUTE_CLEAR)


def test_a_calibrated_chain_has_its_own_thresholds_and_its_own_budget(sqlite_url, tmp_path):
    own = Calibration(thresholds=Thresholds(0.0, 1.0), hold_share=0.25)
    with Server(sqlite_url) as server:
        client, holder = server.client, fresh_address()
        promote(client, resealed(DEPOSITS, calibrations={"base": own}), tmp_path)
        history, sent = ordinary_history(holder), []
        for chain in "ethereum", "base":
            for one in history:
                one.chain = chain
            client.record_transfers(history)
            sent.append(message(holder, history[-1].recipient, 2, chain=chain))
        home, base = made = client.score_transfers(sent)

        assert (home.route, base.route) == (Route.ROUTE_CLEAR, Route.ROUTE_FLAG)
        assert home.thresholds.flag_probability == DEPOSITS.manifest.thresholds.flag_probability
        assert (base.thresholds.flag_probability, base.screening.advisory) == (0, False)
        for decision in made:
            assert client.get_decision(decision.id).decision == decision
            assert client.replay_decision(decision.id).matches
        assert server.metric("riskline_model_held_total", model="deposits", chain="base") == 1
        assert server.metric("riskline_model_judged_total", model="deposits") == 2


def test_a_rule_on_a_total_holds_under_a_model_of_habits(sqlite_url):
    with Server(sqlite_url) as server:
        client, holder = server.client, fresh_address()
        client.apply_policy(
            '[[rule]]\nname = "busy"\nroute = "FLAG"\n'
            "when = { features = { received_tnx = { above = 100 } } }"
        )
        client.record_transfers(ordinary_history(holder))
        busy, quiet = client.score_transfers([message(holder, "us"), collected(client)])
        assert (busy.model, busy.routing.rule, quiet.routing.rule) == ("deposits", "busy", "")
        assert client.replay_decision(busy.id).matches
