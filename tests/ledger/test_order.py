"""Totals, habits and exposure depend on the set of reports known, and equal plain loops."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from riskline.domain import habits
from riskline.domain.roles import Author
from riskline.domain.transfers import Kind, Source, Transfer
from riskline.ledger import changes, history, ledger, recording
from riskline.ledger.exposure import following
from riskline.ledger.habits import Habits
from riskline.ledger.totals import Totals
from riskline.store.backends.database import Database
from riskline.store.ledger import backlog
from riskline.telemetry.metrics import Metrics
from tests.ledger.reference import USDT, WETH, Reference
from tests.support.stored import run_sql
from tests.support.transfers import ETHER, ask, catch_up, look_up, record, set_list, transfer

ADDRESSES = list("abcdefghij")
# Each list's name is its category.
KINDS = {"a": "DENY", "b": "SERVICE", "c": "ALLOW", "d": "WATCH", "e": "OWN"}
WITHDRAWN = ["orphan-1", "orphan-2"]


@pytest.fixture(autouse=True)
def short_pages(monkeypatch):
    """So that small histories cross saved states, and leave exposure for later."""
    monkeypatch.setattr(history, "_PAGE", 4)
    monkeypatch.setattr(history, "_WORTH_A_SUMMARY", 2)
    monkeypatch.setattr(backlog, "FIRST_SPAN", 2)
    monkeypatch.setattr(following, "LONGEST_SPAN", 4)
    monkeypatch.setattr(following, "_WORTH_SAVING", 2)
    monkeypatch.setattr(recording, "_EXPOSURE_IN_A_CALL", 20)
    monkeypatch.setattr(ledger, "_BACKLOG_IN_A_STEP", 30)


def trades(chance, count):
    """Swaps, swaps paid to another, forwardings and wrappings, each in a moment of its own."""
    for number in range(count):
        trader, pool, other = chance.sample(ADDRESSES, 3)
        given, got = chance.sample(["ETH", WETH, USDT, "token"], 2)
        shapes = [
            [(trader, pool, given), (pool, trader, got)],
            [(trader, pool, given), (pool, other, got)],
            [(trader, pool, given), (pool, other, given)],
            [(trader, WETH, "ETH")],
            [(WETH, trader, "ETH")],
        ]
        for sender, recipient, asset in chance.choice(shapes):
            kind = Kind.INTERNAL if asset == "ETH" else Kind.TOKEN
            amount, time = chance.choice([ETHER, 7 * ETHER]), number * 10**8 + 10**7
            yield Transfer(f"trade-{number}", time, sender, recipient, amount, kind, asset)


def generated(chance, count, *, circles):
    """With self-transfers, dust, failures, ties in time, tokens, creations and two chains.

    Without `circles`, money that moves within one moment never comes back in it.
    """
    yield from trades(chance, count // 5)
    for number in range(count):
        kind, moment = chance.choices(list(Kind), [6, 1, 2])[0], chance.randrange(count // 5)
        parties = chance.choices(ADDRESSES, k=2)
        if not circles:
            parties.sort(key=random.Random(moment).sample(ADDRESSES, len(ADDRESSES)).index)
        made = Transfer(
            hash=f"0x{number:x}",
            time=moment * 10**8,
            sender=parties[0],
            recipient=parties[1],
            amount=chance.choice([0, 10**12, ETHER, 7 * ETHER, 300 * ETHER]),
            kind=kind,
            asset=chance.choice(["a", "token", USDT]) if kind is Kind.TOKEN else "ETH",
            failed=chance.random() < 0.1,
            chain="base" if chance.random() < 0.1 else "ethereum",
        )
        creates = kind is Kind.EXTERNAL and chance.random() < 0.1
        yield made._replace(recipient="", created_contract=parties[1]) if creates else made


def reported(chance, transfers):
    """Every report, and the transfers that must stand in the end."""
    reports, standing = [], []
    for one in transfers:
        final = one._replace(block=5, block_hash="kept", source=Source.EXPLORER)
        wrong = one._replace(amount=one.amount + ETHER, failed=not one.failed)
        orphaned = wrong._replace(
            block=5, block_hash=chance.choice(WITHDRAWN), source=Source.NODE, time=one.time + 10**8
        )
        own, stands = chance.choice(
            [
                ([one], one),
                ([one, one], one),
                ([wrong._replace(block=9), final], final),
                ([wrong._replace(block=4, source=Source.EXPLORER), final], final),
                ([orphaned, final], final),
                ([orphaned, one], None),
            ]
        )
        reports += own
        standing += [stands] * bool(stands)
    chance.shuffle(reports)
    return reports, standing


def arrive_in_disorder(database, url, chance, reports):
    def change_list(kind, listed):
        return lambda replica: set_list(replica, kind, listed)

    def withdraw(name):
        return lambda replica: changes.mark_block(replica, "", 5, name, Author(""), withdrawn=True)

    def withdraw_on_base(name):
        return lambda one: changes.mark_block(one, "base", 5, name, Author(""), withdrawn=True)

    def send(part):
        def work(replica):
            record(replica, part)
            ask(replica, part[0].recipient or "a", (part[0].sender, part[0]))

        return work

    steps = [send(reports[start : start + 11]) for start in range(0, len(reports), 11)]
    steps += [make(name) for name in WITHDRAWN * 2 for make in (withdraw, withdraw_on_base)]
    steps += (
        change_list("DENY", "af"),
        change_list("SERVICE", "bg"),
        change_list("WATCH", "h"),
        catch_up,
        catch_up,
    )
    chance.shuffle(steps)
    with closing(Database(url)) as other, ThreadPoolExecutor(2) as pool:
        replicas = chance.choices([database, other], k=len(steps))
        list(pool.map(lambda step, replica: step(replica), steps, replicas))
    for address, kind in KINDS.items():
        set_list(database, kind, address)
    catch_up(database)


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_reports_on_two_replicas_equals_a_plain_loop(database, database_url, seed):
    chance = random.Random(seed)
    reports, transfers = reported(chance, generated(chance, 200, circles=False))
    arrive_in_disorder(database, database_url, chance, reports)
    reference = Reference(transfers, KINDS)
    passed = reference.passed
    assert sum(0 < share < 1 for own in passed.values() for share in own.values()) > 50

    def shares(known):
        exposure = known.screening.exposure
        found = {own.category: own.share for own in exposure.categories}
        return pytest.approx({"deny": 0, "watch": 0} | found, abs=1e-9)

    def totals(address, chain="ethereum", last=b"\xff"):
        own = [t for t in transfers if address in (t.sender, t.payee) and t.chain == chain]
        return Totals.of(address, [t for t in own if t.order <= last]).values()

    def habits_at(payment):
        own = Habits(payment.sender, payment.chain)
        for one in sorted(transfers, key=lambda t: t.order):
            if one.chain == payment.chain and one.order < payment.order:
                own.add(one)
        return own.values(payment)

    for address, known in zip(ADDRESSES, look_up(database, *ADDRESSES), strict=True):
        assert known.totals == totals(address)
        assert reference.in_ether(address) == shares(known)
        assert reference.categories_paid(address) == {
            p.category for p in known.screening.exposure.paid
        }
        assert reference.by_value(address) == pytest.approx(
            known.screening.exposure.address_share, abs=1e-9
        )
    found = look_up(database, *((one.sender, one) for one in passed))
    for (one, share), known in zip(passed.items(), found, strict=True):
        assert known.totals == totals(one.sender, one.chain, one.order)
        assert known.habits == habits_at(one)
        assert share == shares(known)
        assert share["deny"] == pytest.approx(known.screening.exposure.share, abs=1e-9)
        assert not known.screening.exposure.catching_up


@pytest.mark.parametrize("seed", range(4))
def test_with_circles_too_it_ends_as_a_ledger_that_got_only_the_truth(
    database, database_url, tmp_path, seed
):
    chance = random.Random(seed)
    reports, transfers = reported(chance, generated(chance, 200, circles=True))
    arrive_in_disorder(database, database_url, chance, reports)
    with closing(Database(url := f"sqlite:///{tmp_path}/plain.db")) as plain:
        record(plain, transfers)
        for address, kind in KINDS.items():
            set_list(plain, kind, address)
        catch_up(plain)
    for table in "transfers", "taints":
        query = f"SELECT identity, content FROM {table} ORDER BY identity"
        assert run_sql(database_url, query) == run_sql(url, query) != []


@pytest.mark.parametrize("seed", range(6))
def test_exposure_that_is_not_marked_as_catching_up_is_final(sqlite_url, seed):
    chance = random.Random(seed)
    crowd = [f"n{number}" for number in range(60)]

    def member(one, party):
        return party if party == WETH else random.Random(one.hash + party).choice(crowd)

    transfers = [
        one._replace(
            sender=member(one, one.sender), recipient=member(one, one.payee), created_contract=""
        )
        for one in generated(chance, 200, circles=True)
    ]
    rows = [(one.sender, one) for one in transfers]
    with closing(Database(sqlite_url)) as database:
        record(database, transfers)
        set_list(database, "SERVICE", crowd[4:20])
        set_list(database, "DENY", crowd[:4])
        meanwhile = [ask(database, *rows)]
        while ledger.Ledger(database, Metrics()).catch_up_step():
            meanwhile.append(ask(database, *rows))
        final = [known.screening.exposure for known in ask(database, *rows)]
    seen = Counter()
    for found in meanwhile:
        for known, in_the_end in zip(found, final, strict=True):
            exposure = known.screening.exposure
            seen[exposure.catching_up, exposure._replace(catching_up=False) == in_the_end] += 1
    assert seen[False, False] == 0
    assert min(seen[True, False], seen[False, True]) > 0


def test_a_receipt_that_late_history_turns_to_dust_leaves_no_trace(database):
    record(database, [transfer("small", "x", 0.0001, day) for day in range(1, 5)])
    ask(database, "x")
    record(database, [transfer("large", "x", 1000, day=0)])
    ask(database, "x")
    record(database, [transfer("small", "x", 500, day=9)])

    [known] = ask(database, "x")
    found = dict(zip(habits.NAMES, known.habits, strict=True))
    assert (found["receipts"], found["senders"]) == (2, 2)
