"""The endpoints and signing keys that the operator's settings name."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from riskline.domain.errors import InvalidInputError
from riskline.domain.urls import is_web_address

SECRET_VARIABLE = "RISKLINE_WEBHOOK_SECRET"
_SHORTEST_KEY_BYTES = 24
_WAY_OUT = 'make one with: echo "whsec_$(openssl rand -base64 32)"'


@dataclass(frozen=True)
class Endpoint:
    # A URL may hold a token, so logs, metrics and the store know only the id.
    url: str = field(repr=False)
    keys: tuple[bytes, ...] = field(repr=False)

    @property
    def id(self) -> str:
        return id_of(self.url)


def id_of(url: str) -> str:
    return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:12]


def from_settings(urls: Sequence[str], secrets: str) -> list[Endpoint]:
    for number, url in enumerate(urls, 1):
        if not is_web_address(url):
            raise InvalidInputError(
                f"--webhook number {number} must be a URL like https://HOST/PATH, in plain ASCII"
            )
    if urls and not secrets.strip():
        raise InvalidInputError(f"--webhook needs {SECRET_VARIABLE} to sign with; {_WAY_OUT}")
    return [Endpoint(url, tuple(map(_key, secrets.split()))) for url in dict.fromkeys(urls)]


def _key(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY_BYTES:
        raise InvalidInputError(
            f"{SECRET_VARIABLE} must be whsec_ and {_SHORTEST_KEY_BYTES} or more bytes in base64; "
            + _WAY_OUT
        )
    return key
