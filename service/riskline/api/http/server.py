"""The HTTP port: the console, metrics and probes."""

import contextlib
from collections.abc import Callable, Iterator

import uvicorn
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from riskline.api.http.exposition import Exposition
from riskline.api.parts import Parts
from riskline.api.settings import Settings
from riskline.console import site
from riskline.console.pages import Pages
from riskline.console.visitors import Door


class HttpServer(uvicorn.Server):
    def __init__(
        self, settings: Settings, parts: Parts, is_ready: Callable[[], bool], *, loopback: bool
    ) -> None:
        exposition, tls = Exposition(parts.metrics, parts.overview), settings.tls

        # Not a coroutine, so that its query of the store runs off the event loop.
        def metrics(request: Request) -> Response:
            encode, content_type = choose_encoder(request.headers.get("accept", ""))
            return Response(encode(exposition), headers={"content-type": content_type})

        async def alive(_: Request) -> Response:
            return PlainTextResponse("ok\n")

        async def ready(_: Request) -> Response:
            return (
                PlainTextResponse("ok\n") if is_ready() else PlainTextResponse("not ready\n", 503)
            )

        routes = [Route("/metrics", metrics), Route("/healthz", alive), Route("/readyz", ready)]
        door = Door(parts.keyring, parts.database, loopback=loopback)
        console = site.routes(door, Pages(parts.desk, list(parts.registry.slots)))
        super().__init__(
            uvicorn.Config(
                Starlette(routes=[*routes, *console]),
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=2,
                ssl_certfile=tls.certificate if tls else None,
                ssl_keyfile=tls.key if tls else None,
            )
        )

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles signals itself: probes must answer while gRPC drains."""
        yield
