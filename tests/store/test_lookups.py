import random

from riskline.domain.decisions import Route
from riskline.store.log import decisions, lookups
from riskline.store.log.decisions import DecisionFilter
from tests.support.stored import run_sql, store_call


def listed(database, page=1000, **wanted):
    found = []
    while more := decisions.newest_first(
        database, DecisionFilter(**wanted), found[-1] if found else None, page
    ):
        found += [decision.id for decision in more]
    return found


def test_every_filter_finds_the_same_in_the_tail_and_in_merged_runs(
    database, database_url, monkeypatch
):
    monkeypatch.setattr(lookups, "_LONGEST_TAIL_RECORDS", 3)
    monkeypatch.setattr(lookups, "_LARGEST_RUN", 1500)
    chance, stored = random.Random(0), []
    for _ in range(40):
        size, subject = chance.choice([1, 1, 2, 300]), chance.choice(["", "ann", "Ann", "0xAB"])
        names = [f"0x{chance.randrange(2000):x}" for _ in range(size)]
        routes = chance.choices(["CLEAR", "FLAG"], [9, 1], k=size)
        made = store_call(database, *routes, names=names, subject=subject)
        stored = [*zip(made, names, routes, [subject] * size, strict=True)][::-1] + stored
        for name in names[0], chance.choice(stored)[1]:
            expected = [key for key, own, _, _ in stored if own == name]
            assert listed(database, transaction_id=name.upper()) == expected
        lookups.index_step(database)

    assert len(run_sql(database_url, "SELECT * FROM lookup_runs")) > 1
    assert listed(database, 170) == [row[0] for row in stored]
    assert listed(database, 50, route=Route.FLAG) == [r[0] for r in stored if r[2] == "FLAG"]
    assert listed(database, 170, subject_id="ann") == [r[0] for r in stored if r[3] == "ann"]
    assert listed(database, 170, subject_id="0xab") == [r[0] for r in stored if r[3] == "0xAB"]
    assert listed(database, route=Route.REVIEW) == listed(database, model="absent") == []


def test_an_address_in_two_spellings_has_one_case(database):
    made = store_call(database, "REVIEW", "CLEAR", names=["0xAbC1", "0xaBc1"])
    made += store_call(database, "CLEAR", "REVIEW", names=["0xabc1", "Base58"])
    made += store_call(database, "CLEAR", names=["base58"])
    first, *same, other, none = (decisions.get(database, key)[0].case_id for key in made)
    assert same == [first] * 2
    assert (other not in (first, None), none) == (True, None)
