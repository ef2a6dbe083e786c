"""Exposure through swaps, turnover, chains and categories."""

from datetime import date
from decimal import Decimal

import pytest

from riskline.domain.addresses import NOBODY
from riskline.domain.roles import Author
from riskline.domain.transfers import Direction, Kind
from riskline.ledger import changes
from tests.ledger.reference import USDT, WETH
from tests.support.transfers import look_up, record, set_list, transfer


@pytest.fixture
def ledger(database):
    """The mule holds 100 stolen ether."""
    set_list(database, "DENY", ["thief"], "stolen")
    record(database, [transfer("thief", "mule", 100), transfer("lender", "pool", 50_000)])
    return database


def moved(sender, recipient, amount, asset="ETH", day=1, **fields):
    if asset == "ETH":
        return transfer(sender, recipient, amount, day, **fields)
    units = amount * 10**6 if asset == USDT else amount * 10**18
    return transfer(sender, recipient, 0, day, kind=Kind.TOKEN, asset=asset, **fields)._replace(
        amount=units
    )


def together(*moves):
    return [one._replace(hash=moves[0].hash) for one in moves]


def exposure(database, sender, asset="ETH", amount=1):
    [known] = look_up(database, (sender, moved(sender, "us", amount, asset, day=9)))
    return known.screening.exposure


def test_old_turnover_hides_nothing(ledger):
    record(ledger, [moved("a", "mule", 5000, day=-9), moved("mule", "b", 5000, day=-8)])
    assert exposure(ledger, "mule", amount=100).share == 1


@pytest.mark.parametrize("service", [False, True])
@pytest.mark.parametrize("paid_to", ["mule", "third"])
@pytest.mark.parametrize("way", [["pool"], ["router", "pool"], ["router", "pool", "router"]])
def test_a_swap_carries_the_share_of_what_was_given(ledger, way, paid_to, service):
    set_list(ledger, "SERVICE", way * service)
    there = [
        moved(a, b, 100) for a, b in zip(["mule", *way], way[: way.index("pool") + 1], strict=False)
    ]
    back = way[way.index("pool") :]
    there += [moved(a, b, 380_000, USDT) for a, b in zip(back, [*back[1:], paid_to], strict=True)]
    record(ledger, together(*there))
    found = exposure(ledger, paid_to, USDT)
    assert (found.share, found.path[0].sender, found.path[-1].payee) == (1, "thief", paid_to)


@pytest.mark.parametrize("service", [False, True])
@pytest.mark.parametrize(
    "cover",
    [
        [moved("third", "pool", 0.000001)],
        [moved("third", "anyone", 1, "junk")],
        [moved("third", "pool", 1, "junk")],
        [moved("third", "pool", 0.000001), moved("pool", "mule", 1, USDT)],
    ],
)
def test_giving_a_little_does_not_wash_another_s_swap(ledger, cover, service):
    set_list(ledger, "SERVICE", ["pool"] * service)
    swap = moved("mule", "pool", 100), moved("pool", "third", 380_000, USDT)
    record(ledger, together(*swap, *cover))
    found = exposure(ledger, "third", USDT)
    assert (found.share, found.path[0].sender) == (pytest.approx(1, abs=1e-4), "thief")


def test_nor_does_it_wash_forwarded_money(ledger):
    forwarded = moved("mule", "contract", 100), moved("contract", "third", 100)
    record(ledger, together(*forwarded, moved("third", "anyone", 1, "junk")))
    assert exposure(ledger, "third").share == 1


def test_emptying_a_wallet_in_the_block_of_a_theft_dilutes_nothing(ledger):
    record(ledger, [moved("a", "busy", 5000, day=-9)])
    record(ledger, [moved("busy", "b", 5000), moved("mule", "busy", 100)])
    assert exposure(ledger, "busy", amount=100).share == 1


@pytest.mark.parametrize("echo", [False, True])
def test_wrapping_and_unwrapping_are_swaps_that_taint_no_other_holder(ledger, echo):
    minted = [moved(NOBODY, "mule", 100, WETH)] * echo
    record(ledger, together(moved("mule", WETH, 100), *minted))
    record(ledger, [moved("mule", "next", 50, WETH, day=2)])
    record(ledger, [moved(WETH, who, 50, day=3, kind=Kind.INTERNAL) for who in ("next", "other")])
    found = [exposure(ledger, "mule", WETH), exposure(ledger, "next"), exposure(ledger, "other")]
    assert [own.share for own in found] == [1, 1, 0]


@pytest.mark.parametrize("through_a_pool", [False, True])
@pytest.mark.parametrize("clean", [9, 1])
def test_a_batch_with_one_tainted_trader_leaves_the_others_clean(ledger, through_a_pool, clean):
    traders = ["mule", *(f"trader{n}" for n in range(clean))]
    moves = [moved(trader, "settler", 100) for trader in traders]
    moves += [moved("settler", trader, 1000, USDT) for trader in traders]
    moves += [
        moved("settler", "pool", 100 * len(traders)),
        moved("pool", "settler", 1000 * len(traders), USDT),
    ] * through_a_pool
    record(ledger, together(*moves))
    assert [exposure(ledger, trader, USDT).share for trader in traders] == [1] + [0] * clean


@pytest.mark.parametrize("bought", [USDT, "token"])
def test_a_batch_in_several_assets_leaves_clean_traders_clean(ledger, bought):
    sold = moved("mule", "settler", 100), moved("trader", "settler", 5, "junk")
    paid = moved("settler", "mule", 1000, bought), moved("settler", "trader", 9000, USDT)
    record(ledger, together(*sold, *paid))
    assert exposure(ledger, "mule", bought).share == 1
    assert exposure(ledger, "trader", USDT).share == 0


def test_airdrops_zero_transfers_and_dust_taint_no_known_asset(ledger):
    past = [moved("employer", "holder", 500, USDT, day=-2), moved("holder", "shop", 500, USDT)]
    spam = [moved("thief", "holder", 10**9, "spam"), moved("thief", "holder", 0, USDT)]
    forged = [moved("holder", "thief", 0, USDT), moved("holder", "thief", 5, "spam", day=2)]
    record(
        ledger, [*past, *spam, *forged, moved("thief", "holder", 1, USDT, day=3)._replace(amount=1)]
    )
    found = exposure(ledger, "holder", USDT, 200)
    assert (found.share < 1e-6, found.address_share < 1e-6, found.paid) == (True, True, ())


def test_a_sanctioned_source_does_not_hide_behind_a_larger_mixer(ledger):
    set_list(ledger, "DENY", ["regime"], "sanctions")
    set_list(ledger, "WATCH", ["tumbler"], "mixer")
    record(ledger, [moved("regime", "user", 5), moved("tumbler", "user", 95)])
    found = exposure(ledger, "user")
    assert found.share == 0.05
    assert [(own.category, own.share, own.path[0].sender) for own in found.categories] == [
        ("mixer", 0.95, "tumbler"),
        ("sanctions", 0.05, "regime"),
    ]


def test_an_allowed_address_passes_exposure_on_and_an_own_wallet_does_not(ledger):
    set_list(ledger, "ALLOW", ["mule"])
    assert exposure(ledger, "mule").share == 1
    set_list(ledger, "OWN", ["mule"])
    assert exposure(ledger, "mule").share == 0


def test_an_address_is_judged_by_value_over_its_assets_and_chains(ledger):
    record(
        ledger, [moved("bridge", "mule", 100_000, USDT), moved("bridge", "mule", 100, chain="base")]
    )
    withdrawal = "mule", moved("us", "mule", 10**6, USDT, day=5), Direction.WITHDRAWAL

    def shares():
        [known] = look_up(ledger, withdrawal)
        return known.screening.exposure.share, known.screening.exposure.address_share

    assert shares() == (0, 0.5)
    changes.import_prices(ledger, "ETH", {date(2020, 1, 1): Decimal(2000)}, Author("a"))
    assert shares() == (0, 0.4)


def test_payments_to_a_listed_address_are_kept_by_category_whenever_it_is_listed(ledger):
    record(ledger, [moved("payer", "regime", 700, USDT), moved("payer", "thief", 1)])
    set_list(ledger, "DENY", ["regime"], "sanctions")
    assert exposure(ledger, "payer").paid == (("sanctions", 700), ("stolen", None))
    set_list(ledger, "DENY", ["another"], "sanctions")
    assert exposure(ledger, "payer").paid == (("stolen", None),)
