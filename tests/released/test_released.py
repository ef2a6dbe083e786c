"""What a release wrote from invented data, opened by today's code."""

from google.protobuf.json_format import MessageToDict, ParseDict

from riskline.v1 import review_pb2, review_pb2_grpc, scoring_pb2, scoring_pb2_grpc
from tests.support.server import Server


def repeat(server, method, request):
    scoring = hasattr(scoring_pb2, f"{method}Request")
    stub = scoring_pb2_grpc.ScoringServiceStub if scoring else review_pb2_grpc.ReviewServiceStub
    message = getattr(scoring_pb2 if scoring else review_pb2, f"{method}Request")()
    return MessageToDict(getattr(stub(server.channel), method)(ParseDict(request, message)))


def as_then(now, then):
    """Without the fields that were added since."""
    if isinstance(then, dict):
        return {name: as_then(now.get(name), value) for name, value in then.items()}
    if isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


def test_every_call_can_be_retried_and_every_decision_replayed(released):
    with Server(released.url, *released.models) as server:
        for method, request, reply in released.calls:
            again = repeat(server, method, request)
            # A repeated change returns its case as it stands now, which GetCase checks.
            if method.startswith(("Score", "Get")):
                assert as_then(again, reply) == reply

        stored = [request["id"] for method, request, _ in released.calls if method == "GetDecision"]
        assert [decision.id for decision in server.client.list_decisions()] == stored
        assert all(server.client.replay_decision(one).matches for one in stored)
