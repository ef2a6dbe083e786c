"""Entries that have since been removed or replaced, for the decisions that they bore on."""

from collections.abc import Collection

import sqlalchemy as sa

from riskline.domain.policy import Listing, ListKind
from riskline.store.backends import bulk

_THEN = bulk.Query(
    "SELECT key, reason, category, name, since FROM once_listed "
    "WHERE list = ? AND version <= ? AND until > ? AND key {keys}"
)


def at(
    connection: sa.Connection, list_name: str, kind: ListKind, version: int, keys: Collection[str]
) -> dict[str, Listing]:
    rows = _THEN.rows(connection, list_name, version, version, keys=list(keys))
    return {
        key: Listing(list_name, kind, reason, category or list_name, name, since)
        for key, reason, category, name, since in rows
    }
