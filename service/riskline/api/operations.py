"""The one set of operations that both fronts offer, found from the protos' descriptors."""

from collections.abc import Iterator

from google.protobuf import descriptor_pool, message_factory

from riskline.api.calls import ADMITTED_CALLS, Gate, Operation, Servicer
from riskline.api.grpc.streams import OrderedStreams
from riskline.api.parts import Parts
from riskline.api.services import services
from riskline.scoring.admission import Admission

DRAIN_SECONDS = 20
MAX_CONCURRENT_CALLS = 4096
_WATCHED_CODES = ("OK", "RESOURCE_EXHAUSTED", "UNAVAILABLE", "INTERNAL")


class Operations:
    def __init__(self, parts: Parts, max_pending_rows: int) -> None:
        admission, self.streams = Admission(max_pending_rows), OrderedStreams()
        self.gate = Gate(parts.keyring, parts.metrics, admission)
        self.by_service = {
            name: list(bind(name, servicer))
            for name, servicer in services(self.gate, parts, admission, self.streams).items()
        }
        parts.metrics.offered(sorted(ADMITTED_CALLS), _WATCHED_CODES)

    def unary(self) -> list[Operation]:
        return [
            operation
            for operations in self.by_service.values()
            for operation in operations
            if not (operation.method.client_streaming or operation.method.server_streaming)
        ]


def bind(service: str, servicer: Servicer) -> Iterator[Operation]:
    """An RPC that has no handler, or whose handler states no roles, stops the start."""
    for method in descriptor_pool.Default().FindServiceByName(service).methods:
        handler = getattr(servicer, method.name)
        request_type = message_factory.GetMessageClass(method.input_type)
        path = f"/{service}/{method.name}"
        yield Operation(method.name, path, method, request_type, handler.roles, handler)
