"""The endpoints and signing keys that the operator's settings name."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from riskline.domain.errors import InvalidInputError
from riskline.domain.urls import is_web_address

SECRET_VARIABLE = "RISKLINE_WEBHOOK_SECRET"
DEFAULT_NAME = "default"
# Each name makes a variable's name of its own.
_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")
_SHORTEST_KEY_BYTES = 24
_WAY_OUT = 'make one with: echo "whsec_$(openssl rand -base64 32)"'


@dataclass(frozen=True)
class Endpoint:
    name: str
    # A URL may hold a token, so logs, metrics and the store never see it.
    url: str = field(repr=False)
    keys: tuple[bytes, ...] = field(repr=False)

    @property
    def url_digest(self) -> str:
        return digest_of(self.url)


def digest_of(url: str) -> str:
    return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:12]


def secret_variable(name: str) -> str:
    return SECRET_VARIABLE if name == DEFAULT_NAME else f"{SECRET_VARIABLE}_{name.upper()}"


def from_settings(options: Sequence[str], environment: Mapping[str, str]) -> list[Endpoint]:
    """Each option is NAME=URL, or the URL of the default endpoint."""
    urls: dict[str, str] = {}
    for number, option in enumerate(options, 1):
        name, url = _name_and_url(option, number)
        if urls.setdefault(name, url) != url:
            raise InvalidInputError(
                f"two --webhook URLs are both named {name}; give each its own, as NAME=URL, "
                f"with its secret in {SECRET_VARIABLE}_<NAME>"
            )
    endpoints = [Endpoint(name, url, _keys(name, environment)) for name, url in urls.items()]
    for one, other in combinations(endpoints, 2):
        both = f"webhooks {one.name} and {other.name}"
        if one.url == other.url:
            raise InvalidInputError(f"{both} have the same URL; drop one")
        if set(one.keys) & set(other.keys):
            raise InvalidInputError(
                f"{both} share a secret, so each receiver could forge the other's messages; "
                + _WAY_OUT
            )
    return endpoints


def _name_and_url(option: str, number: int) -> tuple[str, str]:
    name, equals, url = option.partition("=")
    if not equals or "://" in name:
        name, url = DEFAULT_NAME, option
    if not is_web_address(url):
        raise InvalidInputError(
            f"--webhook number {number} must be a URL like https://HOST/PATH, in plain ASCII"
        )
    if not _NAME.fullmatch(name):
        raise InvalidInputError(
            f"the name of --webhook number {number} must be up to 40 of a-z, 0-9 and _, "
            "starting with a letter"
        )
    return name, url


def _keys(name: str, environment: Mapping[str, str]) -> tuple[bytes, ...]:
    variable = secret_variable(name)
    if not (secrets := environment.get(variable, "").split()):
        raise InvalidInputError(f"webhook {name} needs {variable} to sign with; {_WAY_OUT}")
    return tuple(_key(secret, variable) for secret in secrets)


def _key(secret: str, variable: str) -> bytes:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY_BYTES:
        raise InvalidInputError(
            f"{variable} must be whsec_ and {_SHORTEST_KEY_BYTES} or more bytes in base64; "
            + _WAY_OUT
        )
    return key
