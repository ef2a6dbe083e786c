"""Ranked reports, withdrawn blocks, chains and values, through a running service."""

from datetime import date
from decimal import Decimal

import pytest

from riskline.client import (
    Asset,
    Cause,
    InvalidInputError,
    ListKind,
    Outcome,
    Route,
    Source,
    Verdict,
)
from riskline.domain import addresses
from tests.support.accounts import fresh_id
from tests.support.stored import assert_verifies
from tests.support.transfers import fresh_address, message, ordinary_history

DENY = ListKind.LIST_KIND_DENY


def changed(sent, **fields):
    copy = type(sent)()
    copy.CopyFrom(sent)
    for name, value in fields.items():
        setattr(copy, name, value)
    return copy


def token(sender, asset, amount, **fields):
    return changed(
        message(sender, fresh_address(), **fields), asset=asset, amount=str(amount), kind=0
    )


@pytest.mark.parametrize("step", [1, -1])
def test_a_transfer_that_failed_and_then_succeeded_in_a_later_block_counts(client, step):
    thief, mule = fresh_address(), fresh_address()
    client.import_list(fresh_id(), DENY, [thief])
    failed = message(thief, mule, 400, block=100, failed=True)
    for report in [failed, changed(failed, block=101, failed=False)][::step]:
        client.record_transfers([report])
    assert client.get_address(mule).exposure.share == 1


def test_a_better_source_replaces_a_worse_one_whole(client):
    payee = fresh_address()
    table = message(fresh_address(), payee, 9, block=200)
    node = changed(table, amount=str(10**18), block=100, source=Source.SOURCE_NODE)
    explorer = changed(table, amount="5", block=150, source=Source.SOURCE_EXPLORER)
    assert [client.record_transfers([report]) for report in (table, node, explorer)] == [1, 0, 0]
    assert client.get_address(payee).totals["total_ether_received"] == 1


def test_whole_tokens_of_unknown_decimals_leave_an_exact_amount_alone(client):
    exact = token(fresh_address(), fresh_address(), 100 * 10**6, decimals=6)
    whole = changed(exact, amount=str(100 * 10**18), decimals_assumed=True, block=1)
    whole.source = Source.SOURCE_EXPLORER
    whole.ClearField("decimals")
    client.record_transfers([exact, whole])
    assert client.get_address(exact.recipient).totals["erc20_total_ether_received"] == 1e-10


def test_a_withdrawn_block_stops_counting_and_its_decision_says_so(client, server):
    holder = fresh_address()
    client.record_transfers(ordinary_history(holder))
    deposit = message(holder, fresh_address(), 2, block=7_001, block_hash="0xaa")
    other = message(holder, fresh_address(), 2, block=7_001, block_hash="0xbb")
    cleared, _ = client.score_transfers([deposit, other])

    def standing():
        found = client.get_decision(cleared.id)
        return found.withdrawn, found.outcome, client.get_address(holder).history_length

    assert standing() == (False, Outcome.OUTCOME_RELEASE, 216)
    assert client.withdraw_block(7_001, block_hash="0xAA") == 1
    assert standing() == (True, Outcome.OUTCOME_HOLD, 215)
    assert "left the chain" in server.get(f"/decisions/{cleared.id}")[1]
    [again] = client.score_transfers([deposit])
    assert (again.route, again.causes) == (Route.ROUTE_REVIEW, [Cause.CAUSE_WITHDRAWN])
    assert client.replay_decision(again.id).matches

    assert client.withdraw_block(7_001, block_hash="0xaa", restore=True) == 1
    # Screening it meanwhile opened a case.
    assert standing() == (False, Outcome.OUTCOME_PENDING, 216)
    client.resolve_case(again.case_id, Verdict.VERDICT_LICIT)
    assert standing() == (False, Outcome.OUTCOME_RELEASE, 216)
    assert client.withdraw_block(7_001) == 2
    client.record_transfers([changed(deposit, block=7_002, block_hash="0xcc")])
    assert standing() == (False, Outcome.OUTCOME_RELEASE, 215)
    assert_verifies(server.database)


def test_a_report_with_no_block_hash_counts_again_when_it_is_sent_again(client):
    sent = message(fresh_address(), fresh_address(), block=7_101)
    client.record_transfers([sent])
    client.withdraw_block(7_101)
    assert client.get_address(sent.sender).history_length == 0
    client.record_transfers([sent])
    assert client.get_address(sent.sender).history_length == 1


def test_a_listing_and_a_search_hold_for_a_key_in_every_spelling(client):
    key = fresh_address()
    on_tron = addresses.parse(key).on("tron")
    client.import_list(name := fresh_id(), DENY, [on_tron])
    sent = [changed(token(own, "USDT", 5), chain="") for own in (key, on_tron, f"41{key[2:]}")]
    made = client.score_transfers([*sent, message(key, fresh_address(), chain="8453")])
    assert [(d.screening.chain, d.screening.address, d.routing.list) for d in made] == [
        ("ethereum", key, name),
        ("tron", on_tron, name),
        ("tron", on_tron, name),
        ("base", key, name),
    ]
    assert list(client.list_decisions(subject_id=f"41{key[2:]}")) == made[::-1]
    assert [entry.address for entry in client.list_entries(name)] == [on_tron]
    assert client.change_list(name, remove=[key]).removed == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ab" * 20, "put 0x before it"),
        ("0x" + "aB" * 20, "fail the checksum"),
        ("TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6u", "fails its checksum"),
        ("tr7nhqjekqxgtci8q8zy4pl8otszgjlj6t", "letter case"),
        ("bc1q" + "q" * 38, "fails its checksum"),
        ("https://explorer.example/address/0x" + "ab" * 20, "whole, and alone"),
        ("ethereum:0x" + "ab" * 20, "whole, and alone"),
    ],
)
def test_a_damaged_address_is_refused_on_every_way_in(client, text, cause):
    for way_in in (
        lambda: client.change_list(fresh_id(), add=[text], kind=DENY),
        lambda: client.import_list(fresh_id(), DENY, [text]),
        lambda: client.record_transfers([message(text, "us")]),
        lambda: client.score_transfers(addresses=[text]),
        lambda: client.get_address(text),
        lambda: client.test_policy(f'[[rule]]\nname = "r"\nroute = "FLAG"\nwhen.sender = "{text}"'),
    ):
        with pytest.raises(InvalidInputError, match=cause):
            way_in()


def values(client, *sent):
    found = (decision.screening.value for decision in client.score_transfers(sent))
    return [(own.symbol, own.units, own.usd, own.price_date) for own in found]


def test_a_value_is_the_callers_then_the_peg_then_the_latest_price(client):
    sender = fresh_address()
    client.import_prices(
        "bnb", {date(2020, 9, 10): Decimal(20), date(2020, 9, 14): Decimal("30.5")}
    )
    coins = [changed(message(sender, "us", 2, day, chain="bsc"), asset="") for day in (-9, 0, 5)]
    assert values(client, *coins, changed(coins[1], value_usd="7.25")) == [
        ("BNB", "2", "", ""),
        ("BNB", "2", "40", "2020-09-10"),
        ("BNB", "2", "61", "2020-09-14"),
        ("BNB", "2", "7.25", ""),
    ]
    impostor = token(sender, fresh_address(), 50_000 * 10**6, token_name="USDT")
    assert values(client, token(sender, "USDT", 50_000 * 10**6), impostor) == [
        ("USDT", "50000", "50000", ""),
        ("", "", "", ""),
    ]
    with pytest.raises(InvalidInputError, match="USDT on ethereum has 6"):
        client.record_transfers([token(sender, "USDT", 1, decimals=18)])


def test_an_operator_adds_an_asset_but_replaces_no_shipped_one(client):
    contract = fresh_address()
    client.add_asset(Asset(contract=contract, symbol="iusd", decimals=2, peg_usd="0.5"))
    whole = token("a", contract, 3 * 10**18, decimals_assumed=True)
    assert values(client, token("a", contract, 300), whole) == [("IUSD", "3", "1.5", "")] * 2
    assert contract in [asset.contract for asset in client.list_assets()]
    for symbol, cause in ("USDT", "is shipped"), ("IUSD", "already"):
        with pytest.raises(InvalidInputError, match=cause):
            client.add_asset(Asset(contract=fresh_address(), symbol=symbol, decimals=6))
    with pytest.raises(InvalidInputError, match="no asset takes the prices"):
        client.import_prices("ETHH", {date(2020, 1, 1): Decimal(1)})


def test_a_first_deposit_from_a_long_history_is_decided_on_all_of_it(client):
    hub = fresh_address()
    client.record_transfers(message(fresh_address(), hub, day=-n / 10) for n in range(1, 1_500))
    early, late = client.score_transfers([message(hub, "us", day=day) for day in (-140.05, 0)])
    assert [d.screening.history_length for d in (early, late)] == [100, 1_501]
    assert client.get_decision(late.id).transaction.features["senders"] == 1_499
    assert client.get_address(hub).totals["unique_received_from_addresses"] == 1_499
