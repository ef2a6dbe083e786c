"""The nouns of lists and rules."""

import re
from enum import StrEnum
from typing import NamedTuple

from riskline.domain.errors import InvalidInputError, quoted

REASON_BYTES = 1_024
NAME_BYTES = 256
SANCTIONS = "sanctions"

_CATEGORY = re.compile(r"[a-z0-9][a-z0-9._-]{0,62}")


class ListKind(StrEnum):
    """In order of precedence."""

    DENY = "DENY"
    OWN = "OWN"
    ALLOW = "ALLOW"
    SERVICE = "SERVICE"
    WATCH = "WATCH"


# Exposure starts at these.
TRACED_KINDS = (ListKind.DENY, ListKind.WATCH)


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
    # Empty is the list's name.
    category: str = ""
    # Of whoever holds the address.
    name: str = ""


class Listing(NamedTuple):
    list: str
    kind: ListKind
    reason: str = ""
    # The entry's, or else the list's name.
    category: str = ""
    name: str = ""
    # The version of the lists in which the entry was added.
    since: int = 0


def read_category(text: str) -> str:
    """Rules name a category, so it has one spelling."""
    category = "_".join(text.lower().split())
    if not _CATEGORY.fullmatch(category):
        raise InvalidInputError(
            f"category {quoted(text)} must be up to 63 ASCII letters, digits and . _ -"
        )
    return category
