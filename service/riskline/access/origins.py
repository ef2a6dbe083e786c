"""Tells a request that a web page elsewhere has made a browser send."""

import functools
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit


def is_same_origin(headers: Mapping[str, str]) -> bool:
    """Programs other than browsers send neither header, and pass."""
    if site := headers.get("sec-fetch-site"):
        return site == "same-origin"
    return "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")


@functools.lru_cache(maxsize=8)
def names_this_machine(host: str) -> bool:
    """Any site can point its own name at 127.0.0.1, and would then count as our origin."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
