"""Totals and exposure depend on the set of transfers known, and equal plain reference loops."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction

import pytest

from riskline.domain.policy import ListKind
from riskline.domain.transfers import Direction, Kind, Transfer
from riskline.ledger import history, screening
from riskline.ledger.totals import Totals
from riskline.routing import changes
from riskline.store.backends.database import Database
from tests.support.transfers import ETHER, look_up, record, transfer

ADDRESSES = list("abcdefgh")
AUTHOR = changes.Author("test")


@pytest.fixture(autouse=True)
def short_pages(monkeypatch):
    """So that small histories cross snapshots, and leave exposure for later."""
    monkeypatch.setattr(history, "_PAGE", 7)
    monkeypatch.setattr(history, "_WORTH_A_SNAPSHOT", 2)
    monkeypatch.setattr(screening, "_EXPOSURE_IN_A_CALL", 50)


def generated(chance, count):
    """With cycles, self-transfers, dust, failures, ties in time, tokens and creations."""
    for number in range(count):
        kind = chance.choices(list(Kind), [6, 1, 2])[0]
        sender, recipient = chance.choices(ADDRESSES, k=2)
        made = Transfer(
            *(f"0x{number:x}", chance.randrange(60) * 10**8, sender, recipient),
            *(chance.choice([0, 10**12, ETHER, 7 * ETHER, 300 * ETHER]), kind),
            chance.choice(["a", "token"]) if kind is Kind.TOKEN else "ETH",
            failed=chance.random() < 0.1,
        )
        creates = kind is Kind.EXTERNAL and chance.random() < 0.1
        yield made._replace(recipient="", created_contract=recipient) if creates else made


def exposures(transfers, kinds):
    """Before each transfer, its sender's in its asset. At the end, each address's in ether."""
    received, tainted, passed = Counter(), Counter(), {}
    for one in sorted(transfers, key=lambda one: one.place):
        own = one.sender, one.asset
        share = Fraction(tainted[own]) / (received[own] or 1)
        passed[one] = share = int(kinds[one.sender] == "DENY") if one.sender in kinds else share
        if not one.failed and one.payee != one.sender:
            received[one.payee, one.asset] += one.amount
            tainted[one.payee, one.asset] += one.amount * share if share >= Fraction(1, 100) else 0
    return passed, {a: tainted[a, "ETH"] / (received[a, "ETH"] or 1) for a in ADDRESSES}


def set_list(database, kind, addresses):
    entries = dict.fromkeys(addresses, "")
    changes.import_list(database, kind.lower(), ListKind(kind), entries, AUTHOR)


@pytest.mark.parametrize("seed", range(4))
def test_shuffled_repeated_and_split_imports_on_two_replicas_give_the_same(
    database, database_url, seed
):
    chance = random.Random(seed)
    transfers = list(generated(chance, 150))
    # Some come from a second source too, which knows their blocks.
    exact = {one: one._replace(block=chance.randrange(3), position=1) for one in transfers[::5]}
    reports = [*transfers, *exact.values(), *chance.sample(transfers, 40)]
    chance.shuffle(reports)
    kinds = {"a": "DENY", "b": "SERVICE", "c": "ALLOW"}

    def work(step):
        replica, start = step
        record(replica, reports[start : start + 11])
        look_up(replica, *ADDRESSES[start % 3 :: 3], (reports[start].sender, reports[start]))
        if start == 44:
            set_list(replica, "DENY", "ad")
        if start == 99:
            set_list(replica, "SERVICE", "b")

    with closing(Database(database_url)) as other, ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                work, [(chance.choice([database, other]), n) for n in range(0, len(reports), 11)]
            )
        )
    set_list(database, "ALLOW", "c")
    set_list(database, "DENY", "a")

    transfers = [exact.get(one, one) for one in transfers]
    passed, held = exposures(transfers, kinds)
    assert any(0 < share < 1 for share in held.values())

    def totals(address, last=b"\xff"):
        own = [t for t in transfers if address in (t.sender, t.payee) and t.place <= last]
        return Totals.of(address, own).values()

    for address, known in zip(ADDRESSES, look_up(database, *ADDRESSES), strict=True):
        assert known.totals == totals(address)
        assert known.screening.exposure.share == pytest.approx(float(held[address]), abs=1e-9)
    for one in chance.sample(transfers, 40):
        [known] = look_up(database, (one.sender, one))
        assert known.totals == totals(one.sender, one.place)
        assert known.screening.exposure.share == pytest.approx(float(passed[one]), abs=1e-9)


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
    [known] = look_up(database, ("mule", transfer("us", "mule", 999, day=1), Direction.WITHDRAWAL))
    assert known.screening.exposure.share == 1


def test_a_decision_says_when_exposure_is_catching_up(database):
    record(database, [transfer("thief", "mule")])
    set_list(database, "DENY", ["thief"])
    with database.read() as connection:
        [early] = screening.look_up(connection, [screening.Screened("mule")])
    [late] = look_up(database, "mule")
    assert [
        (k.screening.exposure.share, k.screening.exposure.catching_up) for k in (early, late)
    ] == [(0, True), (1, False)]
