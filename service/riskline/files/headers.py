"""Matches headers to names, whatever their case, spaces, underscores or punctuation."""

import re
import unicodedata
from collections.abc import Iterable

from riskline.domain.errors import InvalidInputError, quoted
from riskline.files.source import Source


def canonical(header: str) -> str:
    """A header as a feature name: "Sent tnx " becomes sent_tnx."""
    words = re.split(r"[\W_]+", unicodedata.normalize("NFKC", header).casefold())
    return "_".join(filter(None, words))


def key(name: str) -> str:
    return canonical(name).replace("_", "")


def locate(source: Source, expected: Iterable[str] | None) -> dict[str, int]:
    """Each named column's position, by key.

    A repeated header takes the suffix 1, as pandas gives it, if both names are expected or no
    schema exists yet.
    """
    known = set(map(key, expected or ()))
    positions: dict[str, int] = {}
    for position, header in enumerate(source.headers):
        name = key(header)
        if name in positions and (expected is None or {name, name + "1"} <= known):
            name += "1"
        if name in positions:
            first = positions[name]
            raise InvalidInputError(
                f"{source.path}: columns {first + 1} ({quoted(source.headers[first])}) and "
                f"{position + 1} ({quoted(header)}) have the same name; rename or remove one"
            )
        if name:
            positions[name] = position
    return positions
