"""The checks and headers that every route of the console is behind."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from riskline.console.rendering import address, render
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
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")
_DOWNLOADS = (".csv", ".json", ".txt", ".yaml")

_Handler = Callable[[Visitor], Awaitable[Response]]
_Page = Callable[[Visitor], Response]


class Guard:
    def __init__(self, door: Door, database: Database) -> None:
        self.door, self._database = door, database

    def route(self, path: str, handler: _Handler, *methods: str, signed: bool = True) -> Route:
        async def endpoint(request: Request) -> Response:
            visitor = Visitor(request, https=self.door.https)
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
                then = _after_sign_in(visitor.request)
                return RedirectResponse(address("/sign-in", then=then), 303)
            visitor.caller.require(*READERS)
            return await asyncio.to_thread(page, visitor)

        return self.route(path, handle, "GET")

    def takes(self, path: str, form: _Page, role: Role = Role.REVIEWER) -> Route:
        return self.takes_slowly(path, partial(self._database.changing, form), role)

    def takes_slowly(self, path: str, form: _Handler, role: Role) -> Route:
        """A trial or a download takes minutes, and must not hold a thread for writing."""

        async def handle(visitor: Visitor) -> Response:
            if not visitor.caller:
                why = f": {visitor.refusal}" if visitor.refusal else ""
                raise UnauthenticatedError(f"you are signed out, so nothing was changed{why}")
            visitor.caller.require(role)
            return await form(visitor)

        return self.route(path, handle, "POST")


def own_address(text: str) -> str:
    """The queue stands in for an address that could lead elsewhere."""
    return text if _OWN_ADDRESS.fullmatch(text) else "/"


def _back(request: Request) -> str:
    if request.url.path in ("/next", "/sign-out"):
        return "/"
    return own_address(f"{quote(request.scope['path'])}?{request.url.query}".removesuffix("?"))


def _after_sign_in(request: Request) -> str:
    if not request.url.path.endswith(_DOWNLOADS):
        return _back(request)
    # A download does not replace the page, which would leave them looking at the form.
    came_from = request.headers.get("referer", "").partition("://")[2]
    page = came_from.removeprefix(request.headers.get("host", ""))
    return address("/sign-in", download=_back(request), then=own_address(page))
