"""Matches headers to names, whatever their case, spaces, underscores or punctuation."""

import re
import unicodedata
from collections.abc import Iterable

from riskline.domain.errors import InvalidInputError, quoted
from riskline.files.source import Source

_VALUE = re.compile(r"0x[0-9a-f]+|[-+]?\d[-+\d.,:/ etz]*", re.IGNORECASE)


def canonical(header: str) -> str:
    """A header as a feature name: "Sent tnx " becomes sent_tnx."""
    letters = unicodedata.normalize("NFKC", header).casefold()
    return "_".join("".join(c if _spells(c) else " " for c in letters).split())


def _spells(character: str) -> bool:
    # Vowel signs, as in Hindi or Thai, tell words apart. Latin's loose accents come before them.
    return character.isalnum() or (
        character > "\u036f" and unicodedata.category(character)[0] == "M"
    )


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
            check_present(source)
            raise InvalidInputError(
                f"{source.path}: columns {first + 1} ({quoted(source.headers[first])}) and "
                f"{position + 1} ({quoted(header)}) have the same name; rename or remove one"
            )
        if name:
            positions[name] = position
    # Earlier bundles name their features without vowel signs.
    for name, position in list(positions.items()):
        if (bare := "".join(filter(str.isalnum, name))) in known and name not in known:
            positions.setdefault(bare, position)
    return positions


def check_present(source: Source) -> None:
    """Where the headers will not do, says so if they are a row of data."""
    cells = [cell.strip() for cell in source.headers if cell.strip()]
    if 2 * sum(bool(_VALUE.fullmatch(cell)) for cell in cells) > len(cells):
        raise InvalidInputError(
            f"{source.path}: the header is missing, and the first row is data, starting with "
            f"{quoted(cells[0], 30)}; add a row that names the columns"
        )
