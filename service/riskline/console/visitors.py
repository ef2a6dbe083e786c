"""Who is at the browser, and whether a form really came from one of our pages."""

import asyncio
import hmac
import secrets
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response

from riskline.access import origins
from riskline.access.keyring import Keyring, digest
from riskline.domain import ids
from riskline.domain.cases import HOUR
from riskline.domain.errors import InvalidInputError, PermissionDeniedError
from riskline.domain.roles import ANONYMOUS, READERS, Caller
from riskline.store import sessions
from riskline.store.backends.database import Database

_COOKIE = "riskline_session"
_SESSION_HOURS = 12
# Far past a note's limit, so that one which is too long comes back to be shortened.
_FORM_BYTES = 1024 * 1024


class Visitor:
    """One request's view of the browser's cookie, which both signs in and signs forms."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.secret = request.cookies.get(_COOKIE) or secrets.token_urlsafe(32)
        self.caller: Caller | None = None
        self.form: dict[str, str] = {}

    @property
    def token(self) -> str:
        return digest(f"form {self.secret}").hex()

    def keep_cookie(self, response: Response) -> None:
        if self.secret != self.request.cookies.get(_COOKIE):
            secure = self.request.url.scheme == "https"
            response.set_cookie(_COOKIE, self.secret, httponly=True, samesite="lax", secure=secure)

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
    def __init__(self, keyring: Keyring, database: Database, *, loopback: bool) -> None:
        self._keyring, self._database, self._loopback = keyring, database, loopback

    async def identify(self, visitor: Visitor) -> Caller | None:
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
        key_id = await asyncio.to_thread(sessions.key_of, self._database, digest(visitor.secret))
        return await self._keyring.holder(key_id) if key_id else None

    async def sign_in(self, visitor: Visitor, api_key: str) -> None:
        caller = await self._keyring.caller(api_key.strip())
        caller.require(*READERS)
        if caller.key_id:
            # A new secret, so that a cookie planted beforehand gains nothing.
            visitor.secret = secrets.token_urlsafe(32)
            session = digest(visitor.secret), caller.key_id, ids.now() + _SESSION_HOURS * HOUR
            await self._database.changing(sessions.start, self._database, *session)

    async def sign_out(self, visitor: Visitor) -> None:
        await self._database.changing(sessions.end, self._database, digest(visitor.secret))
