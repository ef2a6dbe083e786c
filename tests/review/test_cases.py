import json
from datetime import timedelta

import pytest

from riskline.client import (
    CaseState,
    ConflictError,
    InvalidInputError,
    NotFoundError,
    Order,
    Priority,
    RequestReusedError,
    Verdict,
)
from riskline.v1 import review_pb2 as pb
from riskline.v1.review_pb2_grpc import ReviewServiceStub
from tests.support import accounts
from tests.support.accounts import CLEAR, NAMES, REVIEW, SCHEMA_ID, fresh_id, transaction
from tests.support.casework import history, open_case
from tests.support.server import eventually

ILLICIT, LICIT = Verdict.VERDICT_ILLICIT, Verdict.VERDICT_LICIT
KEYS = {
    Order.ORDER_MUTUAL_INFORMATION: lambda d: -d.mutual_information_percentile,
    Order.ORDER_PROBABILITY: lambda d: -d.illicit_probability,
    Order.ORDER_OLDEST: lambda d: 0,
}


def fill_queue(client, rows=120):
    made = client.score(accounts.packed(accounts.varied_rows(rows)), schema_id=SCHEMA_ID)
    queued = [decision for decision in made if decision.case_id]
    assert len(queued) >= 12
    return queued


@pytest.mark.parametrize("order", KEYS)
def test_listing_paging_and_claiming_all_follow_the_order(server, first, order):
    expected = [d.case_id for d in sorted(fill_queue(first), key=KEYS[order])]
    stub, request, paged = ReviewServiceStub(server.channel), pb.ListCasesRequest(page_size=5), []
    request.order = order
    while True:
        page = stub.ListCases(request)
        paged += [case.id for case in page.cases]
        # Resolving the last case seen must not shift the next page.
        first.resolve_case(paged[-1], LICIT)
        first.reopen_case(paged[-1])
        if not page.next_page_token:
            break
        request.page_token = page.next_page_token
    assert paged == expected
    assert [case.id for case in iter(lambda: first.claim_case(order=order), None)] == expected


def test_every_change_is_in_the_history_with_its_actor(first, second):
    case = first.claim_case(open_case(first).id)
    first.renew_lease(case)
    second.comment_on_case(case.id, "seen before")
    first.release_lease(case)
    second.escalate_case(case.id, note="large")
    second.resolve_case(second.claim_case(), ILLICIT, note="a mixer")
    resolved = first.resolve_case(first.reopen_case(case.id), Verdict.VERDICT_INCONCLUSIVE)

    assert (resolved.state, resolved.reviewer) == (CaseState.CASE_STATE_RESOLVED, "first")
    assert history(first, case) == [
        ("CASE_OPENED", ""),
        ("CASE_CLAIMED", "first"),
        ("LEASE_RENEWED", "first"),
        ("COMMENTED", "second"),
        ("LEASE_RELEASED", "first"),
        ("CASE_ESCALATED", "second"),
        ("CASE_CLAIMED", "second"),
        ("CASE_RESOLVED", "second"),
        ("CASE_REOPENED", "first"),
        ("CASE_RESOLVED", "first"),
    ]
    events = first.get_case(case.id).history
    assert (events[7].verdict, events[7].note) == (ILLICIT, "a mixer")
    times = [event.create_time.ToMicroseconds() for event in events]
    assert times == sorted(times)


def test_a_held_case_is_refused_to_everyone_else(first, second):
    case = first.claim_case(open_case(first).id)
    assert second.claim_case() is None
    for attempt in (second.claim_case, second.escalate_case, second.release_lease):
        with pytest.raises(ConflictError, match='held by "first" until'):
            attempt(case.id)
    with pytest.raises(ConflictError, match='held by "first"'):
        second.resolve_case(case, LICIT)
    assert [c.id for c in second.list_cases(holder="first")] == [case.id]


def test_a_verdict_on_a_lost_lease_is_refused_with_the_reason(first, second):
    case = first.claim_case(open_case(first).id, lease=timedelta(milliseconds=1))
    case.lease.id = case.lease.id or "expired before the reply"
    eventually(lambda: not first.get_case(case.id).case.HasField("lease"))
    with pytest.raises(ConflictError, match="expired at"):
        first.resolve_case(case.id, LICIT)

    taken = second.claim_case()
    with pytest.raises(ConflictError, match=r'lease is lost, and case .* is held by "second"'):
        first.resolve_case(case, LICIT)
    second.resolve_case(taken, ILLICIT)
    with pytest.raises(ConflictError, match='resolved as illicit by "second"'):
        first.resolve_case(case, LICIT)


def test_renewing_moves_the_expiry_and_keeps_the_lease(first):
    case = first.claim_case(open_case(first).id, lease=timedelta(minutes=5))
    renewed = first.renew_lease(case, lease=timedelta(hours=2))
    assert renewed.lease.id == case.lease.id
    assert 6800 < renewed.lease.expire_time.seconds - case.lease.expire_time.seconds < 7100


def test_an_escalated_case_comes_first_and_is_due_no_later(first):
    last = min(fill_queue(first), key=lambda decision: decision.mutual_information_percentile)
    before = first.get_case(last.case_id).case
    assert before.due_time.ToDatetime() - before.create_time.ToDatetime() == timedelta(hours=24)
    assert first.escalate_case(before).due_time == before.due_time
    assert [c.id for c in first.list_cases(priority=Priority.PRIORITY_ESCALATED)] == [before.id]
    assert first.claim_case().id == before.id


def test_a_retried_change_happens_once(server, first):
    case, other, request_id = open_case(first), open_case(first), fresh_id()
    stub, claim = ReviewServiceStub(server.channel), pb.ClaimCaseRequest(request_id=fresh_id())
    claim.reviewer = "first"
    assert stub.ClaimCase(claim) == stub.ClaimCase(claim)
    for _ in range(2):
        first.resolve_case(case.id, LICIT, request_id=request_id)
    assert [kind for kind, _ in history(first, case)][1:] == ["CASE_CLAIMED", "CASE_RESOLVED"]
    with pytest.raises(RequestReusedError):
        first.resolve_case(other.id, LICIT, request_id=request_id)


def test_a_transaction_has_one_open_case_even_through_reopening(first):
    case = open_case(first)
    [again] = first.score([transaction(CLEAR, id=case.transaction_id)])
    assert again.case_id == case.id
    first.resolve_case(first.get_case(case.id).case, LICIT)
    newer = open_case(first, id=case.transaction_id)
    assert newer.id != case.id
    with pytest.raises(ConflictError, match=f"newer open case; work on {newer.id}"):
        first.reopen_case(case)
    assert [c.id for c in first.list_cases(transaction_id=case.transaction_id)] == [newer.id]


def test_labels_are_the_final_conclusive_verdicts_with_their_inputs(first):
    cases = [open_case(first) for _ in range(4)]
    for case, verdict in zip(cases, [ILLICIT, Verdict.VERDICT_INCONCLUSIVE, LICIT], strict=False):
        first.resolve_case(case, verdict)
    first.reopen_case(cases[2])
    ours = {case.id for case in cases}
    [label] = [label for label in first.list_labels("ethereum") if label.case.id in ours]
    assert (label.case.id, label.case.verdict) == (cases[0].id, ILLICIT)
    assert dict(label.transaction.features) == pytest.approx(REVIEW, rel=1e-6)


def test_the_export_holds_every_decision_and_event_of_a_case(first):
    case = open_case(first, attributes={"memo": 'café "</script>"'})
    first.score([transaction(CLEAR, id=case.transaction_id)])
    first.resolve_case(first.get_case(case.id).case, ILLICIT, note="two\nlines")
    evidence = json.loads(first.export_case(case.id))

    opening, attached = evidence["decisions"]
    assert (opening["route"], attached["route"]) == ("REVIEW", "CLEAR")
    assert opening["transaction"]["attributes"] == {"memo": 'café "</script>"'}
    assert list(opening["transaction"]["features"]) == list(NAMES)
    assert [r["feature"] for r in opening["reasons"]] == [r.feature for r in case.decision.reasons]
    assert evidence["case"]["resolution"]["note"] == "two\nlines"
    kinds = [event["kind"] for event in evidence["history"]]
    assert kinds == ["CASE_OPENED", "DECISION_ATTACHED", "CASE_RESOLVED"]


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda c, i: c.resolve_case(i, 0), InvalidInputError, "verdict is unspecified"),
        (lambda c, i: c.resolve_case(i, 9), InvalidInputError, "verdict is 9"),
        (lambda c, i: c.comment_on_case(i, " "), InvalidInputError, "note is empty"),
        (lambda c, i: c.comment_on_case(i, "x" * 4097), InvalidInputError, "limit is 4,096"),
        (lambda c, i: c.comment_on_case(i, "a\0b"), InvalidInputError, "NUL"),
        (lambda c, i: c.claim_case(i, lease=timedelta(days=2)), InvalidInputError, "24 hours"),
        (lambda c, i: c.claim_case(lease=timedelta(0)), InvalidInputError, "more than 0"),
        (lambda c, i: c.renew_lease(i), ConflictError, "hold no lease"),
        (lambda c, i: c.approve_case(i), ConflictError, "awaits no approval"),
        (lambda c, i: c.reopen_case(i), ConflictError, "already open"),
        (lambda c, i: c.escalate_case("' OR 1=1 --"), NotFoundError, "no case has the id"),
    ],
)
def test_a_refused_change_leaves_no_trace(first, attempt, error, message):
    case = open_case(first)
    with pytest.raises(error, match=message):
        attempt(first, case.id)
    assert first.get_case(case.id).case == case
    assert history(first, case) == [("CASE_OPENED", "")]
