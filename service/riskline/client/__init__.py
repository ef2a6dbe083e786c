"""A typed client whose retries are safe.

    with Client("127.0.0.1:50051") as client:
        [decision] = client.score([Transaction(id="0xabc", features={...})])

Calls that change anything carry a request id, so repeating one never does its work twice.
"""

from riskline.client._connection import Tls
from riskline.client._models import ModelCalls as _ModelCalls
from riskline.client._review import ReviewCalls as _ReviewCalls
from riskline.client._scoring import ScoringCalls as _ScoringCalls
from riskline.client._scoring import pack
from riskline.domain.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
    PermissionDeniedError,
    RequestReusedError,
    RisklineError,
    UnauthenticatedError,
    UnavailableError,
)
from riskline.v1.case_pb2 import Case, CaseState, Event, EventKind, Order, Priority, Verdict
from riskline.v1.decision_pb2 import Cause, Decision, GraphMode, Route, Transaction
from riskline.v1.models_pb2 import Model
from riskline.v1.scoring_pb2 import ScoreStreamRequest

__all__ = [
    "Case",
    "CaseState",
    "Cause",
    "Client",
    "ConflictError",
    "Decision",
    "Event",
    "EventKind",
    "GraphMode",
    "InvalidInputError",
    "Model",
    "NotFoundError",
    "Order",
    "OverloadedError",
    "PermissionDeniedError",
    "Priority",
    "RequestReusedError",
    "RisklineError",
    "Route",
    "ScoreStreamRequest",
    "Tls",
    "Transaction",
    "UnauthenticatedError",
    "UnavailableError",
    "Verdict",
    "pack",
]


class Client(_ScoringCalls, _ReviewCalls, _ModelCalls):
    """Safe to share between threads.

    `timeout` bounds each attempt, in seconds. A call is repeated up to `retries` times, with
    growing pauses, while the service is unreachable, overloaded or too slow. `reviewer` is the name
    for the audit trail where the service has no API keys.
    """
