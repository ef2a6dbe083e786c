"""The nouns of lists and rules."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from riskline.domain.addresses import NOBODY
from riskline.domain.errors import InvalidInputError, quoted

REASON_BYTES = 1_024
NAME_BYTES = 256
SANCTIONS = "sanctions"
# For all of a list's URLs together.
DOWNLOAD_BYTES = 256 * 1024 * 1024
DOWNLOAD_SECONDS = 300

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

    @property
    def title(self) -> str:
        return f"{self.kind.lower()} list {self.name}"


class ListSource(NamedTuple):
    """Where a list is downloaded from. A URL may hold a key, so only admins see one."""

    urls: tuple[str, ...]
    # The entries' default, or the filter of a TagPack.
    category: str
    interval_seconds: int


class Download(NamedTuple):
    """How a list's downloads stand."""

    source: ListSource
    due_time: int
    # Why the last one was not taken; empty if it was.
    failure: str = ""


class Proposal(NamedTuple):
    """A change that awaits a second admin."""

    proposer: str
    summary: str
    expire_time: int
    # Of what it does.
    digest: str


class ProposedPolicy(NamedTuple):
    # The one that it would replace.
    version: int
    text: str


class ProposedEntries(NamedTuple):
    """The entries themselves are kept apart, since there may be a million."""

    name: str
    kind: ListKind
    # The list's, once the part that needed nobody else was in force.
    version: int
    # Whether it completes an import.
    whole: bool
    drops_urls: bool


class ProposedUrls(NamedTuple):
    name: str
    kind: ListKind
    source: ListSource
    allow_shrink: bool


ProposedChange = ProposedPolicy | ProposedEntries | ProposedUrls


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


def list_warnings(entries: Mapping[str, Entry]) -> list[str]:
    if NOBODY in entries:
        return ["the zero address matches nothing, since a mint is nobody's payment"]
    return []


def read_category(text: str) -> str:
    """Rules name a category, so it has one spelling."""
    category = "_".join(text.lower().split())
    if not _CATEGORY.fullmatch(category):
        raise InvalidInputError(
            f"category {quoted(text)} must be up to 63 ASCII letters, digits and . _ -"
        )
    # GraphSense writes it both ways.
    return SANCTIONS if category == "sanction" else category
