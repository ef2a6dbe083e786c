"""Signing in and out."""

from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from riskline.console.guard import Guard, own_address
from riskline.console.rendering import render
from riskline.console.sign_in_page import sign_in_page
from riskline.console.visitors import Visitor
from riskline.domain.errors import PermissionDeniedError, UnauthenticatedError


def routes(guard: Guard) -> list[Route]:
    door = guard.door

    async def sign_in(visitor: Visitor) -> Response:
        query = visitor.request.query_params
        then = own_address(query.get("then", ""))
        if visitor.request.method == "POST":
            try:
                await door.sign_in(visitor, visitor.form.get("key", ""))
            except (UnauthenticatedError, PermissionDeniedError) as problem:
                return sign_in_page(door, visitor, then, problem)
        elif not visitor.caller:
            return sign_in_page(door, visitor, then, visitor.refusal)
        elif "download" in query:
            file = own_address(query["download"])
            page = render(visitor, "download.html", file=file, back=then)
            page.headers["refresh"] = f"0; url={file}"
            return page
        return RedirectResponse(then, 303)

    async def sign_out(visitor: Visitor) -> Response:
        await door.sign_out(visitor)
        return RedirectResponse("/sign-in", 303)

    own = [
        guard.route("/sign-in", sign_in, "GET", "POST"),
        # A tab from an earlier sign-in has an old token, and must still be able to sign out.
        guard.route("/sign-out", sign_out, "POST", signed=False),
    ]
    if door.oidc:
        from riskline.console import provider_sign_in

        own += provider_sign_in.routes(guard, door.oidc)
    return own
