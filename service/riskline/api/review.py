"""ReviewService."""

import asyncio
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from riskline.api import case_replies, replies
from riskline.api.calls import Context, Gate, Servicer, streaming, unary
from riskline.api.grpc.streams import OrderedStreams
from riskline.api.paging import read_page
from riskline.api.parts import Parts
from riskline.api.requests import count_rows, read_choice
from riskline.api.watch import watch
from riskline.domain import limits
from riskline.domain.cases import (
    DAY,
    Agreement,
    CaseFilter,
    CaseState,
    Command,
    Order,
    Priority,
    Verdict,
)
from riskline.domain.messages import read_time
from riskline.domain.roles import READERS, Caller, Role
from riskline.review import case_account, denials, evidence, labels, rules
from riskline.review.overview import Rate
from riskline.store.backends.database import Database
from riskline.store.log.cursors import position_of
from riskline.v1 import case_pb2
from riskline.v1 import review_pb2 as pb


def _change(name: str, rule: rules.Action, response: Any) -> Any:
    """The RPC that applies one rule to one case."""

    async def handler(servicer: "ReviewServicer", request: Any, caller: Caller) -> Any:
        case = await servicer._database.changing(
            servicer._desk.apply, rule, _command(request, caller)
        )
        return response(case=replies.case(case))

    handler.__name__ = name
    return unary(Role.REVIEWER)(handler)


class ReviewServicer(Servicer):
    def __init__(self, gate: Gate, parts: Parts, streams: OrderedStreams) -> None:
        super().__init__(gate)
        self._parts, self._desk, self._streams = parts, parts.desk, streams
        self._database = parts.database

    RenewLease = _change("RenewLease", rules.renew, pb.RenewLeaseResponse)
    CommentOnCase = _change("CommentOnCase", rules.comment, pb.CommentOnCaseResponse)
    EscalateCase = _change("EscalateCase", rules.escalate, pb.EscalateCaseResponse)
    ResolveCase = _change("ResolveCase", rules.resolve, pb.ResolveCaseResponse)
    ApproveCase = _change("ApproveCase", rules.approve, pb.ApproveCaseResponse)
    ReopenCase = _change("ReopenCase", rules.reopen, pb.ReopenCaseResponse)
    UpholdVerdict = _change("UpholdVerdict", rules.uphold, pb.UpholdVerdictResponse)

    @unary(Role.REVIEWER)
    async def ReleaseLease(
        self, request: pb.ReleaseLeaseRequest, caller: Caller
    ) -> pb.ReleaseLeaseResponse:
        if request.force:
            caller.require(Role.ADMIN)
        rule = rules.free if request.force else rules.release
        case = await self._database.changing(self._desk.apply, rule, _command(request, caller))
        return pb.ReleaseLeaseResponse(case=replies.case(case))

    @unary(Role.REVIEWER)
    async def OpenCase(self, request: pb.OpenCaseRequest, caller: Caller) -> pb.OpenCaseResponse:
        asked = request.decision_id, caller.acting_as(request.reviewer), request.note
        return pb.OpenCaseResponse(
            case=replies.case(await self._database.changing(self._desk.open, *asked))
        )

    @unary(Role.REVIEWER)
    async def ClaimCase(self, request: pb.ClaimCaseRequest, caller: Caller) -> pb.ClaimCaseResponse:
        command = _command(request, caller)
        wanted = CaseFilter(
            model=request.model,
            order=read_choice(request, "order", Order) or Order.MUTUAL_INFORMATION,
            priority=read_choice(request, "priority", Priority),
            audit=request.audit or None,
        )
        case = await (
            self._database.changing(self._desk.apply, rules.claim, command)
            if request.id
            else self._database.changing(self._desk.claim_next, wanted, command)
        )
        return pb.ClaimCaseResponse(case=replies.case(case) if case else None)

    @unary(*READERS)
    async def ListCases(self, request: pb.ListCasesRequest, _: Caller) -> pb.ListCasesResponse:
        day = read_time(request, "resolve_day")
        wanted = CaseFilter(
            (read_choice(request, "state", CaseState) or CaseState.OPEN,),
            request.model,
            read_choice(request, "order", Order) or Order.MUTUAL_INFORMATION,
            read_choice(request, "priority", Priority),
            request.transaction_id,
            request.holder,
            request.overdue,
            read_choice(request, "verdict", Verdict),
            request.reviewer,
            request.audit or None,
            Agreement.DISAGREES if request.disagreed else None,
            request.reopening,
            resolved=None if day is None else (day, day + DAY),
        )

        def fetch(last: str, limit: int) -> Iterator[tuple[case_pb2.Case, str]]:
            after = (Priority(int(last[0])), last[1:]) if last else None
            cases = self._desk.queue(wanted, after, limit)
            with self._database.read() as connection:
                leading = case_account.leading(connection, cases)
            for case in cases:
                yield case_replies.led_by(case, leading[case.id]), f"{case.priority}{case.id}"

        page, token = await read_page(request, wanted, fetch)
        return pb.ListCasesResponse(cases=page, next_page_token=token)

    @unary(*READERS)
    async def GetCase(self, request: pb.GetCaseRequest, _: Caller) -> pb.GetCaseResponse:
        def read() -> pb.GetCaseResponse:
            with self._database.read() as connection:
                return case_replies.account(case_account.of_case(connection, request.id))

        return await asyncio.to_thread(read)

    @unary(Role.REVIEWER)
    async def ResolveCases(
        self, request: pb.ResolveCasesRequest, caller: Caller
    ) -> pb.ResolveCasesResponse:
        command = Command(
            case_id="",
            actor=caller.acting_as(request.reviewer),
            request_id=request.request_id,
            note=request.note,
            verdict=read_choice(request, "verdict", Verdict),
        )
        settled = await self._database.changing(
            self._desk.resolve_together, dict(request.revisions), command
        )
        return pb.ResolveCasesResponse(cases=map(replies.case, settled))

    @unary(Role.ADMIN)
    async def DenyAddress(
        self, request: pb.DenyAddressRequest, caller: Caller
    ) -> pb.DenyAddressResponse:
        apply = partial(denials.apply, remove=request.remove, confirmed=request.confirm)
        case = await self._database.changing(apply, self._desk, _command(request, caller))
        return pb.DenyAddressResponse(case=replies.case(case))

    @unary(*READERS)
    async def ExportCase(
        self, request: pb.ExportCaseRequest, caller: Caller
    ) -> pb.ExportCaseResponse:
        actor = caller.acting_as(request.reviewer)
        return pb.ExportCaseResponse(
            evidence=await self._export(evidence.export_case, request.id, actor)
        )

    @unary(*READERS)
    async def ExportSubject(
        self, request: pb.ExportSubjectRequest, caller: Caller
    ) -> pb.ExportSubjectResponse:
        actor = caller.acting_as(request.reviewer)
        return pb.ExportSubjectResponse(
            evidence=await self._export(evidence.export_subject, request.subject_id, actor)
        )

    @streaming(Role.SCORER, *READERS)
    async def WatchEvents(self, request: pb.WatchEventsRequest, context: Context) -> None:
        caller = await self._gate.identify(context)
        database = self._database
        start = await asyncio.to_thread(position_of, database, request.cursor)
        await context.send_initial_metadata((("riskline-watching", "1"),))
        async for events in watch(database, start, caller, self._streams):
            await self._gate.confirm(caller)
            for event in events:
                await context.write(pb.WatchEventsResponse(event=replies.event(event)))

    @unary(*READERS)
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

    @unary(*READERS)
    async def ListLabels(self, request: pb.ListLabelsRequest, _: Caller) -> pb.ListLabelsResponse:
        model = limits.check_text("model", request.model, required=True)

        def verdicts(last_id: str, limit: int) -> Iterator[tuple[pb.Label, str]]:
            for case, inputs in labels.from_verdicts(self._database, model, last_id, limit):
                own = replies.case(case)
                label = pb.Label(case=own, verdict=own.verdict, create_time=own.resolve_time)
                label.transaction.CopyFrom(replies.transaction(inputs))
                label.decision_id = case.lead.id
                yield label, case.id

        def late(last_id: str, limit: int) -> Iterator[tuple[pb.Label, str]]:
            for own, inputs in labels.late(self._database, model, last_id, limit):
                label = pb.Label(
                    transaction=replies.transaction(inputs),
                    decision_id=own.decision_id,
                    verdict=replies.verdict(own.verdict),
                    create_time=replies.timestamp(own.create_time),
                )
                yield label, own.decision_id

        page, token = await read_page(
            request, (model, request.late), late if request.late else verdicts
        )
        return pb.ListLabelsResponse(labels=page, next_page_token=token)

    @unary(Role.REVIEWER)
    async def ImportLabels(
        self, request: pb.ImportLabelsRequest, caller: Caller
    ) -> pb.ImportLabelsResponse:
        count_rows("labels", len(request.labels))
        notices = [
            labels.Notice(x.id, read_choice(x, "verdict", Verdict), x.note) for x in request.labels
        ]
        added, unchanged, unknown, conflicts, ambiguous = await self._database.changing(
            labels.import_late, self._database, notices, caller.acting_as(request.reviewer)
        )
        response = pb.ImportLabelsResponse(
            added=added, unchanged=unchanged, unknown_ids=unknown, ambiguous_ids=ambiguous
        )
        for conflict in conflicts:
            response.conflicts.add(
                **conflict._asdict() | {"standing": replies.verdict(conflict.standing)}
            )
        return response

    @unary(*READERS)
    async def CompareOnLabels(
        self, request: pb.CompareOnLabelsRequest, _: Caller
    ) -> pb.CompareOnLabelsResponse:
        registry = self._parts.registry
        slot = registry.slot(request.model)
        serving = {"live": slot.live, "shadow": slot.shadow.model if slot.shadow else None}
        bundles = {
            role: model.bundle for role, model in serving.items() if model and not slot.is_graph
        }

        def compare() -> pb.CompareOnLabelsResponse:
            # Copies, so that callers never wait for these sweeps.
            models = [registry.opener.open(bundle, background=True) for bundle in bundles.values()]
            given, own = labels.compare(self._database, slot.name, models)
            versions = {
                role: pb.Marks(version=bundles[role].version, **marks._asdict())
                for role, marks in zip(bundles, own, strict=True)
            }
            return pb.CompareOnLabelsResponse(as_decided=pb.Marks(**given._asdict()), **versions)

        return await asyncio.to_thread(compare)

    async def _export(
        self, write: Callable[[Database, str, str, IO[bytes], int], None], key: str, actor: str
    ) -> bytes:
        limits.check_text("reviewer", actor)

        def export() -> bytes:
            # On disk until it is known to fit.
            with tempfile.TemporaryFile() as file:
                write(self._database, key, actor, file, limits.MESSAGE_BYTES - 16)
                file.seek(0)
                return file.read()

        return await asyncio.to_thread(export)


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
        getattr(request, "revision", 0),
    )


def _rate(rate: Rate) -> pb.Rate:
    low, high = rate.interval
    return pb.Rate(count=rate.hits, total=rate.total, low=low, high=high)
