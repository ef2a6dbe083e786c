"""Habits, on generated histories."""

import random

import pytest

from riskline.domain import assets, totals
from riskline.domain.habits import NAMES
from riskline.domain.transfers import Kind, Transfer
from riskline.ledger.habits import Habits

HOUR = 3600 * 10**6
ETHER = 10**18
USDT = {"kind": Kind.TOKEN, "asset": assets.with_symbol("ethereum", "USDT").id}
WORTHLESS = ({"amount": 0}, {"failed": True}, {"kind": Kind.TOKEN, "asset": "0x" + "9" * 40})


def receipt(hour, sender, amount, **more):
    return Transfer("0x1", hour * HOUR, sender, "me", amount, **more)


def payment(hour, recipient, amount, **more):
    return Transfer("0x1", hour * HOUR, "me", recipient, amount, **more)


def generated(draw, length=60):
    return [
        draw.choice([receipt, payment])(
            hour, draw.choice("abcdefgh"), draw.randint(1, ETHER), **draw.choice([{}, {}, USDT])
        )
        for hour in sorted(draw.sample(range(5000), length))
    ]


def after(history):
    habits = Habits("me")
    for transfer in history:
        habits.add(transfer)
    return habits


def named(habits, transfer):
    return dict(zip(NAMES, habits.values(transfer), strict=True))


def test_a_worked_example():
    habits = after(
        [
            receipt(0, "a", ETHER),
            payment(2, "x", ETHER),
            receipt(30, "b", 10 * ETHER),
            receipt(31, "a", 100 * ETHER),
        ]
    )
    expected = {
        "receipts": 3,
        "payments": 2,
        "senders": 2,
        "recipients": 2,
        "receiving_days": 2,
        "paying_days": 2,
        "age_hours": 35,
        "hours_since_receipt": 4,
        "hours_since_payment": 33,
        "mean_holding_hours": 3,
        "share_of_balance": 0.5,
        "share_spent": 0.5,
        "emptying_share": 0.5,
        "largest_receipt_share": 100 / 111,
        "new_sender_share": 11 / 111,
        "receipt_spread": (2 / 3) ** 0.5,
        "receipts_since_payment": 2,
        "senders_since_payment": 1,
        "round_payment": 1,
        "recipient_paid_before": 0,
        "recipient_has_paid": 1,
        "two_way_share": 0.5,
    }
    found = named(habits, payment(35, "b", 55 * ETHER))
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(20))
def test_worthless_transfers_change_no_value(seed):
    draw = random.Random(seed)
    clean, spammed = Habits("me"), Habits("me")
    for transfer in generated(draw):
        for spam in generated(draw, draw.randrange(4)):
            spam = spam._replace(time=transfer.time, **draw.choice(WORTHLESS))
            assert spammed.values(spam) == clean.values(None)
            assert spammed.add(spam) == []
        assert spammed.values(transfer) == clean.values(transfer)
        assert spammed.add(transfer) == clean.add(transfer)
    assert spammed.saved() == clean.saved()


@pytest.mark.parametrize("seed", range(5))
def test_no_value_tells_the_date_or_the_size_of_amounts(seed):
    plain, moved = Habits("me"), Habits("me")
    for transfer in generated(random.Random(seed)):
        other = transfer._replace(time=transfer.time + 12_345 * HOUR, amount=transfer.amount * 1000)
        assert moved.values(other) == pytest.approx(plain.values(transfer), abs=1e-6)
        plain.add(transfer)
        moved.add(other)


@pytest.mark.parametrize("seed", range(5))
def test_a_summary_and_the_transfers_own_marks_are_enough_to_go_on(seed):
    whole = Habits("me")
    for transfer in generated(random.Random(seed)):
        saved, resumed = whole.saved(), whole.copy_for(transfer)
        assert resumed.values(transfer) == whole.values(transfer)
        assert whole.saved() == saved
        assert resumed.add(transfer) == whole.add(transfer)
        assert resumed.saved() == whole.saved()


def test_a_summary_does_not_grow_with_the_history():
    assert len(after(receipt(n, f"sender-{n}", ETHER) for n in range(5000)).saved()) < 400


@pytest.mark.parametrize("dust", [{"amount": 10**9}, USDT | {"amount": 10**4}])
def test_dust_does_not_change_a_payments_habits(dust):
    history, deposit = [receipt(0, "a", ETHER)], payment(9, "x", ETHER)
    dusted = after([*history, receipt(5, "stranger", 0)._replace(**dust)])
    assert dusted.values(deposit) == after(history).values(deposit)


@pytest.mark.parametrize("asset", assets.SHIPPED)
def test_no_value_tells_the_asset(asset):
    def values(asset):
        own, habits = {"chain": asset.chain, "asset": asset.id}, Habits("me", asset.chain)
        habits.add(receipt(0, "a", 4 * 10**asset.decimals, **own))
        return habits.values(payment(9, "x", 10**asset.decimals, **own))

    assert values(asset) == values(assets.coin("ethereum"))


def test_assets_add_up_at_fixed_rates():
    habits = after([receipt(0, "a", ETHER), receipt(1, "b", 3000 * 10**6, **USDT)])
    found = named(habits, payment(2, "x", 1000 * 10**6, **USDT))
    assert (found["receipts"], found["share_of_balance"]) == (2, 0.25)


def test_a_payee_is_judged_by_the_payment_that_it_would_make_next():
    habits = after([receipt(0, "a", ETHER), payment(2, "x", ETHER), receipt(9, "b", ETHER)])
    assert habits.values(receipt(20, "c", ETHER)) == habits.values(payment(11, "y", ETHER))


def test_no_habit_is_named_like_a_total():
    assert not set(NAMES) & set(totals.NAMES)
