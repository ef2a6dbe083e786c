"""Erasing and pruning cases in what a release wrote."""

from contextlib import closing

import pytest

from riskline.domain import ids
from riskline.domain.cases import DAY, CaseFilter, CaseState, Command, ReviewSettings, Verdict
from riskline.engines.base import Device, Runtime
from riskline.models import replay
from riskline.models.opener import Opener
from riskline.review import rules
from riskline.review.desk import ReviewDesk
from riskline.store.backends.database import Database
from riskline.store.erasure.erasing import erase
from riskline.store.log import case_retention, decisions, earlier
from tests.released.conftest import only
from tests.support.server import refusal, riskline
from tests.support.stored import raw_bytes, run_sql, verify


def every(database):
    return decisions.newest_first(database, decisions.DecisionFilter(), None, 10**5)


@pytest.fixture
def settled(released):
    """Its database, upgraded, sealed, and with every case resolved."""
    with closing(Database(released.url)) as database:
        while database.write(earlier.seal_step):
            pass
        # The upgrade leaves these for a server, and erasing waits for them.
        run_sql(released.url, "DELETE FROM recheck_terms")
        desk = ReviewDesk(database, ReviewSettings())
        for case in desk.queue(CaseFilter((CaseState.AWAITING_APPROVAL,)), None, 1000):
            desk.apply(rules.approve, Command(case.id, "another"))
        for case in desk.queue(CaseFilter(), None, 1000):
            release = Command(case.id, "analyst", verdict=Verdict.LICIT, revision=case.revision)
            desk.apply(rules.resolve, release)
        yield database


def test_customers_are_erased_and_its_checkpoints_hold(released, settled):
    before, end = every(settled), verify(settled)
    in_graph = [d for d in before if d.lineage and not d.subject_id]
    with_case = next(d for d in before if d.case_id)
    customers = {"Zoë", with_case.subject_id or with_case.transaction_id}
    customers |= {in_graph[0].transaction_id, in_graph[-1].transaction_id}
    assert "Zoë".encode() in raw_bytes(released.url)
    for customer in customers:
        assert erase(settled, customer, "officer").decisions

    verify(settled, end, *released.checkpoints)
    assert "Zoë".encode() not in raw_bytes(released.url)
    after = every(settled)
    assert [(d.id, d.score, d.screening) for d in after] == [
        (d.id, d.score, d.screening) for d in before
    ]
    assert not customers & {name for d in after for name in (d.subject_id, d.transaction_id)}
    replayer = replay.Replayer(settled, Opener(Runtime.ONNX, Device.CPU, 1))
    assert all(
        replay.matches(*replayer.replay(d.id)) for d in after if d.lineage or d not in before
    )


def test_its_closed_cases_are_pruned(released, settled, monkeypatch):
    end, later = verify(settled), ids.now() + 30 * DAY
    monkeypatch.setattr(ids, "now", lambda: later)
    assert case_retention.prune(settled, 7, "test")
    verify(settled, end, *released.checkpoints)
    cases = {case_id for (case_id,) in run_sql(released.url, "SELECT id FROM cases")}
    assert {d.case_id for d in every(settled)} - {None} == cases


@only("0005")
@pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)
@pytest.mark.parametrize("command", [("erase", "Zoë"), ("store", "prune", "--older-than-days", 7)])
def test_neither_command_upgrades_it(released, command):
    assert "has format 0005" in refusal(riskline(*command, "--database", released.url))
