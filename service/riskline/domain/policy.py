"""The nouns of lists and rules."""

from enum import StrEnum
from typing import NamedTuple

REASON_BYTES = 1_024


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


class Entry(NamedTuple):
    """A list's line on one key."""

    # As it was given.
    written: str
    reason: str = ""


class Listing(NamedTuple):
    list: str
    kind: ListKind
    reason: str = ""
