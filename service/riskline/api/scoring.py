"""ScoringService."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TypeVar

import grpc

from riskline.api import replies, requests
from riskline.api.calls import Context, Gate, Servicer, describe, streaming, unary
from riskline.api.grpc.streams import OrderedStreams
from riskline.api.paging import read_page
from riskline.api.parts import Parts
from riskline.domain import limits
from riskline.domain.batches import Call
from riskline.domain.decisions import Cause, Route
from riskline.domain.errors import InvalidInputError
from riskline.domain.messages import read_time
from riskline.domain.roles import READERS, Caller, Role
from riskline.models import replay
from riskline.review import waiting
from riskline.scoring.admission import Admission
from riskline.store.log import decisions
from riskline.telemetry import traces
from riskline.v1 import case_pb2, decision_pb2
from riskline.v1 import scoring_pb2 as pb

_MOST_ROWS_ON_THE_LOOP = 1024

_Result = TypeVar("_Result")


async def off_the_loop(rows: int, function: Callable[..., _Result], *arguments: object) -> _Result:
    """A large call takes long to read and to answer, which other calls must not wait for."""
    if rows > _MOST_ROWS_ON_THE_LOOP:
        return await asyncio.to_thread(function, *arguments)
    return function(*arguments)


class ScoringServicer(Servicer):
    def __init__(
        self, gate: Gate, parts: Parts, admission: Admission, streams: OrderedStreams
    ) -> None:
        super().__init__(gate)
        self._registry, self._scorer, self._database = parts.registry, parts.scorer, parts.database
        self._admission, self._streams, self._desk = admission, streams, parts.desk
        self._ledger = parts.ledger
        self._replayer = replay.Replayer(parts.database, parts.registry.opener)
        # A replay can take a whole graph's memory.
        self._one_replay = asyncio.Lock()

    @unary(Role.SCORER)
    async def Score(self, request: pb.ScoreRequest, _: Caller) -> bytes:
        return await self._score(request)

    @streaming(Role.SCORER)
    async def ScoreStream(
        self, messages: AsyncIterator[pb.ScoreStreamRequest], context: Context
    ) -> None:
        caller = await self._gate.identify(context)

        async def admitted() -> AsyncIterator[pb.ScoreStreamRequest]:
            async for message in messages:
                await self._gate.confirm(caller)
                yield message
                # Or an idle stream would keep its last one.
                del message

        await self._streams.serve(admitted(), lambda m: self._answer(m, caller), context.write)

    @unary(Role.SCORER)
    async def ScoreGraph(self, request: pb.ScoreGraphRequest, _: Caller) -> bytes:
        slot = self._registry.slot(request.model)
        if not slot.is_graph:
            raise InvalidInputError(
                f"model {slot.name} scores tables and takes no graph; use Score or a graph model"
            )
        limits.check_graph(len(request.nodes), len(request.edges))
        rows = len(request.nodes) + len(request.edges)
        with self._admission.admit(len(request.nodes), request.ByteSize()):
            call = await off_the_loop(rows, requests.read_graph_call, request, slot)
            return await self._decide(call)

    @unary(Role.SCORER, *READERS)
    async def GetDecision(
        self, request: pb.GetDecisionRequest, caller: Caller
    ) -> pb.GetDecisionResponse:
        decision_id = limits.check_text("id", request.id, required=True)
        return await asyncio.to_thread(self._decision, decision_id, caller)

    @unary(Role.SCORER, *READERS)
    async def ListDecisions(
        self, request: pb.ListDecisionsRequest, _: Caller
    ) -> pb.ListDecisionsResponse:
        wanted = decisions.DecisionFilter(
            limits.check_text("model", request.model),
            limits.check_text("transaction_id", request.transaction_id),
            limits.check_text("subject_id", request.subject_id),
            requests.read_choice(request, "route", Route),
            read_time(request, "start_time"),
            read_time(request, "end_time"),
        )

        def fetch(last_id: str, limit: int) -> Iterator[tuple[decision_pb2.Decision, str]]:
            for found in decisions.newest_first(self._database, wanted, last_id or None, limit):
                yield replies.decision(found), found.id

        page, token = await read_page(request, wanted, fetch)
        return pb.ListDecisionsResponse(decisions=page, next_page_token=token)

    @unary(*READERS)
    async def ReplayDecision(
        self, request: pb.ReplayDecisionRequest, _: Caller
    ) -> pb.ReplayDecisionResponse:
        decision_id = limits.check_text("id", request.id, required=True)
        async with self._one_replay:
            stored, replayed = await asyncio.to_thread(self._replayer.replay, decision_id)
        return pb.ReplayDecisionResponse(
            matches=replay.matches(stored, replayed),
            stored=replies.decision(stored),
            replayed=replies.decision(replayed),
        )

    def _decision(self, decision_id: str, caller: Caller) -> pb.GetDecisionResponse:
        decision, inputs = decisions.get(self._database, decision_id)
        outcome, case, label, withdrawn = self._desk.outcome(decision)
        if label and caller.role is Role.SCORER:
            label = label._replace(note="")
        response = pb.GetDecisionResponse(
            late_label=replies.late_label(label),
            decision=replies.decision(decision),
            transaction=replies.transaction(inputs),
            outcome=case_pb2.Outcome.Value(f"OUTCOME_{outcome}"),
            withdrawn=withdrawn,
        )
        if Cause.WAITING in decision.score.causes:
            later, response.waits_for = waiting.standing(self._ledger, decision)
            if later:
                response.later_decision.CopyFrom(replies.decision(later))
        if (
            case
            and (final := case.resolution)
            and (moment := replies.timestamp(final.resolve_time))
        ):
            response.verdict = replies.verdict(final.verdict)
            response.resolve_time.CopyFrom(moment)
        return response

    async def _score(self, message: requests.ScoreMessage) -> bytes:
        slot = self._registry.slot(message.model)
        rows = requests.count_rows("transactions", len(message.transactions))
        with self._admission.admit(rows, message.ByteSize()):
            # Messages of one stream reach a graph model in their order, parents first.
            size = 0 if slot.is_graph else rows
            call = await off_the_loop(size, requests.read_score_call, message, slot)
            return await self._decide(call)

    async def _decide(self, call: Call) -> bytes:
        made = await self._scorer.score(call)
        traces.stages(call.stages)
        return await off_the_loop(len(made), replies.decisions, made)

    async def _answer(self, message: pb.ScoreStreamRequest, caller: Caller) -> bytes:
        response = pb.ScoreStreamResponse(request_id=message.request_id[: limits.ID_BYTES])
        code, decided = grpc.StatusCode.OK, b""
        try:
            decided = await self._score(message)
        except Exception as error:
            code, response.status.message = describe(error, message)
        response.status.code = code.value[0]
        self._gate.metrics.stream_messages(code.name).inc()
        self._gate.log("ScoreStream", code, message, caller)
        return decided + response.SerializeToString()
