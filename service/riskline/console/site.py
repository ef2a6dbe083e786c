"""The console's routes, each behind the same checks and headers."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from riskline.console.pages import Pages
from riskline.console.rendering import render
from riskline.console.visitors import Door, Visitor
from riskline.domain.errors import PermissionDeniedError, RisklineError, UnauthenticatedError
from riskline.domain.roles import Role

_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
# Browsers read "//host" and "/\host" as another site.
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")

_Handler = Callable[[Visitor], Awaitable[Response]]


def routes(door: Door, pages: Pages) -> list[BaseRoute]:
    def route(path: str, handler: _Handler, *methods: str) -> Route:
        async def endpoint(request: Request) -> Response:
            visitor = Visitor(request)
            try:
                visitor.caller = await door.identify(visitor)
                if request.method == "POST":
                    await visitor.read_form()
                response = await handler(visitor)
            except RisklineError as problem:
                response = render(visitor, "problem.html", problem, form=visitor.form)
            visitor.keep_cookie(response)
            response.headers.update(_HEADERS)
            return response

        return Route(path, endpoint, methods=methods)

    async def sign_in(visitor: Visitor) -> Response:
        then = visitor.request.query_params.get("then", "")
        try:
            if visitor.request.method == "POST":
                await door.sign_in(visitor, visitor.form.get("key", ""))
            elif not visitor.caller:
                return render(visitor, "sign_in.html")
        except (UnauthenticatedError, PermissionDeniedError) as problem:
            return render(visitor, "sign_in.html", problem)
        return RedirectResponse(then if _OWN_ADDRESS.fullmatch(then) else "/", 303)

    async def sign_out(visitor: Visitor) -> Response:
        await door.sign_out(visitor)
        return RedirectResponse("/sign-in", 303)

    return [
        route("/", _for_reviewers(pages.queue), "GET"),
        route("/overview", _for_reviewers(pages.overview), "GET"),
        route("/cases.csv", _for_reviewers(pages.queue_csv), "GET"),
        route("/next", _for_reviewers(pages.next_case), "POST"),
        route("/cases/{case_id}", _for_reviewers(pages.case), "GET"),
        route("/cases/{case_id}", _for_reviewers(pages.change), "POST"),
        route("/cases/{case_id}/evidence.json", _for_reviewers(pages.evidence), "GET"),
        route("/sign-in", sign_in, "GET", "POST"),
        route("/sign-out", sign_out, "POST"),
        Mount("/static", StaticFiles(packages=[("riskline.console", "static")])),
    ]


def _for_reviewers(page: Callable[[Visitor], Response]) -> _Handler:
    async def handle(visitor: Visitor) -> Response:
        if visitor.caller:
            visitor.caller.require(Role.REVIEWER)
            return await asyncio.to_thread(page, visitor)
        if visitor.request.method == "POST":
            raise UnauthenticatedError("you are signed out, so nothing was changed; sign in again")
        url = visitor.request.url
        then = urlencode({"then": f"{url.path}?{url.query}".removesuffix("?")})
        return RedirectResponse(f"/sign-in?{then}", 303)

    return handle
