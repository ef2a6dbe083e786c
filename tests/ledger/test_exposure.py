import pytest

from riskline.domain.addresses import NOBODY
from riskline.domain.transfers import Direction, Kind
from riskline.ledger.exposure import staleness
from tests.support.transfers import ask, catch_up, look_up, record, set_list, transfer


def shares(database, *rows):
    return [known.screening.exposure.share for known in look_up(database, *rows)]


def deposit(sender, **fields):
    return sender, transfer(sender, "us", day=100, **fields)


def test_the_path_follows_each_heaviest_source_and_a_long_one_keeps_its_ends(database):
    hops = [transfer(f"n{n}", f"n{n + 1}", 10, day=n) for n in range(70)]
    record(database, [*hops, transfer("n0", "n3", 1, day=1), transfer("clean", "n3", 11, day=1)])
    set_list(database, "DENY", ["n0"])
    near, far = (known.screening.exposure for known in look_up(database, "n3", "n70"))
    assert (near.share, near.path, near.hops) == (0.5, tuple(hops[:3]), 3)
    assert (far.share, far.path, far.hops) == (0.5, (*hops[:32], *hops[-32:]), 70)


def test_a_withdrawal_does_not_dilute_the_exposure_that_it_is_judged_by(database):
    set_list(database, "DENY", ["thief"])
    record(database, [transfer("thief", "mule")])
    assert shares(database, ("mule", transfer("us", "mule", 999, day=1), Direction.WITHDRAWAL)) == [
        1
    ]


def test_any_number_of_hops_in_one_moment_is_followed(database):
    set_list(database, "DENY", ["n0"])
    hops = [transfer(f"n{n}", f"n{n + 1}") for n in range(40)]
    record(database, hops[:-1])
    [known] = look_up(database, ("n39", hops[-1]))
    assert known.screening.exposure[:3] == (1, tuple(hops[:-1]), 39)


def test_a_round_trip_in_one_moment_washes_nothing_and_outlives_no_listing(database):
    set_list(database, "DENY", ["thief"])
    there_and_back = [transfer("a", "b", 1000), transfer("b", "a", 1000)]
    record(database, [transfer("thief", "a"), *there_and_back, transfer("a", "out")])
    assert shares(database, "a", "out") == [1, 1]
    set_list(database, "DENY", ["another"])
    assert shares(database, "a", "b", "out") == [0, 0, 0]


def test_a_busy_address_passes_on_no_more_than_arrived_in_that_moment(database):
    set_list(database, "DENY", ["thief"])
    record(database, [transfer("thief", "hub", 1), transfer("hub", "customer", 100)])
    assert shares(database, "customer") == [0.01]


def test_money_on_another_chain_dilutes_nothing(database):
    set_list(database, "DENY", ["thief"])
    record(database, [transfer("thief", "mule"), transfer("clean", "mule", 5000, chain="base")])
    assert shares(database, deposit("mule"), deposit("mule", chain="base")) == [1, 0]


def test_whole_tokens_never_dilute_amounts_in_the_smallest_unit(database):
    token = {"kind": Kind.TOKEN, "asset": "token"}
    set_list(database, "DENY", ["thief"])
    stolen = transfer("thief", "mule", **token)._replace(amount=900 * 10**6)
    record(database, [stolen, transfer("clean", "mule", 100, decimals_assumed=True, **token)])
    assert shares(database, deposit("mule", **token))[0] >= 0.9


def test_the_zero_address_passes_on_nothing(database):
    set_list(database, "DENY", ["thief", NOBODY])
    record(database, [transfer("thief", NOBODY), transfer(NOBODY, "holder", day=1)])
    assert shares(database, "holder") == [0]


@pytest.fixture
def backlog(database):
    """A listing that is still to be followed."""
    hops = [transfer("thief", "a"), transfer("a", "mule", day=1), transfer("thief", "shop")]
    clean = [transfer("miner", "saver"), transfer("saver", "holder", day=1)]
    record(database, [*hops, *clean, transfer("shop", "customer", day=1)])
    set_list(database, "SERVICE", ["shop"])
    set_list(database, "DENY", ["thief"])
    return lambda *rows: [known.screening.exposure.catching_up for known in ask(database, *rows)]


def test_only_what_the_backlog_can_reach_is_catching_up(database, backlog):
    assert backlog("mule", "holder", "customer", "stranger") == [True, False, False, False]
    catch_up(database)
    assert backlog("mule") == [False]


def test_what_is_too_large_to_search_is_catching_up(backlog, monkeypatch):
    monkeypatch.setattr(staleness, "_ROWS_OF_AN_ACCOUNT", 1)
    assert backlog("holder") == [True]
