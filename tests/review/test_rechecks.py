"""What a change of lists does to earlier decisions and their cases."""

import pytest

from riskline.domain.cases import Command, Outcome, Verdict
from riskline.domain.roles import Author
from riskline.review import rechecks, rules
from riskline.routing import changes
from tests.support.by_hand import Service
from tests.support.stored import verify
from tests.support.transfers import message, ordinary_history, set_list


@pytest.fixture
def service(database):
    own = Service(database, four_eyes=False)
    own.record(*ordinary_history("holder"), *ordinary_history("other"))
    yield own
    verify(database)


def deny(service, *listed):
    set_list(service.database, "DENY", listed)
    service.recheck()


def outcome(service, decision):
    return service.desk.outcome(service.stored(decision))[0]


def last_note(service, decision):
    return service.history(service.stored(decision).case_id)[-1].note


def test_a_mistaken_listing_blocks_no_later_one_and_no_escalation(service, monkeypatch):
    monkeypatch.setattr(rechecks, "MOST_OPEN_CASES", 2)
    many = [service.screen(message("holder", "us", 1, day)) for day in range(4)]
    later, thin = service.screen(message("other", "us")), service.screen(message("new", "us"))
    deny(service, "holder")
    deny(service, "holder", "other", "new")
    assert [outcome(service, one) for one in many].count(Outcome.PENDING) == 2
    assert outcome(service, later) is Outcome.PENDING
    assert service.desk.case(thin.case_id).priority.name == "ESCALATED"

    deny(service, "other", "new")
    assert {outcome(service, one) for one in many} == {Outcome.RELEASE}
    assert len(service.queue()) == 2


def test_delisting_closes_only_the_untouched_cases_that_it_alone_opened(service):
    service.record(message("thief", "holder", 4, -1), message("thief", "new", 4, -1))
    before = service.screen(message("holder", "us"))
    deny(service, "thief")
    plain, touched = (service.screen(message("holder", "us", 1, day)) for day in (1, 2))
    asked = service.screen(message("holder", "us", 1, 3, request_review=True))
    thin = service.screen(message("new", "us"))
    service.desk.apply(rules.comment, Command(touched.case_id, "a", note="looking"))
    every = before, plain, touched, asked, thin
    assert {outcome(service, one) for one in every} == {Outcome.PENDING}

    deny(service, "another")
    assert [outcome(service, one).name for one in every] == ["RELEASE"] * 2 + ["PENDING"] * 3
    deny(service, "thief")
    assert {outcome(service, one) for one in every} == {Outcome.PENDING}


def test_a_newly_denied_party_reopens_a_release_once(service):
    held = service.screen(message("new", "us"))

    def release():
        seen = service.desk.case(held.case_id).revision
        verdict = Command(held.case_id, "a", verdict=Verdict.LICIT, revision=seen)
        service.desk.apply(rules.resolve, verdict)

    release()
    deny(service, "new")
    assert outcome(service, held) is Outcome.PENDING
    assert "a party is on the list deny" in last_note(service, held)
    release()
    # Exposure is news of the address, and is rechecked, but the listing is not.
    service.record(message("thief", "new", 1, -1))
    deny(service, "new", "thief")
    service.recheck()
    assert outcome(service, held) is Outcome.RELEASE


def test_a_release_of_what_was_denied_at_the_time_stands_until_another_list_has_it(service):
    deny(service, "holder")
    held = service.screen(message("holder", "us"))
    service.desk.apply(rules.resolve, Command(held.case_id, "a", verdict=Verdict.LICIT))
    deny(service, "holder", "another")
    assert outcome(service, held) is Outcome.RELEASE
    set_list(service.database, "DENY", ["holder"], "second")
    service.recheck()
    assert outcome(service, held) is Outcome.PENDING


@pytest.mark.parametrize("spared_by", ["rule", "list"])
def test_a_recheck_states_its_true_reason(service, spared_by):
    trusting = '[[rule]]\nname = "trusted"\nroute = "CLEAR"\nwhen.address = "new"'
    changes.apply_policy(service.database, trusting * (spared_by == "rule"), [], Author("a"))
    set_list(service.database, "SERVICE" if spared_by == "rule" else "ALLOW", ["new"], "friends")
    cleared = service.screen(message("new", "us"))
    changes.apply_policy(service.database, "", [], Author("a"))
    set_list(service.database, "SERVICE" if spared_by == "rule" else "ALLOW", ["x"], "friends")
    service.recheck()
    assert (
        last_note(service, cleared).partition(": ")[2]
        == {
            "rule": "rule trusted no longer decides it, under version 2 of the policy.",
            "list": "the list friends no longer spares it.",
        }[spared_by]
    )
