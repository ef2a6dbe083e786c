"""The URLs that an operator may have the service contact."""

import re
from urllib.parse import urlsplit


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        named = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return named and parts.scheme in ("http", "https") and bool(re.fullmatch("[!-~]+", url))
