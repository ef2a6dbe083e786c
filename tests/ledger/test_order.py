"""Totals and exposure depend on the set of reports known, and equal plain reference loops."""

import functools
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction
from itertools import groupby

import pytest

from riskline.domain.roles import Author
from riskline.domain.transfers import Kind, Source, Transfer
from riskline.ledger import changes, history, ledger, recording
from riskline.ledger.exposure import following
from riskline.ledger.totals import Totals
from riskline.store.backends.database import Database
from riskline.store.ledger import backlog
from riskline.telemetry.metrics import Metrics
from tests.support.stored import run_sql
from tests.support.transfers import ETHER, ask, catch_up, look_up, record, set_list

ADDRESSES = list("abcdefgh")
KINDS = {"a": "DENY", "b": "SERVICE", "c": "ALLOW"}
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


def generated(chance, count, *, circles):
    """With self-transfers, dust, failures, ties in time, tokens, creations and two chains.

    Without `circles`, money that moves within one moment never comes back in it.
    """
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
            asset=chance.choice(["a", "token"]) if kind is Kind.TOKEN else "ETH",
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
    steps += change_list("DENY", "ad"), change_list("SERVICE", "be"), catch_up, catch_up
    chance.shuffle(steps)
    with closing(Database(url)) as other, ThreadPoolExecutor(2) as pool:
        replicas = chance.choices([database, other], k=len(steps))
        list(pool.map(lambda step, replica: step(replica), steps, replicas))
    for address, kind in KINDS.items():
        set_list(database, kind, address)
    catch_up(database)


def exposures(transfers):
    """Of each transfer that moved something, and at the end each address's in ether."""
    received, tainted, passed = Counter(), Counter(), {}
    moving = [one for one in transfers if one.amount and one.moves_funds]
    for _, group in groupby(sorted(moving, key=lambda one: one.time), lambda one: one.time):
        moment = list(group)

        def before(pool):
            return Fraction(tainted[pool]) / (received[pool] or 1)

        @functools.cache
        def share(pool, moment=tuple(moment)):
            if pool[0] in KINDS:
                return int(KINDS[pool[0]] == "DENY")
            own = before(pool) if before(pool) >= Fraction(1, 100) else 0
            into = [one for one in moment if (one.payee, one.chain, one.asset) == pool]
            came = sum(one.amount for one in into)
            went = sum(one.amount for one in moment if (one.sender, one.chain, one.asset) == pool)
            dirty = sum(one.amount * share((one.sender, *pool[1:])) for one in into)
            return max(own, (dirty + own * max(went - came, 0)) / max(came, went))

        shares = {one: share((one.sender, one.chain, one.asset)) for one in moment}
        for one, own in shares.items():
            pool = one.sender, one.chain, one.asset
            passed[one] = own if one.sender in KINDS else max(own, before(pool))
        for one, own in shares.items():
            received[one.payee, one.chain, one.asset] += one.amount
            tainted[one.payee, one.chain, one.asset] += one.amount * own
    ether = [(address, "ethereum", "ETH") for address in ADDRESSES]
    return passed, {pool[0]: tainted[pool] / (received[pool] or 1) for pool in ether}


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_reports_on_two_replicas_equals_a_plain_loop(database, database_url, seed):
    chance = random.Random(seed)
    reports, transfers = reported(chance, generated(chance, 200, circles=False))
    arrive_in_disorder(database, database_url, chance, reports)
    passed, held = exposures(transfers)
    assert any(0 < share < 1 for share in held.values())

    def totals(address, chain="ethereum", last=b"\xff"):
        own = [t for t in transfers if address in (t.sender, t.payee) and t.chain == chain]
        return Totals.of(address, [t for t in own if t.order <= last]).values()

    for address, known in zip(ADDRESSES, look_up(database, *ADDRESSES), strict=True):
        assert known.totals == totals(address)
        assert known.screening.exposure.share == pytest.approx(float(held[address]), abs=1e-9)
    found = look_up(database, *((one.sender, one) for one in passed))
    for (one, share), known in zip(passed.items(), found, strict=True):
        assert known.totals == totals(one.sender, one.chain, one.order)
        assert known.screening.exposure.share == pytest.approx(float(share), abs=1e-9)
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
    transfers = [
        one._replace(
            sender=chance.choice(crowd), recipient=chance.choice(crowd), created_contract=""
        )
        for one in generated(chance, 200, circles=True)
    ]
    rows = [(one.sender, one) for one in transfers]
    with closing(Database(sqlite_url)) as database:
        record(database, transfers)
        set_list(database, "DENY", crowd[:4])
        meanwhile = [ask(database, *rows)]
        while ledger.Ledger(database, Metrics()).catch_up_step():
            meanwhile.append(ask(database, *rows))
        final = [known.screening.exposure.share for known in ask(database, *rows)]
    seen = Counter()
    for found in meanwhile:
        for known, share in zip(found, final, strict=True):
            exposure = known.screening.exposure
            seen[exposure.catching_up, exposure.share == share] += 1
    assert seen[False, False] == 0
    assert min(seen[True, False], seen[False, True]) > 0
