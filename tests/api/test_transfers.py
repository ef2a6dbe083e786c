from contextlib import closing
from copy import deepcopy
from types import SimpleNamespace

import pytest

from riskline.api import transfer_requests
from riskline.client import Cause, Direction, InvalidInputError, RequestReusedError, Route, Transfer
from riskline.domain import totals
from riskline.domain.features import FeatureSet
from riskline.ledger.valuing import Valuer
from riskline.scoring import deposits
from riskline.store.backends.database import Database
from riskline.v1.ledger_pb2 import ScoreTransfersRequest
from tests.support.accounts import BUNDLE, fresh_id
from tests.support.transfers import fresh_address, ledger_of, message, ordinary_history


@pytest.fixture
def holder(client):
    address = fresh_address()
    assert client.record_transfers(ordinary_history(address)) == 214
    return address


def test_a_deposit_is_decided_on_its_senders_history_up_to_itself(client, holder):
    deposit = message(holder, fresh_address(), 2, subject_id="customer-7", attributes={"a": "b"})
    client.record_transfers([message(holder, fresh_address(), 500, day=1)])
    [decision] = client.score_transfers([deposit], model="ethereum")

    assert (decision.route, decision.subject_id) == (Route.ROUTE_CLEAR, "customer-7")
    assert (decision.screening.address, decision.screening.history_length) == (holder, 215)
    stored = client.get_decision(decision.id)
    assert stored.decision == decision
    assert stored.transaction.features["total_ether_sent"] == 140
    assert stored.transaction.attributes == {"a": "b"}
    assert client.get_address(holder.upper()).totals["total_ether_sent"] == 640
    assert client.replay_decision(decision.id).matches
    for wanted in {"transaction_id": deposit.hash}, {"subject_id": holder.upper()}:
        assert list(client.list_decisions(**wanted)) == [decision]


def test_a_withdrawal_scores_its_recipient(client, holder):
    withdrawal = message(fresh_address(), holder, direction=Direction.DIRECTION_WITHDRAWAL)
    [decision] = client.score_transfers([withdrawal])
    assert (decision.subject_id, decision.screening.history_length) == (holder, 215)


def test_a_model_of_totals_reviews_a_history_until_it_is_long_enough(client):
    sender, shortest = fresh_address(), BUNDLE.manifest.shortest_history
    made = client.score_transfers(
        [message(sender, fresh_address(), day=n) for n in range(shortest)], model="ethereum"
    )
    thin = [Cause.CAUSE_THIN_HISTORY in decision.causes for decision in made]
    assert thin == [True] * (shortest - 1) + [False]
    assert all(d.route == Route.ROUTE_REVIEW and d.case_id and d.reasons for d in made[:-1])
    assert all(client.replay_decision(decision.id).matches for decision in made)


def test_a_retry_returns_the_first_answer_whatever_has_arrived_since(client):
    sender, request_id = fresh_address(), fresh_id()
    sent = [message(sender, fresh_address())]
    first = client.score_transfers(sent, addresses=[sender], request_id=request_id)
    client.record_transfers(ordinary_history(sender))
    assert client.score_transfers(sent, addresses=[sender], request_id=request_id) == first

    other = message(sender, fresh_address())
    with pytest.raises(RequestReusedError):
        client.score_transfers([other], request_id=request_id)
    assert client.record_transfers([*sent, other]) == 1


def test_an_unknown_address_has_totals_of_zero(client):
    assert client.get_address(fresh_address()).totals == dict.fromkeys(totals.NAMES, 0)


def test_a_spam_token_past_float32_is_out_of_range_and_keeps_its_exact_amount(client, holder):
    spam = message(holder, fresh_address(), asset=fresh_address())
    spam.amount, spam.kind = str(2**256 - 1), 0
    [decision] = client.score_transfers([spam], model="ethereum")
    assert Cause.CAUSE_OUT_OF_RANGE in decision.causes
    assert client.get_decision(decision.id).decision.screening.transfer.amount == spam.amount


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"amount": "1.5"}, "whole number"),
        ({"amount": "-1"}, "whole number"),
        ({"amount": "9" * 78}, "256 bits"),
        ({"sender": " "}, "sender is empty"),
        ({"sender": "ab" * 20}, "0x must lead 40"),
        ({"sender": "0x" + "a" * 39}, "0x must lead 40"),
        ({"recipient": "0x" + "0" * 24 + "ab" * 20}, "0x must lead 40"),
        ({"sender": "0x" + "ab" * 20 + "\u200b"}, "whole, and alone"),
        ({"time": None}, "time is unset"),
        ({"time": {"seconds": -1}}, "1970 to 9999"),
        ({"kind": "TRANSFER_KIND_TOKEN"}, "names no token"),
        ({"recipient": "", "direction": "DIRECTION_WITHDRAWAL"}, "a withdrawal needs one"),
    ],
)
def test_one_bad_transfer_is_named_and_nothing_of_its_call_is_stored(client, fields, cause):
    good = message(fresh_address(), fresh_address())
    usual = {"hash": "h", "time": {"seconds": 1}, "sender": "a", "recipient": "b", "amount": "1"}
    with pytest.raises(InvalidInputError, match=rf"transfers\[1\] .*{cause}"):
        client.score_transfers([good, Transfer(**usual | fields)])
    assert client.get_address(good.sender).history_length == 0


@pytest.mark.parametrize("names", [totals.NAMES[::-1][:5], ("sent_tnx", "other")])
def test_any_model_of_the_totals_gets_its_own_columns_and_no_other_is_taken(sqlite_url, names):
    model = SimpleNamespace(
        name="m", is_graph=False, schema=SimpleNamespace(names=names), bundle=BUNDLE
    )
    model.feature_set = FeatureSet.holding(names)
    request = ScoreTransfersRequest(transfers=[message("a", "b", 3, asset="token")])
    request.transfers[0].kind = 0
    if "other" in names:
        with pytest.raises(InvalidInputError, match='takes "other"'):
            transfer_requests.read_transfers_call(request, model)
        return
    call = transfer_requests.read_transfers_call(request, model)
    with closing(Database(sqlite_url)) as database:
        ledger = ledger_of(database)
        viewpoints = ledger.record_and_place(call.questions, Valuer())
        with database.read() as connection:
            known = ledger.answer(connection, call.questions, viewpoints, [model.feature_set])
    gathered, _ = deposits.batch_of_ready(model, [call], known, [])
    assert gathered.rows.features.tolist() == [[0, 1, 3, 3, 3]]


def test_two_amounts_for_one_identity_are_refused_until_they_are_told_apart(client):
    sent = [message("payer", fresh_address(), 1)]
    sent.append(deepcopy(sent[0]))
    sent[1].amount = "5"
    with pytest.raises(InvalidInputError, match="another occurrence"):
        client.record_transfers(sent)
    sent[1].occurrence = 1
    assert client.record_transfers(sent * 2) == 2
