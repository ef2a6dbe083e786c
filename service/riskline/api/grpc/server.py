"""The gRPC port."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection

from riskline.api.calls import Context, Gate, Servicer, streaming
from riskline.api.fronts import FrontSettings, ServerCertificate
from riskline.api.grpc.arrivals import Arrivals
from riskline.api.grpc.handlers import handler
from riskline.api.grpc.health import handlers as health_handlers
from riskline.api.operations import DRAIN_SECONDS, MAX_CONCURRENT_CALLS, Operations, bind
from riskline.domain import limits
from riskline.domain.errors import InvalidInputError
from riskline.domain.roles import Role

_MOST_QUEUED_CALLS = 16 * MAX_CONCURRENT_CALLS


class GrpcServer:
    def __init__(
        self, settings: FrontSettings, operations: Operations, endpoint: str, *, shared: bool
    ) -> None:
        self._streams, self._probe = operations.streams, health.aio.HealthServicer()
        self._server = server = grpc.aio.server(
            options=[*limits.GRPC_OPTIONS, *_options(settings, shared=shared)],
            maximum_concurrent_rpcs=MAX_CONCURRENT_CALLS,
        )
        gate, self._services = operations.gate, list(operations.by_service)
        self._arrivals = arrivals = Arrivals(gate.uploads)
        reflecting = bind(reflection.SERVICE_NAME, _Reflection(gate, self._services))
        offered = operations.by_service | {reflection.SERVICE_NAME: list(reflecting)}
        for service, its in offered.items():
            handlers = {operation.name: handler(gate, arrivals, operation) for operation in its}
            server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service, handlers)]
            )
        server.add_generic_rpc_handlers([health_handlers(self._probe, arrivals)])
        try:
            if settings.tls:
                self.port = server.add_secure_port(endpoint, _credentials(settings.tls))
            else:
                self.port = server.add_insecure_port(endpoint)
        except RuntimeError as error:
            raise InvalidInputError(
                f"cannot listen on {endpoint}; choose another --port"
            ) from error

    async def start(self) -> None:
        await self._server.start()
        self._watching = asyncio.create_task(self._arrivals.watch(self.port))

    async def set_ready(self, ready: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for service in ("", *self._services):
            await self._probe.set(service, statuses.SERVING if ready else statuses.NOT_SERVING)

    async def drain(self) -> None:
        self._streams.drain()
        await self._server.stop(DRAIN_SECONDS)
        self._watching.cancel()


class _Reflection(Servicer):
    def __init__(self, gate: Gate, names: list[str]) -> None:
        super().__init__(gate)
        listed = [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        self._library = reflection.aio.ReflectionServicer(listed)

    @streaming(*Role)
    async def ServerReflectionInfo(self, requests: AsyncIterator[Any], context: Context) -> None:
        async for response in self._library.ServerReflectionInfo(requests, context):
            await context.write(response)


def _options(settings: FrontSettings, *, shared: bool) -> list[tuple[str, int]]:
    # By default gRPC shares a port with whichever process already has it.
    options = [("grpc.so_reuseport", int(shared))]
    # A vanished client's streams would otherwise hold their memory for two hours.
    options.append(("grpc.keepalive_time_ms", 60_000))
    # Clients ping to notice a dead connection. By default gRPC hangs up on those that do it often.
    options.append(("grpc.keepalive_permit_without_calls", 1))
    options.append(("grpc.http2.min_ping_interval_without_data_ms", 2_000))
    # gRPC cancels the calls that it queues past these, by default before any could be refused.
    options.append(("grpc.server.max_pending_requests", _MOST_QUEUED_CALLS))
    options.append(("grpc.server.max_pending_requests_hard_limit", _MOST_QUEUED_CALLS))
    if settings.max_connection_seconds:
        # With no limit on the grace, calls in progress finish and only new ones move.
        options.append(("grpc.max_connection_age_ms", 1000 * settings.max_connection_seconds))
    return options


def _credentials(tls: ServerCertificate) -> grpc.ServerCredentials:
    return grpc.ssl_server_credentials(
        [(tls.key.read_bytes(), tls.certificate.read_bytes())],
        tls.client_authority.read_bytes() if tls.client_authority else None,
        require_client_auth=tls.client_authority is not None,
    )
