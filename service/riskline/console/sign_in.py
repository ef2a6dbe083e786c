"""Signing in and out."""

from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from riskline.console.guard import OWN_ADDRESS, Guard
from riskline.console.rendering import render
from riskline.console.visitors import Visitor
from riskline.domain.errors import PermissionDeniedError, UnauthenticatedError


def routes(guard: Guard) -> list[Route]:
    door = guard.door

    async def sign_in(visitor: Visitor) -> Response:
        then = visitor.request.query_params.get("then", "")
        try:
            if visitor.request.method == "POST":
                await door.sign_in(visitor, visitor.form.get("key", ""))
            elif not visitor.caller:
                return render(visitor, "sign_in.html")
        except (UnauthenticatedError, PermissionDeniedError) as problem:
            return render(visitor, "sign_in.html", problem)
        return RedirectResponse(then if OWN_ADDRESS.fullmatch(then) else "/", 303)

    async def sign_out(visitor: Visitor) -> Response:
        await door.sign_out(visitor)
        return RedirectResponse("/sign-in", 303)

    return [
        guard.route("/sign-in", sign_in, "GET", "POST"),
        # A tab from an earlier sign-in has an old token, and must still be able to sign out.
        guard.route("/sign-out", sign_out, "POST", signed=False),
    ]
