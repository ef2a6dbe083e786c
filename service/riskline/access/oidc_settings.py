"""The identity provider that the operator's settings name, and how its claims are read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from riskline.access import origins
from riskline.domain.errors import InvalidInputError, PermissionDeniedError, quoted
from riskline.domain.roles import NAME_RULE, Role, spelled
from riskline.domain.urls import is_web_address

SECRET_VARIABLE = "RISKLINE_OIDC_CLIENT_SECRET"
# Someone whose claim matches several gets the first.
_ROLES = (Role.ADMIN, Role.REVIEWER, Role.AUDITOR)


@dataclass(frozen=True)
class OidcSettings:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    # From the settings, since a request's Host header is the sender's to choose.
    console_url: str
    # Each role, with a value of the roles claim that gives it.
    grants: frozenset[tuple[Role, str]]
    roles_claim: str
    name_claim: str
    scopes: str
    session_minutes: int

    def role_in(self, claims: Mapping[str, Any]) -> Role | None:
        found = _claim(claims, self.roles_claim)
        values = [v for v in (found if isinstance(found, list) else [found]) if isinstance(v, str)]
        return next((r for r in _ROLES if any((r, v) in self.grants for v in values)), None)

    def name_in(self, claims: Mapping[str, Any]) -> str:
        found = _claim(claims, self.name_claim)
        if not isinstance(found, str) or not (name := spelled(found)):
            raise PermissionDeniedError(
                f"your account's {quoted(self.name_claim)} claim is missing, or is not "
                f"{NAME_RULE}; ask an admin to check --oidc-name-claim"
            )
        # Otherwise anyone could type in a colleague's address, and be taken for them.
        if self.name_claim == "email" and claims.get("email_verified") not in (True, "true"):
            raise PermissionDeniedError(
                f"the identity provider has not verified {name}; verify it, or ask an admin to "
                "choose another --oidc-name-claim"
            )
        return name


def from_options(
    *,
    issuer: str,
    client_id: str,
    client_secret: str,
    console_url: str,
    roles: Sequence[str],
    roles_claim: str,
    name_claim: str,
    scopes: str,
    session_minutes: int,
) -> OidcSettings | None:
    needed = {
        "--oidc-issuer": issuer,
        "--oidc-client-id": client_id,
        "--oidc-console-url": console_url,
        "--oidc-role": roles,
        SECRET_VARIABLE: client_secret.strip(),
    }
    if not any(needed.values()):
        return None
    if missing := [name for name, value in needed.items() if not value]:
        raise InvalidInputError(f"sign-in by OpenID Connect also needs {', '.join(missing)}")
    for flag, url in (("--oidc-issuer", issuer), ("--oidc-console-url", console_url)):
        if not is_protected(url) or "?" in url or "#" in url:
            raise InvalidInputError(
                f"{flag} must be a URL like https://HOST; plain http is for loopback only"
            )
    if urlsplit(console_url).path.strip("/"):
        raise InvalidInputError("--oidc-console-url must have no path: the console is at the root")
    return OidcSettings(
        issuer=issuer,
        client_id=client_id,
        client_secret=client_secret.strip(),
        console_url=urlsplit(console_url).geturl().rstrip("/"),
        grants=frozenset(map(_grant, roles)),
        roles_claim=roles_claim,
        name_claim=name_claim,
        scopes=" ".join(dict.fromkeys(["openid", *scopes.split()])),
        session_minutes=session_minutes,
    )


def is_protected(url: str) -> bool:
    """Whether nobody on the network can read or change what goes there."""
    if not is_web_address(url) or "@" in (parts := urlsplit(url)).netloc:
        return False
    return parts.scheme == "https" or origins.names_this_machine(parts.netloc)


def _grant(text: str) -> tuple[Role, str]:
    role, _, value = text.partition("=")
    if role not in _ROLES or not value:
        raise InvalidInputError(
            f"--oidc-role is {quoted(text)}; give ROLE=VALUE, with one of {', '.join(_ROLES)}"
        )
    return Role(role), value


def _claim(claims: Mapping[str, Any], name: str) -> object:
    """Dots lead into a nested claim, unless a claim has that whole name, as a URL would."""
    if name in claims:
        return claims[name]
    found: object = claims
    for step in name.split("."):
        found = found.get(step) if isinstance(found, Mapping) else None
    return found
