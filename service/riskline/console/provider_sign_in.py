"""The way to the identity provider, and back."""

import logging
import secrets
from urllib.parse import quote, unquote

from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from riskline.access.oidc import Attempt, Provider
from riskline.access.oidc_settings import OidcSettings
from riskline.console.guard import Guard, own_address
from riskline.console.sign_in_page import PROVIDER_PATH, sign_in_page
from riskline.console.visitors import Visitor
from riskline.domain.errors import RisklineError, UnauthenticatedError, quoted

_log = logging.getLogger(__name__)

_CALLBACK_PATH = "/sign-in/callback"
_ATTEMPT_SECONDS = 600
# Browsers drop a cookie of over 4 KiB.
_LONGEST_ADDRESS = 3000


def routes(guard: Guard, settings: OidcSettings) -> list[Route]:
    provider = Provider(settings, _CALLBACK_PATH)

    async def leave(visitor: Visitor) -> Response:
        then = own_address(visitor.request.query_params.get("then", ""))
        secret = secrets.token_urlsafe(32)
        attempt = Attempt.of(secret)
        try:
            response = RedirectResponse(await provider.address_for(attempt), 303)
        except RisklineError as problem:
            return sign_in_page(guard.door, visitor, then, problem)
        packed = quote(then, safe="")
        kept = f"{secret}.{packed if len(packed) <= _LONGEST_ADDRESS else ''}"
        visitor.set_cookie(response, _cookie(attempt.state), kept, seconds=_ATTEMPT_SECONDS)
        return response

    async def come_back(visitor: Visitor) -> Response:
        query = visitor.request.query_params
        state = query.get("state", "")
        secret, _, packed = visitor.cookie(_cookie(state)).partition(".")
        attempt, then = Attempt.of(secret), own_address(unquote(packed))
        if not secret or not secrets.compare_digest(state.encode(), attempt.state.encode()):
            stale = "this sign-in took too long, or began in another browser; sign in again"
            return sign_in_page(guard.door, visitor, "/", UnauthenticatedError(stale))
        try:
            if not (code := query.get("code")):
                reason = quoted(query.get("error", ""), 40)
                raise UnauthenticatedError(f"the identity provider did not sign you in: {reason}")
            await guard.door.admit(visitor, await provider.claims(attempt, code))
            response: Response = RedirectResponse(then, 303)
        except RisklineError as problem:
            _log.warning("A sign-in was refused: %s", problem)
            response = sign_in_page(guard.door, visitor, then, problem)
        visitor.set_cookie(response, _cookie(state), "", seconds=0)
        return response

    return [
        guard.route(PROVIDER_PATH, leave, "GET"),
        guard.route(_CALLBACK_PATH, come_back, "GET"),
    ]


def _cookie(state: str) -> str:
    """One for each attempt, so that tabs which sign in at once do not undo one another."""
    return f"riskline_sign_in_{state[:12]}"
