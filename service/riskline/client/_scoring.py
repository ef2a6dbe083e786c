"""Calls of ScoringService."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import grpc
import numpy as np
from google.protobuf.timestamp_pb2 import Timestamp
from numpy.typing import ArrayLike

from riskline.client._connection import Connection
from riskline.domain.errors import InvalidInputError
from riskline.v1 import scoring_pb2 as pb
from riskline.v1.decision_pb2 import Decision, Route, Transaction


def pack(values: ArrayLike) -> bytes:
    """Encodes one row, in the model's feature order, for `Transaction.packed_features`."""
    # An overflow becomes infinity, which the service refuses by name.
    with np.errstate(over="ignore"):
        return np.asarray(values, dtype="<f4").tobytes()


class ScoringCalls(Connection):
    def score(
        self,
        transactions: Iterable[Transaction],
        *,
        model: str = "",
        schema_id: str = "",
        explain: bool = False,
        request_id: str = "",
    ) -> Sequence[Decision]:
        """Give your own `request_id` to stay safe across a restart of your program too."""
        request = pb.ScoreRequest(
            request_id=request_id,
            model=model,
            transactions=transactions,
            schema_id=schema_id,
            explain=explain,
        )
        return list(self._call(self._scoring.Score, request).decisions)

    def score_graph(
        self,
        nodes: Iterable[Transaction],
        edges: Iterable[tuple[str, str]],
        *,
        model: str = "",
        schema_id: str = "",
        explain: bool = False,
        request_id: str = "",
    ) -> Sequence[Decision]:
        """An edge is the id of the paying transaction, then that of the spending one."""
        request = pb.ScoreGraphRequest(
            request_id=request_id, model=model, nodes=nodes, schema_id=schema_id, explain=explain
        )
        for source_id, target_id in edges:
            request.edges.add(source_id=source_id, target_id=target_id)
        return list(self._call(self._scoring.ScoreGraph, request).decisions)

    def score_stream(
        self, requests: Iterable[pb.ScoreStreamRequest]
    ) -> Iterator[pb.ScoreStreamResponse]:
        """Yields a response for each request, in order.

        A broken stream raises, and is not repeated: resend the unanswered requests with their ids.
        """
        mistakes: list[str] = []

        # gRPC reads the requests on a thread of its own, and hides what is raised there.
        def checked() -> Iterator[pb.ScoreStreamRequest]:
            for request in requests:
                if not isinstance(request, pb.ScoreStreamRequest):
                    mistakes.append(type(request).__name__)
                    return
                yield request

        responses = self._scoring.ScoreStream(checked(), metadata=self._metadata)
        try:
            yield from responses
            if mistakes:
                raise InvalidInputError(
                    f"score_stream was given a {mistakes[0]}; "
                    "give ScoreStreamRequest(transactions=[...])"
                )
        except grpc.RpcError as failure:
            raise self._error(failure) from failure
        finally:
            responses.cancel()

    def get_decision(self, decision_id: str) -> pb.GetDecisionResponse:
        """With its inputs, and its outcome as it stands."""
        return self._call(self._scoring.GetDecision, pb.GetDecisionRequest(id=decision_id))

    def replay_decision(self, decision_id: str) -> pb.ReplayDecisionResponse:
        return self._call(self._scoring.ReplayDecision, pb.ReplayDecisionRequest(id=decision_id))

    def list_decisions(
        self,
        *,
        model: str = "",
        transaction_id: str = "",
        subject_id: str = "",
        route: Route.ValueType = Route.ROUTE_UNSPECIFIED,
        start_time: datetime | None = None,
        end_time: datetime | None = None,
    ) -> Iterator[Decision]:
        """Yields every match, newest first. Times must carry a time zone."""
        request = pb.ListDecisionsRequest(
            model=model,
            transaction_id=transaction_id,
            subject_id=subject_id,
            route=route,
            start_time=timestamp("start_time", start_time),
            end_time=timestamp("end_time", end_time),
        )
        for page in self._pages(self._scoring.ListDecisions, request):
            yield from page.decisions


def timestamp(name: str, moment: datetime | None) -> Timestamp | None:
    if moment is None:
        return None
    if moment.tzinfo is None:
        raise InvalidInputError(f"{name} has no time zone; give one, such as datetime.UTC")
    stamp = Timestamp()
    stamp.FromDatetime(moment)
    return stamp
