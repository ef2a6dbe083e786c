"""Who is at the browser, and whether a form really came from one of our pages."""

import asyncio
import hmac
import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response

from riskline.access import origins
from riskline.access.keyring import Keyring, digest
from riskline.access.oidc_settings import OidcSettings
from riskline.domain import ids
from riskline.domain.cases import DAY, HOUR, SECOND
from riskline.domain.errors import (
    InvalidInputError,
    PermissionDeniedError,
    UnauthenticatedError,
    quoted,
)
from riskline.domain.roles import ANONYMOUS, READERS, Caller
from riskline.store import people, sessions
from riskline.store.backends.database import Database

_COOKIE = "riskline_session"
_KEY_SESSION_HOURS = 12
# A guest's name, and so their cases and unsent notes, follow from the cookie.
_GUEST_SECONDS = 365 * DAY // SECOND
# Far past a note's limit, so that one which is too long comes back to be shortened.
_FORM_BYTES = 1024 * 1024


class Visitor:
    """One request's view of the browser's cookie, which both signs in and signs forms."""

    def __init__(self, request: Request, *, https: bool = False) -> None:
        self.request = request
        self._secure = https or request.url.scheme == "https"
        # Browsers let no other host, not even a sibling, set a cookie with this prefix.
        self._prefix = "__Host-" if self._secure else ""
        self.secret = self.cookie(_COOKIE) or secrets.token_urlsafe(32)
        self.caller: Caller | None = None
        # Why their session no longer counts, if its key is the reason.
        self.refusal: UnauthenticatedError | None = None
        self.form: dict[str, str] = {}

    @property
    def token(self) -> str:
        return digest(f"form {self.secret}").hex()

    def cookie(self, name: str) -> str:
        return self.request.cookies.get(self._prefix + name, "")

    def set_cookie(self, response: Response, name: str, value: str, *, seconds: int | None) -> None:
        response.set_cookie(
            self._prefix + name, value, seconds, httponly=True, samesite="lax", secure=self._secure
        )

    def keep_cookie(self, response: Response) -> None:
        if self.secret != self.cookie(_COOKIE):
            seconds = _GUEST_SECONDS if self.caller and not self.caller.is_known else None
            self.set_cookie(response, _COOKIE, self.secret, seconds=seconds)

    async def read_form(self, *, signed: bool) -> None:
        body = b""
        async for part in self.request.stream():
            if len(body := body + part) > _FORM_BYTES:
                raise InvalidInputError(f"the form passes the limit of {_FORM_BYTES >> 10} KiB")
        fields = parse_qsl(body.decode(errors="replace"))
        # Browsers send every line break as CRLF.
        form = {name: value.replace("\r\n", "\n") for name, value in fields}
        if not origins.is_same_origin(self.request.headers):
            raise PermissionDeniedError("this form is from another site, so nothing was changed")
        self.form = form
        if signed and not hmac.compare_digest(form.get("token", "").encode(), self.token.encode()):
            raise PermissionDeniedError(
                "this page is from an earlier sign-in, so nothing was changed"
            )


class Door:
    def __init__(
        self, keyring: Keyring, database: Database, oidc: OidcSettings | None, *, loopback: bool
    ) -> None:
        self._keyring, self._database, self._loopback = keyring, database, loopback
        self.oidc = oidc
        # True even behind a proxy that ends TLS and does not say so.
        self.https = oidc is not None and oidc.console_url.startswith("https:")

    async def identify(self, visitor: Visitor) -> Caller | None:
        session = digest(visitor.secret)
        if self.oidc:
            issuer = self.oidc.issuer
            return await asyncio.to_thread(sessions.person_of, self._database, session, issuer)
        if await self._keyring.is_open():
            # Any site can point its own name at 127.0.0.1, and would then count as our origin.
            if self._loopback and not origins.names_this_machine(
                visitor.request.headers.get("host", "")
            ):
                raise PermissionDeniedError(
                    "without API keys the console answers only at localhost; go there instead"
                )
            # Each browser is its own person, with its own leases.
            return ANONYMOUS._replace(name=f"guest-{digest(f'name {visitor.secret}').hex()[:6]}")
        key_id = await asyncio.to_thread(sessions.key_of, self._database, session)
        try:
            return await self._keyring.holder(key_id) if key_id else None
        except UnauthenticatedError as refusal:
            visitor.refusal = refusal
            return None

    async def sign_in(self, visitor: Visitor, api_key: str) -> None:
        if self.oidc:
            # A key would get round the provider's second factor.
            raise PermissionDeniedError("this console takes no API keys; use single sign-on")
        caller = await self._keyring.caller(api_key.strip())
        caller.require(*READERS)
        if caller.key_id:
            secret, session = _new_session(_KEY_SESSION_HOURS * HOUR)
            await self._database.changing(sessions.start_with_key, self._database, session, caller)
            await self._replace_session(visitor, secret)

    async def admit(self, visitor: Visitor, claims: Mapping[str, Any]) -> None:
        """Signs in the person of whom the identity provider has proved these claims."""
        assert self.oidc
        database, account = self._database, people.Account(self.oidc.issuer, claims["sub"])
        if (role := self.oidc.role_in(claims)) is None:
            await database.changing(people.shut_out, database, account)
            visitor.caller = None
            raise PermissionDeniedError(
                f"the {quoted(self.oidc.roles_claim)} claim of account {quoted(account.subject)} "
                "gives it no role here; ask an admin for one"
            )
        name = self.oidc.name_in(claims)
        secret, session = _new_session(self.oidc.session_minutes * 60 * SECOND)
        await database.changing(people.sign_in, database, account, name, role, session)
        await self._replace_session(visitor, secret)

    async def sign_out(self, visitor: Visitor) -> None:
        await self._database.changing(sessions.end, self._database, digest(visitor.secret))

    async def _replace_session(self, visitor: Visitor, secret: str) -> None:
        if visitor.caller:
            await self.sign_out(visitor)
        visitor.secret = secret


def _new_session(lifetime: int) -> tuple[str, sessions.New]:
    """With a new secret, so that a cookie planted beforehand gains nothing."""
    secret = secrets.token_urlsafe(32)
    return secret, sessions.New(digest(secret), ids.now() + lifetime)
