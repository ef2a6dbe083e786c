"""The nouns of lists and rules."""

import re
from enum import StrEnum
from typing import NamedTuple

from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import folded

REASON_BYTES = 1_024

_HEX_ADDRESS = re.compile(r"0x(?:[0-9a-f]{40}|[0-9a-f]{64})")
# Other chains' addresses, and callers' own ids. 9.0072E+17 is what a spreadsheet left of one.
_OTHER_ADDRESS = re.compile(r"(?!0[xX])[A-Za-z0-9][A-Za-z0-9._:@/=-]{0,255}")


class ListKind(StrEnum):
    """In order of precedence."""

    DENY = "DENY"
    ALLOW = "ALLOW"
    SERVICE = "SERVICE"


class AddressList(NamedTuple):
    name: str
    kind: ListKind
    version: int
    size: int
    update_time: int
    imported: bool


class Listing(NamedTuple):
    list: str
    kind: ListKind
    reason: str = ""


def listable(text: str) -> str:
    """The address as a list keeps it. A typing slip would otherwise match nothing, unnoticed."""
    address = folded(text.strip())
    if _HEX_ADDRESS.fullmatch(address) or _OTHER_ADDRESS.fullmatch(address):
        return address
    advice = (
        "0x must lead 40 hex digits, or 64 for a hash"
        if address[:2].lower() == "0x"
        else "use ASCII letters, digits and . _ : @ / = -"
    )
    raise InvalidInputError(f"{quoted(text)} is not an address; {advice}")
