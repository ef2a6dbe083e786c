"""The checks and headers that every route of the console is behind."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from riskline.console.rendering import render
from riskline.console.visitors import Door, Visitor
from riskline.domain.errors import RisklineError, UnauthenticatedError
from riskline.domain.roles import READERS, Role
from riskline.store.backends.database import Database

_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
# Browsers read "//host" and "/\host" as another site.
OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")

_Handler = Callable[[Visitor], Awaitable[Response]]
_Page = Callable[[Visitor], Response]


class Guard:
    def __init__(self, door: Door, database: Database) -> None:
        self.door, self._database = door, database

    def route(self, path: str, handler: _Handler, *methods: str, signed: bool = True) -> Route:
        async def endpoint(request: Request) -> Response:
            visitor = Visitor(request)
            try:
                visitor.caller = await self.door.identify(visitor)
                if request.method == "POST":
                    await visitor.read_form(signed=signed)
                response = await handler(visitor)
            except RisklineError as problem:
                response = render(
                    visitor,
                    "problem.html",
                    problem,
                    posted=request.method == "POST",
                    back=_back(request),
                )
            visitor.keep_cookie(response)
            response.headers.update(_HEADERS)
            return response

        return Route(path, endpoint, methods=methods)

    def shows(self, path: str, page: _Page) -> Route:
        async def handle(visitor: Visitor) -> Response:
            if not visitor.caller:
                return RedirectResponse(
                    f"/sign-in?{urlencode({'then': _back(visitor.request)})}", 303
                )
            visitor.caller.require(*READERS)
            return await asyncio.to_thread(page, visitor)

        return self.route(path, handle, "GET")

    def takes(self, path: str, form: _Page, role: Role = Role.REVIEWER) -> Route:
        async def handle(visitor: Visitor) -> Response:
            if not visitor.caller:
                raise UnauthenticatedError("you are signed out, so nothing was changed")
            visitor.caller.require(role)
            return await self._database.changing(form, visitor)

        return self.route(path, handle, "POST")


def _back(request: Request) -> str:
    own = f"{quote(request.scope['path'])}?{request.url.query}".removesuffix("?")
    return (
        own
        if OWN_ADDRESS.fullmatch(own) and request.url.path not in ("/next", "/sign-out")
        else "/"
    )
