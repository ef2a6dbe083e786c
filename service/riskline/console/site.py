"""The console's routes, each behind the same checks and headers."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from riskline.console.forms import Forms
from riskline.console.pages import Pages
from riskline.console.rendering import render
from riskline.console.visitors import Door, Visitor
from riskline.domain.errors import PermissionDeniedError, RisklineError, UnauthenticatedError
from riskline.domain.roles import READERS, Role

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
_Page = Callable[[Visitor], Response]


def routes(door: Door, pages: Pages) -> list[BaseRoute]:
    def route(path: str, handler: _Handler, *methods: str, signed: bool = True) -> Route:
        async def endpoint(request: Request) -> Response:
            visitor = Visitor(request)
            try:
                visitor.caller = await door.identify(visitor)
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

    def shows(path: str, page: _Page) -> Route:
        async def handle(visitor: Visitor) -> Response:
            if not visitor.caller:
                return RedirectResponse(
                    f"/sign-in?{urlencode({'then': _back(visitor.request)})}", 303
                )
            visitor.caller.require(*READERS)
            return await asyncio.to_thread(page, visitor)

        return route(path, handle, "GET")

    def takes(path: str, form: _Page) -> Route:
        async def handle(visitor: Visitor) -> Response:
            if not visitor.caller:
                raise UnauthenticatedError("you are signed out, so nothing was changed")
            visitor.caller.require(Role.REVIEWER)
            return await pages.desk.database.changing(form, visitor)

        return route(path, handle, "POST")

    forms = Forms(pages)
    # A form goes to the address of its page, so that a refusal can lead back there.
    return [
        shows("/", pages.queue),
        takes("/next", forms.next_case),
        shows("/overview", pages.overview),
        shows("/search", pages.search),
        shows("/cases.csv", pages.queue_csv),
        shows("/cases/{case_id}", pages.case),
        takes("/cases/{case_id}", forms.change),
        shows("/cases/{case_id}/evidence.json", pages.case_export),
        shows("/decisions/{decision_id}", pages.decision),
        takes("/decisions/{decision_id}", forms.open_case),
        shows("/subject", pages.subject),
        takes("/subject", forms.resolve_together),
        shows("/subject/evidence.json", pages.subject_export),
        shows("/subject/report", pages.subject_report),
        route("/sign-in", sign_in, "GET", "POST"),
        # A tab from an earlier sign-in has an old token, and must still be able to sign out.
        route("/sign-out", sign_out, "POST", signed=False),
        Mount("/static", StaticFiles(packages=[("riskline.console", "static")])),
    ]


def _back(request: Request) -> str:
    own = f"{quote(request.scope['path'])}?{request.url.query}".removesuffix("?")
    return (
        own
        if _OWN_ADDRESS.fullmatch(own) and request.url.path not in ("/next", "/sign-out")
        else "/"
    )
