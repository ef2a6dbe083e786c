"""Calls of ReviewService."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import grpc

from riskline.client._connection import Connection
from riskline.client._scoring import timestamp
from riskline.v1 import review_pb2 as pb
from riskline.v1.case_pb2 import Case, CaseState, Event, Order, Priority, Verdict


class ReviewCalls(Connection):
    """A change takes a case or its id. Given the case from `claim_case`, it needs that lease.

    A verdict is refused if that case has changed since it was read. So is any other change that
    is given `revision=case.revision`.
    """

    def list_cases(
        self,
        *,
        state: CaseState.ValueType = CaseState.CASE_STATE_OPEN,
        model: str = "",
        order: Order.ValueType = Order.ORDER_MUTUAL_INFORMATION,
        priority: Priority.ValueType = Priority.PRIORITY_UNSPECIFIED,
        transaction_id: str = "",
        holder: str = "",
        overdue: bool = False,
        verdict: Verdict.ValueType = Verdict.VERDICT_UNSPECIFIED,
        reviewer: str = "",
        audit: bool = False,
        disagreed: bool = False,
        reopening: bool = False,
        resolve_day: datetime | None = None,
    ) -> Iterator[Case]:
        """Yields every match, by priority and then by `order`."""
        request = pb.ListCasesRequest(
            state=state,
            model=model,
            order=order,
            priority=priority,
            transaction_id=transaction_id,
            holder=holder,
            overdue=overdue,
            verdict=verdict,
            reviewer=reviewer,
            audit=audit,
            disagreed=disagreed,
            reopening=reopening,
            resolve_day=timestamp("resolve_day", resolve_day),
        )
        for page in self._pages(self._review.ListCases, request):
            yield from page.cases

    def get_case(self, case_id: str) -> pb.GetCaseResponse:
        return self._call(self._review.GetCase, pb.GetCaseRequest(id=case_id))

    def export_case(self, case_id: str) -> bytes:
        """The case's whole evidence, as a JSON file."""
        request = pb.ExportCaseRequest(id=case_id, reviewer=self._reviewer)
        return self._call(self._review.ExportCase, request).evidence

    def export_subject(self, subject_id: str) -> bytes:
        """The evidence on a customer or address, as a JSON file."""
        request = pb.ExportSubjectRequest(subject_id=subject_id, reviewer=self._reviewer)
        return self._call(self._review.ExportSubject, request).evidence

    def open_case(self, decision_id: str, *, note: str = "") -> Case:
        """Returns the decision's case, which is new unless it had one."""
        request = pb.OpenCaseRequest(decision_id=decision_id, reviewer=self._reviewer, note=note)
        return self._call(self._review.OpenCase, request).case

    def claim_case(
        self,
        case_id: str = "",
        *,
        order: Order.ValueType = Order.ORDER_MUTUAL_INFORMATION,
        model: str = "",
        priority: Priority.ValueType = Priority.PRIORITY_UNSPECIFIED,
        lease: timedelta | None = None,
        audit: bool = False,
    ) -> Case | None:
        """Without an id, takes the next free case; None if there is none."""
        case = self._change(
            "ClaimCase",
            case_id,
            order=order,
            model=model,
            priority=priority,
            lease_duration=lease,
            audit=audit,
        )
        return case if case.id else None

    def renew_lease(self, case: Case | str, *, lease: timedelta | None = None) -> Case:
        return self._change("RenewLease", case, lease_duration=lease)

    def release_lease(self, case: Case | str, *, force: bool = False) -> Case:
        """With `force`, an admin frees a case whoever holds it."""
        return self._change("ReleaseLease", case, force=force)

    def comment_on_case(self, case: Case | str, note: str) -> Case:
        return self._change("CommentOnCase", case, note=note)

    def escalate_case(self, case: Case | str, *, note: str = "", revision: int = 0) -> Case:
        return self._change("EscalateCase", case, note=note, revision=revision)

    def resolve_case(
        self,
        case: Case | str,
        verdict: Verdict.ValueType,
        *,
        note: str = "",
        request_id: str = "",
        revision: int = 0,
    ) -> Case:
        return self._change(
            "ResolveCase",
            case,
            verdict=verdict,
            note=note,
            request_id=request_id,
            revision=revision or (case.revision if isinstance(case, Case) else 0),
        )

    def resolve_cases(
        self,
        cases: Iterable[Case],
        verdict: Verdict.ValueType,
        *,
        note: str = "",
        request_id: str = "",
    ) -> Sequence[Case]:
        """Gives all of them the verdict or, if one has changed since it was read, none."""
        request = pb.ResolveCasesRequest(
            request_id=request_id,
            revisions={case.id: case.revision for case in cases},
            reviewer=self._reviewer,
            note=note,
            verdict=verdict,
        )
        return list(self._call(self._review.ResolveCases, request).cases)

    def deny_address(
        self, case: Case | str, *, note: str = "", remove: bool = False, confirm: bool = False
    ) -> Case:
        """After an illicit verdict. `remove` undoes it, and `confirm` answers a refusal."""
        return self._change("DenyAddress", case, note=note, remove=remove, confirm=confirm)

    def approve_case(self, case: Case | str, *, note: str = "", revision: int = 0) -> Case:
        """Given a case, fails if its verdict has changed since it was read."""
        seen = case.verdict if isinstance(case, Case) else None
        return self._change("ApproveCase", case, note=note, verdict=seen, revision=revision)

    def reopen_case(self, case: Case | str, *, note: str = "", revision: int = 0) -> Case:
        return self._change("ReopenCase", case, note=note, revision=revision)

    def uphold_verdict(self, case: Case | str, *, note: str = "", revision: int = 0) -> Case:
        return self._change("UpholdVerdict", case, note=note, revision=revision)

    def watch_events(self, cursor: str = "") -> Iterator[Event]:
        """Yields each event after `cursor` once, for ever, and reconnects by itself.

        Save `event.cursor` once you have handled an event, to go on there after your own restart.
        """
        attempt = 0
        while True:
            request = pb.WatchEventsRequest(cursor=cursor)
            responses = self._review.WatchEvents(request, metadata=self._metadata)
            try:
                # Headers come as soon as the service has accepted the cursor.
                if any(name == "riskline-watching" for name, _ in responses.initial_metadata()):
                    attempt = 0
                for response in responses:
                    cursor = response.event.cursor
                    yield response.event
            except grpc.RpcError as failure:
                self._pause_or_raise(failure, attempt)
                attempt += 1
            finally:
                responses.cancel()

    def get_overview(self) -> Sequence[pb.ModelOverview]:
        return list(self._call(self._review.GetOverview, pb.GetOverviewRequest()).models)

    def list_labels(self, model: str, *, late: bool = False) -> Iterator[pb.Label]:
        """Yields every final licit or illicit verdict, or every late label, with its inputs."""
        request = pb.ListLabelsRequest(model=model, late=late)
        for page in self._pages(self._review.ListLabels, request):
            yield from page.labels

    def import_labels(self, labels: Iterable[pb.LateLabel]) -> pb.ImportLabelsResponse:
        request = pb.ImportLabelsRequest(labels=labels, reviewer=self._reviewer)
        return self._call(self._review.ImportLabels, request)

    def compare_on_labels(self, model: str = "") -> pb.CompareOnLabelsResponse:
        return self._call(self._review.CompareOnLabels, pb.CompareOnLabelsRequest(model=model))

    def _change(self, method: str, case: Case | str, **fields: Any) -> Case:
        request = getattr(pb, f"{method}Request")(reviewer=self._reviewer, **fields)
        request.id = case if isinstance(case, str) else case.id
        if isinstance(case, Case) and hasattr(request, "lease_id"):
            request.lease_id = case.lease.id
        changed: Case = self._call(getattr(self._review, method), request).case
        return changed
