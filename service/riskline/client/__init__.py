"""A typed client whose retries are safe.

    with Client("127.0.0.1:50051") as client:
        [decision] = client.score([Transaction(id="0xabc", features={...})])

Calls that change anything carry a request id, so repeating one never does its work twice.
"""

from riskline.client._connection import Tls
from riskline.client._models import ModelCalls as _ModelCalls
from riskline.client._policy import PolicyCalls as _PolicyCalls
from riskline.client._review import ReviewCalls as _ReviewCalls
from riskline.client._scoring import ScoringCalls as _ScoringCalls
from riskline.client._scoring import pack
from riskline.client._transfers import TransferCalls as _TransferCalls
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
from riskline.v1.case_pb2 import (
    Case,
    CaseState,
    Event,
    EventKind,
    Order,
    Outcome,
    Priority,
    Verdict,
)
from riskline.v1.decision_pb2 import Cause, Decision, GraphMode, Route, Transaction
from riskline.v1.ledger_pb2 import Asset
from riskline.v1.models_pb2 import Model
from riskline.v1.policy_pb2 import ListEntry, ListKind
from riskline.v1.review_pb2 import LateLabel
from riskline.v1.scoring_pb2 import ScoreStreamRequest
from riskline.v1.transfer_pb2 import Direction, Source, Transfer, TransferKind

__all__ = [
    "Asset",
    "Case",
    "CaseState",
    "Cause",
    "Client",
    "ConflictError",
    "Decision",
    "Direction",
    "Event",
    "EventKind",
    "GraphMode",
    "InvalidInputError",
    "LateLabel",
    "ListEntry",
    "ListKind",
    "Model",
    "NotFoundError",
    "Order",
    "Outcome",
    "OverloadedError",
    "PermissionDeniedError",
    "Priority",
    "RequestReusedError",
    "RisklineError",
    "Route",
    "ScoreStreamRequest",
    "Source",
    "Tls",
    "Transaction",
    "Transfer",
    "TransferKind",
    "UnauthenticatedError",
    "UnavailableError",
    "Verdict",
    "pack",
]


class Client(_ScoringCalls, _TransferCalls, _PolicyCalls, _ReviewCalls, _ModelCalls):
    """Safe to share between threads.

    `timeout` bounds each attempt, in seconds. A call is repeated up to `retries` times, with
    growing pauses, while the service is unreachable, overloaded or too slow. `reviewer` is the name
    for the audit trail where the service has no API keys.
    """
