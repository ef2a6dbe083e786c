"""ScoringService."""

import asyncio
from collections.abc import AsyncIterator, Iterator

import grpc

from riskline.api import replies, requests
from riskline.api.calls import Context, Gate, Servicer, describe, streaming, unary
from riskline.api.grpc.streams import OrderedStreams
from riskline.api.paging import read_page
from riskline.api.parts import Parts
from riskline.domain import limits
from riskline.domain.decisions import Decision, Route
from riskline.domain.errors import InvalidInputError
from riskline.domain.roles import Caller, Role
from riskline.models import replay
from riskline.scoring.admission import Admission
from riskline.store.log import decisions
from riskline.v1 import decision_pb2
from riskline.v1 import scoring_pb2 as pb


class ScoringServicer(Servicer):
    def __init__(
        self, gate: Gate, parts: Parts, admission: Admission, streams: OrderedStreams
    ) -> None:
        super().__init__(gate)
        self._registry, self._scorer, self._database = parts.registry, parts.scorer, parts.database
        self._admission, self._streams = admission, streams
        self._replayer = replay.Replayer(parts.database, parts.registry.opener)
        # A replay can take a whole graph's memory.
        self._one_replay = asyncio.Lock()

    @unary(Role.SCORER)
    async def Score(self, request: pb.ScoreRequest, _: Caller) -> pb.ScoreResponse:
        response = pb.ScoreResponse()
        replies.add_decisions(response.decisions, await self._score(request))
        return response

    @streaming(Role.SCORER)
    async def ScoreStream(
        self, messages: AsyncIterator[pb.ScoreStreamRequest], context: Context
    ) -> None:
        caller = await self._gate.identify(context)

        async def admitted() -> AsyncIterator[pb.ScoreStreamRequest]:
            async for message in messages:
                await self._gate.confirm(caller)
                yield message

        await self._streams.serve(admitted(), lambda m: self._answer(m, caller), context.write)

    @unary(Role.SCORER)
    async def ScoreGraph(self, request: pb.ScoreGraphRequest, _: Caller) -> pb.ScoreGraphResponse:
        slot = self._registry.slot(request.model)
        if not slot.is_graph:
            raise InvalidInputError(
                f"model {slot.name} scores tables and takes no graph; use Score or a graph model"
            )
        limits.check_graph(len(request.nodes), len(request.edges))
        response = pb.ScoreGraphResponse()
        with self._admission.admit(len(request.nodes), request.ByteSize()):
            # A large graph takes seconds to read and to write, which other calls must not wait for.
            graph = await asyncio.to_thread(requests.read_graph_request, request, slot.schema)
            made = await self._scorer.score(slot, graph)
            await asyncio.to_thread(replies.add_decisions, response.decisions, made)
        return response

    @unary(Role.SCORER, Role.REVIEWER)
    async def GetDecision(
        self, request: pb.GetDecisionRequest, _: Caller
    ) -> pb.GetDecisionResponse:
        decision_id = limits.check_text("id", request.id, required=True)
        decision, inputs = await asyncio.to_thread(decisions.get, self._database, decision_id)
        return pb.GetDecisionResponse(
            decision=replies.decision(decision), transaction=replies.transaction(inputs)
        )

    @unary(Role.SCORER, Role.REVIEWER)
    async def ListDecisions(
        self, request: pb.ListDecisionsRequest, _: Caller
    ) -> pb.ListDecisionsResponse:
        wanted = decisions.DecisionFilter(
            limits.check_text("model", request.model),
            limits.check_text("transaction_id", request.transaction_id),
            limits.check_text("subject_id", request.subject_id),
            requests.read_choice(request, "route", Route),
            requests.read_time(request, "start_time"),
            requests.read_time(request, "end_time"),
        )

        def fetch(last_id: str, limit: int) -> Iterator[tuple[decision_pb2.Decision, str]]:
            for found in decisions.newest_first(self._database, wanted, last_id or None, limit):
                yield replies.decision(found), found.id

        page, token = await read_page(request, wanted, fetch)
        return pb.ListDecisionsResponse(decisions=page, next_page_token=token)

    @unary(Role.REVIEWER)
    async def ReplayDecision(
        self, request: pb.ReplayDecisionRequest, _: Caller
    ) -> pb.ReplayDecisionResponse:
        decision_id = limits.check_text("id", request.id, required=True)
        async with self._one_replay:
            stored, score = await asyncio.to_thread(self._replayer.replay, decision_id)
        return pb.ReplayDecisionResponse(
            matches=replay.matches(stored, score),
            stored=replies.decision(stored),
            replayed=replies.decision(stored._replace(score=score)),
        )

    async def _score(self, message: requests.ScoreMessage) -> list[Decision]:
        slot = self._registry.slot(message.model)
        with self._admission.admit(requests.count_rows(message), message.ByteSize()):
            request = requests.read_score_request(message, slot.schema, graph=slot.is_graph)
            return await self._scorer.score(slot, request)

    async def _answer(
        self, message: pb.ScoreStreamRequest, caller: Caller
    ) -> pb.ScoreStreamResponse:
        response = pb.ScoreStreamResponse(request_id=message.request_id[: limits.ID_BYTES])
        code = grpc.StatusCode.OK
        try:
            replies.add_decisions(response.decisions, await self._score(message))
        except Exception as error:
            code, response.status.message = describe(error, message)
        response.status.code = code.value[0]
        self._gate.metrics.stream_messages(code.name).inc()
        self._gate.log("ScoreStream", code, message, caller)
        return response
