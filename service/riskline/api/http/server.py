"""The HTTP port: the JSON API, the console, metrics and probes."""

import contextlib
import ssl
from collections.abc import Callable, Iterator

import uvicorn
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from riskline.api.fronts import FrontSettings
from riskline.api.http import connect, connections, openapi
from riskline.api.http.exposition import Exposition
from riskline.api.operations import Operations
from riskline.api.parts import Parts
from riskline.console import site
from riskline.console.visitors import Door

# Longer than load balancers keep an idle connection, so that they never reuse one as we close it.
_IDLE_SECONDS = 75


class HttpServer(uvicorn.Server):
    def __init__(
        self,
        settings: FrontSettings,
        parts: Parts,
        operations: Operations,
        is_ready: Callable[[], bool],
        *,
        loopback: bool,
    ) -> None:
        tls = settings.tls
        authority = tls.client_authority if tls else None
        front = connect.ConnectFront(operations, loopback=loopback, mutual_tls=bool(authority))
        self.drain = front.drain
        door = Door(parts.keyring, parts.database, settings.oidc, loopback=loopback)
        console = site.routes(door, parts.desk, parts.registry)
        pages = Starlette(routes=[*_open_routes(parts, operations, is_ready), *console])

        # Calls skip Starlette's router and middleware, which they do not need.
        async def route(scope: Scope, receive: Receive, send: Send) -> None:
            app = front if scope["path"].startswith(connect.PREFIX) else pages
            await app(scope, receive, send)

        super().__init__(
            uvicorn.Config(
                route,
                http=connections.sharing(operations.gate.uploads),
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_keep_alive=_IDLE_SECONDS,
                timeout_graceful_shutdown=2,
                limit_connection_max_age=settings.max_connection_seconds or None,
                ssl_certfile=tls.certificate if tls else None,
                ssl_keyfile=tls.key if tls else None,
                # Probes and browsers have no certificate, so it is the API that asks for one.
                ssl_cert_reqs=ssl.CERT_OPTIONAL if authority else ssl.CERT_NONE,
                ssl_ca_certs=str(authority) if authority else None,
            )
        )

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles signals itself: probes must answer while calls drain."""
        yield


def _open_routes(parts: Parts, operations: Operations, is_ready: Callable[[], bool]) -> list[Route]:
    exposition, description = (
        Exposition(parts.metrics, parts.overview, parts.gauges),
        openapi.document(operations.unary()),
    )

    # Not a coroutine, so that its query of the store runs off the event loop.
    def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(exposition), headers={"content-type": content_type})

    async def alive(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(_: Request) -> Response:
        return PlainTextResponse("ok\n") if is_ready() else PlainTextResponse("not ready\n", 503)

    async def described(_: Request) -> Response:
        return JSONResponse(description)

    pages = {"/metrics": metrics, "/healthz": alive, "/readyz": ready, "/openapi.json": described}
    return [Route(path, page) for path, page in pages.items()]
