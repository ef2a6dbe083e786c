"""The rules by themselves, on both databases."""

import hashlib
import json

import pytest

from riskline.access.keyring import create_key
from riskline.domain import ids
from riskline.domain.cases import (
    DAY,
    PEOPLES_VERDICTS,
    Agreement,
    CaseFilter,
    CaseState,
    Command,
    Order,
    Outcome,
    Priority,
    ReviewSettings,
    Verdict,
)
from riskline.domain.errors import ConflictError, InvalidInputError, TamperedError
from riskline.domain.roles import Role
from riskline.review import labels, rules
from riskline.review.desk import ReviewDesk, request_of
from riskline.store import keys
from riskline.store.backends import bulk
from riskline.store.backends.database import Database
from riskline.store.cases import queue
from riskline.store.log import decisions
from riskline.webhooks import messages
from tests.support.scenes import account_of
from tests.support.stored import PROVENANCE, run_sql, store_call, verify

LICIT, ILLICIT = Verdict.LICIT, Verdict.ILLICIT


@pytest.fixture
def desk(database):
    yield ReviewDesk(database, ReviewSettings())
    verify(database)


@pytest.fixture
def four_eyes(database):
    yield ReviewDesk(database, ReviewSettings(four_eyes=True))
    verify(database)


def score(desk, route="REVIEW", name=None, **options):
    [made] = store_call(desk.database, route, names=name and [name], **options)
    return decisions.get(desk.database, made)[0]


def opened(desk, **options):
    return desk.case(score(desk, **options).case_id)


def change(desk, rule, seen, actor="first", **fields):
    return desk.apply(rule, Command(seen.id, actor, revision=seen.revision, **fields))


def last_event(desk, case):
    return account_of(desk.database, case.id).history[-1]


def outcome(desk, decision):
    return desk.outcome(decisions.get(desk.database, decision.id)[0])[0]


def test_a_verdict_covers_only_the_decisions_that_were_seen_and_labels_the_worst(desk):
    seen = opened(desk, name="t", subject="one")
    flagged, cleared = score(desk, "FLAG", "t", subject="other"), score(desk, "CLEAR", "t")
    with pytest.raises(ConflictError, match="decision attached, then decision attached; look"):
        change(desk, rules.resolve, seen, verdict=LICIT)

    case = change(desk, rules.resolve, desk.case(seen.id), verdict=ILLICIT)
    event = last_event(desk, case)
    assert (case.lead, event.covered_ids) == (flagged, [seen.decision.id, flagged.id, cleared.id])
    assert (
        json.loads(messages.body(desk.database, event))["data"]["otherDecisionIds"]
        == event.covered_ids[1:]
    )
    [(_, inputs)] = labels.from_verdicts(desk.database, PROVENANCE.model, "", 10)
    assert inputs.transaction.subject_id == "other"


def test_a_case_opened_and_joined_in_one_call_has_its_worst(desk):
    _, flagged = store_call(desk.database, "REVIEW", "FLAG", names=["t", "t"])
    [case] = desk.queue(CaseFilter(), None, 10)
    assert (case.lead.id, case.revision) == (flagged, 2)


def test_a_decision_that_joins_withdraws_the_proposed_verdict(four_eyes):
    proposed = change(four_eyes, rules.resolve, opened(four_eyes, name="t"), verdict=LICIT)
    score(four_eyes, "FLAG", "t")
    case = four_eyes.case(proposed.id)
    assert (case.state, case.resolution) == (CaseState.OPEN, None)
    with pytest.raises(ConflictError, match="awaits no approval"):
        four_eyes.apply(rules.approve, Command(case.id, "second"))


@pytest.mark.parametrize("rule", [rules.approve, rules.reopen])
def test_a_stale_change_is_refused_even_if_the_case_looks_the_same(four_eyes, rule):
    seen = change(four_eyes, rules.resolve, opened(four_eyes), verdict=LICIT)
    change(four_eyes, rules.resolve, change(four_eyes, rules.reopen, seen), verdict=LICIT)
    with pytest.raises(ConflictError, match='reopened by "first", then verdict proposed as licit'):
        change(four_eyes, rule, seen, "second")


def test_an_escalation_outdates_what_was_seen_and_a_comment_does_not(desk):
    one, other = opened(desk), opened(desk)
    change(desk, rules.escalate, one, "second")
    change(desk, rules.comment, other, "second", note="hm")
    with pytest.raises(ConflictError, match='case escalated by "second"'):
        change(desk, rules.resolve, one, verdict=LICIT)
    assert change(desk, rules.resolve, other, verdict=LICIT).state is CaseState.RESOLVED


def test_an_approved_verdict_stands_until_two_people_reopen_it(four_eyes):
    desk = four_eyes
    proposed = change(desk, rules.resolve, opened(desk), verdict=LICIT)
    assert outcome(desk, proposed.decision) is Outcome.PENDING
    final = change(desk, rules.approve, proposed, "second")
    with pytest.raises(InvalidInputError, match="note is empty"):
        change(desk, rules.reopen, final)
    upheld = change(desk, rules.uphold, change(desk, rules.reopen, final, note="a tip"), "second")
    asked = change(desk, rules.reopen, upheld, note="another tip")
    with pytest.raises(ConflictError, match="another person must agree"):
        change(desk, rules.reopen, asked, note="really")
    assert outcome(desk, final.decision) is Outcome.RELEASE
    assert last_event(desk, final).kind not in messages.TYPES
    assert desk.queue(CaseFilter((CaseState.RESOLVED,), reopening=True), None, 9) == [asked]

    assert change(desk, rules.reopen, asked, "second").state is CaseState.OPEN
    assert outcome(desk, final.decision) is Outcome.PENDING


def test_the_outcome_follows_the_route_and_then_the_verdict_as_webhooks_do(desk):
    cleared, flagged, audited = (
        score(desk, "CLEAR"),
        score(desk, "FLAG"),
        score(desk, "CLEAR", audited=[0]),
    )
    assert [outcome(desk, d) for d in (cleared, flagged, audited)] == ["RELEASE", "HOLD", "RELEASE"]
    for verdict, expected in zip(PEOPLES_VERDICTS, ("RELEASE", "HOLD", "HOLD"), strict=True):
        decision = score(desk, "CLEAR")
        case = desk.open(decision.id, "first", "a complaint")
        assert (outcome(desk, decision), desk.open(decision.id, "second", "")) == ("PENDING", case)
        change(desk, rules.resolve, case, verdict=verdict)
        sent = json.loads(messages.body(desk.database, last_event(desk, case)))["data"]["outcome"]
        assert outcome(desk, decision) == sent.upper() == expected


def test_cases_are_settled_together_or_not_at_all(desk):
    one, other = opened(desk, subject="s"), opened(desk, subject="s")
    change(desk, rules.escalate, other, "second")
    command = Command("", "first", "request", verdict=ILLICIT)
    with pytest.raises(ConflictError, match="has changed"):
        desk.resolve_together({one.id: 1, other.id: 1}, command)
    assert desk.case(one.id) == one
    for _ in range(2):
        desk.resolve_together({one.id: 1, other.id: 2}, command)
    assert [case.id for case, _ in account_of(desk.database, one.id).related.verdicts] == [other.id]


def test_revoking_a_persons_last_key_frees_their_cases(desk):
    own = [create_key(desk.database, "first", Role.REVIEWER, "test")[0] for _ in range(2)]
    case, kept = (
        change(desk, rules.claim, opened(desk)),
        change(desk, rules.claim, opened(desk), "second"),
    )
    keys.revoke(desk.database, own[0].id, "test")
    assert desk.case(case.id).lease
    keys.revoke(desk.database, own[1].id, "test")
    assert (desk.case(case.id).lease, desk.case(kept.id)) == (None, kept)
    assert change(desk, rules.free, kept, "admin").lease is None


def test_a_late_label_overwrites_nothing(desk):
    older, plain = score(desk, "CLEAR", "0xAB"), score(desk, "CLEAR", "0xAB")
    judged = change(desk, rules.resolve, opened(desk), verdict=LICIT)
    named = [" 0xab", "absent", judged.decision.id.upper(), plain.id]
    notices = [labels.Notice(key, ILLICIT) for key in named] + [labels.Notice(plain.id, LICIT)]
    conflicts = [
        (named[2], judged.decision.id, judged.id, LICIT),
        (plain.id, plain.id, "", ILLICIT),
    ]
    assert labels.import_late(desk.database, notices, "first") == (1, 1, ["absent"], conflicts, [])
    assert labels.import_late(desk.database, notices, "first") == (0, 2, ["absent"], conflicts, [])
    assert desk.outcome(older).late_label is None
    assert (desk.case(judged.id), outcome(desk, plain)) == (judged, Outcome.RELEASE)


def test_a_late_label_revises_its_case_so_that_no_verdict_or_approval_misses_it(four_eyes):
    fresh = opened(four_eyes)
    proposed = change(four_eyes, rules.resolve, opened(four_eyes), verdict=LICIT)
    notices = [labels.Notice(case.decision.id, ILLICIT, "police") for case in (fresh, proposed)]
    labels.import_late(four_eyes.database, notices, "third")
    for rule, stale in ((rules.resolve, fresh), (rules.approve, proposed)):
        with pytest.raises(ConflictError, match='label added as illicit by "third"'):
            change(four_eyes, rule, stale, "second", verdict=LICIT)
        found = account_of(four_eyes.database, stale.id)
        assert found.late_labels[stale.decision.id][-2:] == ("third", "police")
        assert change(four_eyes, rule, found.case, "second", verdict=LICIT).resolution


def test_each_new_column_and_label_is_checked_against_the_events(database, database_url):
    desk = ReviewDesk(database, ReviewSettings())
    case, flagged = opened(desk, name="t"), score(desk, "FLAG", "t")
    labels.import_late(database, [labels.Notice(flagged.id, ILLICIT)], "first")
    worst = f"worst_id = '{flagged.id}'"
    for table, tampered, restored, named in [
        ("cases", "revision = 2", "revision = 3", "its revision was changed"),
        ("cases", "reopener = 'first'", "reopener = NULL", "its reopener was changed"),
        ("cases", "worst_id = NULL", worst, "its worst_id was changed"),
        ("cases", "worst_id = decision_id", worst, "its worst_id was changed"),
        ("late_labels", "verdict = 'LICIT'", "verdict = 'ILLICIT'", "does not match its event"),
        ("late_labels", "note = 'forged'", "note = NULL", "does not match its event"),
    ]:
        verify(database)
        run_sql(database_url, f"UPDATE {table} SET {tampered}")
        with pytest.raises(TamperedError, match=named):
            verify(database)
        run_sql(database_url, f"UPDATE {table} SET {restored}")
    run_sql(
        database_url,
        f"INSERT INTO late_labels VALUES ('{case.decision.id}', 'm', 'LICIT', 1, 'a', '')",
    )
    with pytest.raises(TamperedError, match=f"late label of decision {case.decision.id}"):
        verify(database)


def test_the_newest_come_first_across_pages_states_and_priorities(desk):
    made = [opened(desk) for _ in range(5)]
    change(desk, rules.escalate, made[1])
    change(desk, rules.resolve, made[3], verdict=LICIT)
    wanted, paged, after = CaseFilter(tuple(CaseState), order=Order.NEWEST), [], None
    while page := desk.queue(wanted, after, 2):
        paged, after = paged + page, (page[-1].priority, page[-1].id)
    assert [case.id for case in paged] == [case.id for case in reversed(made)]


def test_a_filter_that_matches_nothing_takes_the_same_steps_in_a_larger_store(sqlite_url):
    desk = ReviewDesk(Database(sqlite_url), ReviewSettings())
    nothing = {
        "model": "absent", "priority": Priority.LOW, "transaction_id": "absent", "holder": "absent",
        "overdue": True, "verdict": LICIT, "reviewer": "absent", "audit": True, "reopening": True,
        "agreement": Agreement.DISAGREES, "opened": (0, DAY), "resolved": (0, DAY),
    }  # fmt: skip

    def steps(name):
        counted, wanted = [], CaseFilter(tuple(CaseState), **{name: nothing[name]})
        with desk.database.read() as connection:
            bulk.driver(connection).set_progress_handler(lambda: counted.append(1), 1)
            assert queue.in_queue_order(connection, wanted, ids.now(), None, 50) == []
            bulk.driver(connection).set_progress_handler(None, 1)
        return len(counted)

    def grown(count):
        store_call(desk.database, *["REVIEW"] * count)
        half = {case.id: 1 for case in desk.queue(CaseFilter(), None, count // 2)}
        desk.resolve_together(half, Command("", "first", verdict=ILLICIT))
        return {name: steps(name) for name in nothing}

    small, large = grown(20), grown(400)
    desk.database.close()
    assert [name for name in nothing if large[name] > small[name] + 100] == []


def test_a_changes_digest_has_its_written_form():
    def written(end):
        return hashlib.sha256(
            b'["resolve", ["c", "\\u00e9", "r", "n", "l", "LICIT", null%s]]' % end
        )

    command = Command("c", "é", "r", "n", "l", LICIT)
    assert request_of(rules.resolve, command).digest == written(b"").digest()
    revised = request_of(rules.resolve, command._replace(revision=3))
    assert revised.digest == written(b', {"revision": 3}').digest()
