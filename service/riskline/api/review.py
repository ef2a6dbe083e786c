"""ReviewService."""

import asyncio
import tempfile
from collections.abc import Iterator
from typing import Any

from riskline.api import replies
from riskline.api.calls import Context, Gate, Servicer, streaming, unary
from riskline.api.grpc.streams import OrderedStreams
from riskline.api.paging import read_page
from riskline.api.parts import Parts
from riskline.api.requests import read_choice
from riskline.api.watch import watch
from riskline.domain import limits
from riskline.domain.cases import CaseFilter, CaseState, Command, Order, Priority, Verdict
from riskline.domain.roles import Caller, Role
from riskline.review import evidence, rules
from riskline.review.overview import Rate
from riskline.store.log.cursors import position_of
from riskline.v1 import case_pb2
from riskline.v1 import review_pb2 as pb


def _change(name: str, rule: rules.Rule, response: Any) -> Any:
    """The RPC that applies one rule to one case."""

    async def handler(servicer: "ReviewServicer", request: Any, caller: Caller) -> Any:
        case = await servicer._desk.database.changing(
            servicer._desk.apply, rule, _command(request, caller)
        )
        return response(case=replies.case(case))

    handler.__name__ = name
    return unary(Role.REVIEWER)(handler)


class ReviewServicer(Servicer):
    def __init__(self, gate: Gate, parts: Parts, streams: OrderedStreams) -> None:
        super().__init__(gate)
        self._parts, self._desk, self._streams = parts, parts.desk, streams

    RenewLease = _change("RenewLease", rules.renew, pb.RenewLeaseResponse)
    ReleaseLease = _change("ReleaseLease", rules.release, pb.ReleaseLeaseResponse)
    CommentOnCase = _change("CommentOnCase", rules.comment, pb.CommentOnCaseResponse)
    EscalateCase = _change("EscalateCase", rules.escalate, pb.EscalateCaseResponse)
    ResolveCase = _change("ResolveCase", rules.resolve, pb.ResolveCaseResponse)
    ApproveCase = _change("ApproveCase", rules.approve, pb.ApproveCaseResponse)
    ReopenCase = _change("ReopenCase", rules.reopen, pb.ReopenCaseResponse)

    @unary(Role.REVIEWER)
    async def ClaimCase(self, request: pb.ClaimCaseRequest, caller: Caller) -> pb.ClaimCaseResponse:
        command = _command(request, caller)
        wanted = CaseFilter(
            model=request.model,
            order=read_choice(request, "order", Order) or Order.MUTUAL_INFORMATION,
            priority=read_choice(request, "priority", Priority),
        )
        case = await (
            self._desk.database.changing(self._desk.apply, rules.claim, command)
            if request.id
            else self._desk.database.changing(self._desk.claim_next, wanted, command)
        )
        return pb.ClaimCaseResponse(case=replies.case(case) if case else None)

    @unary(Role.REVIEWER)
    async def ListCases(self, request: pb.ListCasesRequest, _: Caller) -> pb.ListCasesResponse:
        wanted = CaseFilter(
            read_choice(request, "state", CaseState) or CaseState.OPEN,
            request.model,
            read_choice(request, "order", Order) or Order.MUTUAL_INFORMATION,
            read_choice(request, "priority", Priority),
            request.transaction_id,
            request.holder,
            request.overdue,
            read_choice(request, "verdict", Verdict),
        )

        def fetch(last: str, limit: int) -> Iterator[tuple[case_pb2.Case, str]]:
            after = (Priority(int(last[0])), last[1:]) if last else None
            for case in self._desk.queue(wanted, after, limit):
                yield replies.case(case), f"{case.priority}{case.id}"

        page, token = await read_page(request, wanted, fetch)
        return pb.ListCasesResponse(cases=page, next_page_token=token)

    @unary(Role.REVIEWER)
    async def GetCase(self, request: pb.GetCaseRequest, _: Caller) -> pb.GetCaseResponse:
        found = await asyncio.to_thread(evidence.recent, self._parts.database, request.id)
        return pb.GetCaseResponse(
            case=replies.case(found.case),
            transaction=replies.transaction(found.inputs),
            history=map(replies.event, found.history),
        )

    @unary(Role.REVIEWER)
    async def ExportCase(self, request: pb.ExportCaseRequest, _: Caller) -> pb.ExportCaseResponse:
        def export() -> pb.ExportCaseResponse:
            # On disk until it is known to fit.
            with tempfile.TemporaryFile() as file:
                evidence.export(self._parts.database, request.id, file, limits.MESSAGE_BYTES - 16)
                file.seek(0)
                return pb.ExportCaseResponse(evidence=file.read())

        return await asyncio.to_thread(export)

    @streaming(Role.SCORER, Role.REVIEWER)
    async def WatchEvents(self, request: pb.WatchEventsRequest, context: Context) -> None:
        caller = await self._gate.identify(context)
        database = self._parts.database
        start = await asyncio.to_thread(position_of, database, request.cursor)
        await context.send_initial_metadata((("riskline-watching", "1"),))
        async for events in watch(database, start, caller, self._streams):
            await self._gate.confirm(caller)
            for event in events:
                await context.write(pb.WatchEventsResponse(event=replies.event(event)))

    @unary(Role.REVIEWER)
    async def GetOverview(
        self, request: pb.GetOverviewRequest, _: Caller
    ) -> pb.GetOverviewResponse:
        return pb.GetOverviewResponse(
            models=[
                pb.ModelOverview(
                    model=model,
                    open_cases=backlog.open_cases,
                    awaiting_approval_cases=backlog.awaiting_approval_cases,
                    overdue_cases=backlog.overdue_cases,
                    oldest_open_time=replies.timestamp(backlog.oldest_open_time),
                    agreement=_rate(agreement),
                    audit_errors=_rate(audit_errors),
                )
                for model, (backlog, agreement, audit_errors) in (
                    await asyncio.to_thread(self._parts.overview)
                ).items()
            ]
        )

    @unary(Role.REVIEWER)
    async def ListLabels(self, request: pb.ListLabelsRequest, _: Caller) -> pb.ListLabelsResponse:
        def fetch(last_id: str, limit: int) -> Iterator[tuple[pb.Label, str]]:
            for case, inputs in self._desk.labels(request.model, last_id, limit):
                label = pb.Label(case=replies.case(case), transaction=replies.transaction(inputs))
                yield label, case.id

        page, token = await read_page(request, request.model, fetch)
        return pb.ListLabelsResponse(labels=page, next_page_token=token)


def _command(request: Any, caller: Caller) -> Command:
    fields = request.DESCRIPTOR.fields_by_name
    timed = "lease_duration" in fields and request.HasField("lease_duration")
    return Command(
        request.id,
        caller.acting_as(request.reviewer),
        request.request_id,
        getattr(request, "note", ""),
        getattr(request, "lease_id", ""),
        read_choice(request, "verdict", Verdict) if "verdict" in fields else None,
        request.lease_duration.seconds + request.lease_duration.nanos / 1e9 if timed else None,
    )


def _rate(rate: Rate) -> pb.Rate:
    low, high = rate.interval
    return pb.Rate(count=rate.hits, total=rate.total, low=low, high=high)
