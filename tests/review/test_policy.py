"""Four-eyes, the audit sample, flags that open cases, and due times."""

import pytest
from scipy.stats import binomtest

from riskline.client import CaseState, ConflictError, Priority, Route, Verdict
from riskline.review.overview import Rate
from tests.support.accounts import CLEAR, FLAG, REVIEW, transaction
from tests.support.casework import history, make_keys, open_case
from tests.support.server import Server, refusal, riskline

ILLICIT, LICIT = Verdict.VERDICT_ILLICIT, Verdict.VERDICT_LICIT


def test_four_eyes_refuses_to_start_without_keys(sqlite_url):
    assert "needs API keys" in refusal(riskline("serve", "--four-eyes", "--database", sqlite_url))


def test_four_eyes_needs_a_second_person_whatever_key_or_name_the_first_uses(database_url):
    keys = make_keys(database_url, first="admin", second="reviewer")
    spare = make_keys(database_url, FIRST="reviewer")["FIRST"]
    with Server(database_url, "--four-eyes") as server:
        first, second = (server.connect(api_key=keys[name]) for name in keys)
        proposed = first.resolve_case(open_case(first), ILLICIT)
        assert proposed.state == CaseState.CASE_STATE_AWAITING_APPROVAL
        assert list(first.list_labels("ethereum")) == []
        for same in (first, server.connect(api_key=spare, reviewer="second")):
            with pytest.raises(ConflictError, match="another person must approve"):
                same.approve_case(proposed)

        changed = first.resolve_case(first.reopen_case(proposed), LICIT)
        with pytest.raises(ConflictError, match="another verdict now"):
            second.approve_case(proposed)
        final = second.approve_case(changed)
        assert (final.verdict, final.reviewer, final.approver) == (LICIT, "first", "second")
        assert history(first, final)[-2:] == [
            ("VERDICT_PROPOSED", "first"),
            ("CASE_RESOLVED", "second"),
        ]


def test_the_audit_sample_measures_automatic_decisions_and_keeps_their_route(database_url):
    with Server(database_url, "--audit-share", 0.25) as server:
        client = server.client
        made = client.score([transaction(row) for row in [CLEAR, FLAG] * 1000])
        assert [d.route for d in made] == [Route.ROUTE_CLEAR, Route.ROUTE_FLAG] * 1000
        # Six standard deviations each way.
        assert 384 < sum(bool(decision.case_id) for decision in made) < 616
        urgent = open_case(client)
        head, *audits = client.list_cases()
        assert head.id == urgent.id
        assert all(c.audit and c.priority == Priority.PRIORITY_LOW for c in audits)
        assert all(case.decision.reasons for case in audits)
        assert [case.id for case in audits] == sorted(case.id for case in audits)
        assert client.claim_case(priority=Priority.PRIORITY_LOW).id == audits[0].id

        cleared = [case for case in audits if case.decision.route == Route.ROUTE_CLEAR]
        verdicts = [ILLICIT] * 3 + [LICIT] * 17 + [Verdict.VERDICT_INCONCLUSIVE]
        for case, verdict in zip(cleared, verdicts, strict=False):
            client.resolve_case(case, verdict)
        _, overview = client.get_overview()
        errors = overview.audit_errors
        assert (errors.count, errors.total, overview.agreement.total) == (3, 20, 0)
        assert server.metric("riskline_audit_error_rate_low") == pytest.approx(errors.low)
        assert overview.open_cases == len(audits) + 1 - 21

        [rescored] = client.score([transaction(REVIEW, id=cleared[-1].transaction_id)])
        raised = client.get_case(rescored.case_id).case
        assert (raised.id, raised.priority) == (cleared[-1].id, Priority.PRIORITY_NORMAL)
        assert raised.due_time.seconds < cleared[-1].due_time.seconds


@pytest.mark.parametrize(("hits", "total"), [(0, 1), (3, 20), (50, 50), (7, 4000)])
def test_the_interval_is_wilsons(hits, total):
    expected = binomtest(hits, total).proportion_ci(method="wilson")
    assert Rate(hits, total).interval == pytest.approx(tuple(expected), abs=1e-6)


def test_flags_can_open_cases_and_cases_fall_due(database_url):
    with Server(database_url, "--review-flags", "--case-due-hours", 0) as server:
        flagged, cleared = server.client.score([transaction(FLAG), transaction(CLEAR)])
        assert (flagged.route, cleared.case_id) == (Route.ROUTE_FLAG, "")
        assert [case.id for case in server.client.list_cases(overdue=True)] == [flagged.case_id]
        assert server.metric("riskline_overdue_cases") == 1

        server.client.resolve_case(flagged.case_id, ILLICIT)
        _, overview = server.client.get_overview()
        assert (overview.overdue_cases, overview.agreement.count) == (0, 1)
