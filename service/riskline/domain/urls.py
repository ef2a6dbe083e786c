"""The URLs that an operator may have the service contact."""

import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

# A shorter part of a URL is a word, and no key.
_KEY_CHARACTERS = 8


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        named = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return named and parts.scheme in ("http", "https") and bool(re.fullmatch("[!-~]+", url))


def without_keys(message: str, secrets: Iterable[str]) -> str:
    """Blanks every long part of these URLs and keys, which a server's complaint may repeat."""
    parts = {
        spelling
        for secret in secrets
        for part in re.split(r"[/?&=:@#;]", secret)
        for spelling in (part, unquote(part))
        if len(spelling) >= _KEY_CHARACTERS
    }
    for part in sorted(parts, key=len, reverse=True):
        # By its start, as a quotation may be cut short.
        start = re.escape(part[:_KEY_CHARACTERS])
        message = re.sub(rf'{start}[^\s"]*', "...", message, flags=re.IGNORECASE)
    return message.replace("\0", "")
