"""Every service that the fronts offer."""

from riskline.api.calls import Gate, Servicer
from riskline.api.grpc.streams import OrderedStreams
from riskline.api.models import ModelServicer
from riskline.api.parts import Parts
from riskline.api.policy import PolicyServicer
from riskline.api.review import ReviewServicer
from riskline.api.scoring import ScoringServicer
from riskline.api.transfers import TransferServicer
from riskline.scoring.admission import Admission


def services(
    gate: Gate, parts: Parts, admission: Admission, streams: OrderedStreams
) -> dict[str, Servicer]:
    """By full name. A servicer's handlers have the names of the RPCs."""
    return {
        "riskline.v1.ScoringService": ScoringServicer(gate, parts, admission, streams),
        "riskline.v1.ReviewService": ReviewServicer(gate, parts, streams),
        "riskline.v1.ModelService": ModelServicer(gate, parts),
        "riskline.v1.TransferService": TransferServicer(gate, parts, admission),
        "riskline.v1.PolicyService": PolicyServicer(gate, parts),
    }
