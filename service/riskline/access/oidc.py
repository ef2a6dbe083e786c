"""The code flow of OpenID Connect. Authlib is slow to import, so only its users import this."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from joserfc.errors import JoseError

from riskline.access.keyring import digest
from riskline.access.oidc_settings import OidcSettings, is_protected
from riskline.domain.errors import UnauthenticatedError, UnavailableError, quoted
from riskline.domain.urls import without_keys

_log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
# A signing key that the provider withdraws is trusted for no longer than this.
_METADATA_SECONDS = 300
_CLOCK_SKEW_SECONDS = 60
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
# Only signatures that nobody but the provider can make.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]

_Result = TypeVar("_Result")


class Attempt(NamedTuple):
    """One sign-in. All of it follows from a secret in the browser, so any replica can finish it."""

    state: str
    nonce: str
    verifier: str

    @classmethod
    def of(cls, secret: str) -> "Attempt":
        return cls._make(digest(f"{purpose} {secret}").hex() for purpose in cls._fields)


class _Client(OAuth2Mixin[requests.Response], OpenIDMixin, BaseApp[requests.Response]):
    client_cls = OAuth2Session


class Provider:
    def __init__(self, settings: OidcSettings, callback_path: str) -> None:
        self._settings, self._callback = settings, settings.console_url + callback_path
        self._client: _Client | None = None
        self._read_time = -math.inf
        # Its own threads, so that a provider which hangs holds up nothing but sign-ins.
        self._threads = ThreadPoolExecutor(max_workers=4)

    async def address_for(self, attempt: Attempt) -> str:
        """Where the browser goes to sign in."""

        def make(client: _Client) -> str:
            made = client.create_authorization_url(
                self._callback,
                state=attempt.state,
                nonce=attempt.nonce,
                code_verifier=attempt.verifier,
            )
            return str(made["url"])

        return await self._ask(make)

    async def claims(self, attempt: Attempt, code: str) -> dict[str, Any]:
        """Of the ID token for this code, once it is proved to be for us and for this attempt."""

        def redeem(client: _Client) -> dict[str, Any]:
            token = client.fetch_access_token(
                self._callback,
                grant_type="authorization_code",
                code=code,
                code_verifier=attempt.verifier,
                allow_redirects=False,
            )
            claims = client.parse_id_token(token, attempt.nonce, leeway=_CLOCK_SKEW_SECONDS)
            if not claims or not isinstance(claims["sub"], str) or not claims["sub"].isprintable():
                raise ValueError("no ID token names the account")
            return dict(claims)

        return await self._ask(redeem)

    async def _ask(self, work: Callable[[_Client], _Result]) -> _Result:
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._threads, lambda: work(self._discovered()))
        except requests.RequestException as error:
            self._log_failure(error)
            raise UnavailableError(
                "the identity provider does not answer; try again, or see the service's log"
            ) from None
        except (AuthlibBaseError, JoseError, ValueError, LookupError, TypeError) as error:
            self._log_failure(error)
            raise UnauthenticatedError(
                "the identity provider's answer was not accepted; try again, or see the "
                "service's log"
            ) from None

    def _discovered(self) -> _Client:
        if self._client and time.monotonic() - self._read_time < _METADATA_SECONDS:
            return self._client
        settings = self._settings
        client = _Client(
            FrameworkIntegration("oidc"),
            client_id=settings.client_id,
            client_secret=settings.client_secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": settings.scopes,
                "code_challenge_method": "S256",
                "default_timeout": _TIMEOUT_SECONDS,
            },
        )
        metadata = client.load_server_metadata()
        if metadata["issuer"] != settings.issuer:
            raise ValueError(f"the provider calls itself {metadata['issuer']}; check --oidc-issuer")
        for endpoint in _ENDPOINTS:
            if not is_protected(str(metadata.get(endpoint))):
                raise ValueError(f"the provider's {endpoint} is not an https URL")
        metadata["id_token_signing_alg_values_supported"] = _ALGORITHMS
        self._client, self._read_time = client, time.monotonic()
        return client

    def _log_failure(self, error: Exception) -> None:
        # A provider's complaint may repeat what it was sent.
        secret = self._settings.client_secret
        cause = without_keys(f"{type(error).__name__}: {error}".replace(secret, "..."), [secret])
        _log.warning("Sign-in by OpenID Connect failed: %s", quoted(cause, 400))
