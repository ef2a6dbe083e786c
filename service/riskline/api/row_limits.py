"""How many entries each repeated field of a request may have.

Two bytes of a message can ask for two hundred of memory, so its size alone is no bound. Each front
counts a large message against these before it is parsed.
"""

import functools
from typing import NamedTuple

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from riskline.domain import limits
from riskline.domain.errors import InvalidInputError

_ROWS = limits.ROWS_PER_CALL, "rows"
_LIMITS = {
    "add": _ROWS,
    "addresses": _ROWS,
    "attributes": (limits.ATTRIBUTES, "attributes"),
    "edges": (limits.GRAPH_EDGES, "edges"),
    "entries": (limits.LIST_ENTRIES, "entries"),
    "features": (limits.FEATURES, "features"),
    "files": (limits.BUNDLE_FILES, "files"),
    "labels": _ROWS,
    "nodes": (limits.GRAPH_NODES, "nodes"),
    "parent_ids": (limits.PARENTS, "parents"),
    "prices": (limits.PRICES, "prices"),
    "remove": _ROWS,
    "revisions": _ROWS,
    "transactions": _ROWS,
    "transfers": _ROWS,
    "urls": (limits.LIST_URLS, "URLs"),
}


class TooManyError(InvalidInputError):
    """Found before the message was parsed."""


class Field(NamedTuple):
    """One that is repeated, or that leads to one."""

    name: str
    # None unless it is repeated.
    most: int | None
    # Of its message type, by number and by both of their JSON names.
    inner: "Fields"

    def refusal(self, within: str) -> TooManyError:
        most, noun = _LIMITS[self.name]
        return TooManyError(
            f"{within}{self.name} has more than the limit of {most:,} {noun}; send fewer in a call"
        )


Fields = dict[int | str, Field]


@functools.cache
def fields_of(message: Descriptor) -> Fields:
    """Every repeated field must have a limit here."""
    fields: Fields = {}
    for field in message.fields:
        inner = fields_of(field.message_type) if field.message_type else {}
        if field.is_repeated or inner:
            found = Field(field.name, _most(field), inner)
            fields |= {field.number: found, field.name: found, field.json_name: found}
    return fields


def too_many_values() -> TooManyError:
    return TooManyError(f"the message passes the limit of {limits.VALUES:,} values; split it")


def _most(field: FieldDescriptor) -> int | None:
    if not field.is_repeated:
        return None
    if field.is_packed:
        raise NotImplementedError(f"{field.full_name} is packed, and its values are not counted")
    return _LIMITS[field.name][0]
