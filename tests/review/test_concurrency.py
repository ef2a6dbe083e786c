"""Two server processes over one store."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from riskline.client import CaseState, ConflictError, InvalidInputError, Verdict
from tests.support import accounts
from tests.support.accounts import FLAG, NAMES, REVIEW, SCHEMA_ID, fresh_id, transaction
from tests.support.casework import kind, open_case
from tests.support.server import Server

# The first events are those of the two shipped models.
REGISTRATIONS = 2


@pytest.fixture
def replicas(database_url):
    # Started together, so they also race to migrate.
    with ThreadPoolExecutor() as pool:
        one, other = pool.map(Server, [database_url] * 2)
    with one, other:
        yield one, other


def test_sixteen_reviewers_resolve_each_case_exactly_once(replicas, pytestconfig):
    client, count = replicas[0].client, 5000 if pytestconfig.getoption("--long") else 500
    rows = [[REVIEW[name] for name in NAMES]] * count
    opened = {d.case_id for d in client.score(accounts.packed(rows), schema_id=SCHEMA_ID)}

    def work(number):
        reviewer = replicas[number % 2].connect(reviewer=f"reviewer-{number}")
        return [
            (reviewer.resolve_case(case, Verdict.VERDICT_LICIT).id, f"reviewer-{number}")
            for case in iter(reviewer.claim_case, None)
        ]

    with ThreadPoolExecutor(16) as pool:
        shares = list(pool.map(work, range(16)))
    resolved = sorted(pair for share in shares for pair in share)

    assert all(shares)
    assert [case_id for case_id, _ in resolved] == sorted(opened)
    assert len(opened) == count
    stored = client.list_cases(state=CaseState.CASE_STATE_RESOLVED)
    assert sorted((case.id, case.reviewer) for case in stored) == resolved
    last = open_case(client)
    *events, end = islice(client.watch_events(), REGISTRATIONS + 3 * count + 1)
    assert end.case_id == last.id
    of_cases = Counter((kind(event), event.case_id) for event in events[REGISTRATIONS:])
    assert set(of_cases.values()) == {1}


def test_a_watcher_that_is_cut_off_again_and_again_receives_every_event(replicas):
    def write(number):
        client = replicas[number % 2].connect()
        sizes = [1, 40, 1, 1, 200] * 4
        return [
            d.id for size in sizes for d in client.score(transaction(FLAG) for _ in range(size))
        ]

    cuts, cursor, seen = random.Random(0), "", []
    with ThreadPoolExecutor(6) as pool:
        written = pool.map(write, range(6))
        while (missing := REGISTRATIONS + 6 * 972 - len(seen)) > 0:
            stream = cuts.choice(replicas).client.watch_events(cursor)
            seen += islice(stream, min(cuts.randint(1, 120), missing))
            cursor = seen[-1].cursor
            stream.close()
        flagged = [decision_id for share in written for decision_id in share]

    assert sorted(event.decision_id for event in seen[REGISTRATIONS:]) == sorted(flagged)
    assert seen == list(islice(replicas[1].client.watch_events(), len(seen)))
    with pytest.raises(ConflictError, match="no event with that cursor"):
        next(replicas[0].client.watch_events(cursor + "0"))
    with pytest.raises(InvalidInputError, match="cursor is not one"):
        next(replicas[0].client.watch_events("yesterday"))


def test_racing_replicas_make_one_decision_for_a_request_and_one_case_for_a_transaction(replicas):
    def both(call):
        return list(pool.map(call, [replica.client for replica in replicas] * 2))

    with ThreadPoolExecutor(4) as pool:
        for _ in range(25):
            sent, request_id = [transaction(REVIEW), transaction(REVIEW)], fresh_id()
            replies = both(lambda c, sent=sent, i=request_id: c.score(sent, request_id=i))
            assert replies == [replies[0]] * 4
            sent = [transaction(REVIEW)]
            assert len({made.case_id for [made] in both(lambda c, sent=sent: c.score(sent))}) == 1
    assert len(list(replicas[0].client.list_decisions())) == 25 * (2 + 4)
    assert len(list(replicas[0].client.list_cases())) == 25 * 3
