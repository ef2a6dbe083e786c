"""A deposit whose exposure may be stale. The background's steps are taken by hand."""

import pytest

from riskline.domain.cases import Command, Outcome, Verdict
from riskline.domain.decisions import Cause, Route
from riskline.domain.errors import ConflictError
from riskline.domain.roles import Author
from riskline.ledger import recording
from riskline.review import overview, rules, waiting
from riskline.routing import changes
from riskline.scoring.deposits import NotYet
from tests.support.by_hand import Service
from tests.support.stored import verify
from tests.support.transfers import catch_up, message, ordinary_history, set_list


@pytest.fixture
def service(database, monkeypatch):
    """The holder got a little from a thief, whose listing is still to be followed."""
    monkeypatch.setattr(recording, "_EXPOSURE_IN_A_CALL", -(10**6))
    own = Service(database)
    own.record(*ordinary_history("holder"), message("thief", "a", 1, -3))
    own.record(message("a", "holder", 1, -2))
    set_list(database, "DENY", ["thief"])
    return own


DEPOSIT = message("holder", "us", 2)


def test_it_waits_off_the_queue_and_is_released_by_the_usual_webhook(service):
    assert service.screen(DEPOSIT, may_wait=True) == NotYet([])
    held, again = service.screen(DEPOSIT), service.screen(DEPOSIT)
    assert (held.score.route, held.score.causes) == (Route.REVIEW, (Cause.WAITING,))
    service.decide_again()
    assert (service.desk.outcome(held)[0], service.queue()) == (Outcome.PENDING, [])
    with pytest.raises(ConflictError, match="waits to be decided again"):
        service.desk.apply(rules.resolve, Command(held.case_id, "a", verdict=Verdict.LICIT))

    catch_up(service.database)
    service.decide_again()
    assert {service.desk.outcome(one)[0] for one in (held, again)} == {Outcome.RELEASE}
    assert service.webhooks() == [("case.opened", None), ("case.resolved", "release")]
    assert overview.by_model(service.database, []) == {}
    assert overview.by_person(service.database) == {}
    verify(service.database)


def test_stolen_money_behind_the_backlog_is_flagged_once_it_is_followed(service):
    changes.apply_policy(service.database, "[exposure]\nflag = 0.005", [], Author("a"))
    held = service.screen(DEPOSIT)
    assert held.only_waits
    service.recheck()
    service.decide_again()
    lead = service.desk.case(held.case_id).lead
    assert (lead.score.route, lead.screening.exposure.hops) == (Route.FLAG, 2)
    assert service.queue() == [held.case_id]
    assert service.webhooks() == [("case.opened", None), ("decision.flagged", None)]
    verify(service.database)


def test_one_that_waits_too_long_goes_to_the_analysts(service, monkeypatch):
    held = service.screen(DEPOSIT)
    monkeypatch.setattr(waiting, "LONGEST_WAIT", 0)
    service.decide_again()
    assert service.queue() == [held.case_id]
    verify(service.database)


def test_a_later_listing_reopens_what_the_service_cleared(service):
    held = service.screen(DEPOSIT)
    service.recheck()
    service.decide_again()
    assert service.desk.outcome(held)[0] is Outcome.RELEASE
    set_list(service.database, "DENY", ["holder"], "later")
    service.recheck()
    assert (service.desk.outcome(held)[0], service.queue()) == (Outcome.PENDING, [held.case_id])
    verify(service.database)


@pytest.mark.parametrize("overtaking", ["listing", "late history"])
def test_a_change_between_reading_and_logging_still_reaches_the_decision(
    service, monkeypatch, overtaking
):
    service.recheck()
    log = service.log.record

    def overtaken(*arguments):
        if overtaking == "listing":
            set_list(service.database, "DENY", ["holder"], "later")
        else:
            service.record(message("thief", "holder", 900, -1))
        service.recheck()
        return log(*arguments)

    monkeypatch.setattr(service.log, "record", overtaken)
    assert service.screen(DEPOSIT).score.route is Route.CLEAR
    service.recheck()
    assert len(service.queue()) == 1
