"""The page that asks for a key, or leads to the identity provider."""

from starlette.responses import Response

from riskline.console.rendering import address, render
from riskline.console.visitors import Door, Visitor
from riskline.domain.errors import RisklineError

PROVIDER_PATH = "/sign-in/oidc"


def sign_in_page(
    door: Door, visitor: Visitor, then: str, problem: RisklineError | None
) -> Response:
    provider = address(door.oidc.console_url + PROVIDER_PATH, then=then) if door.oidc else None
    return render(visitor, "sign_in.html", problem, provider=provider)
