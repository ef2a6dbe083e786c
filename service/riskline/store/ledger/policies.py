"""Address lists, and every version of the policy."""

from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from riskline.domain.addresses import NOBODY
from riskline.domain.decisions import Versions
from riskline.domain.policy import AddressList, Entry, Listing, ListKind
from riskline.store.backends import bulk
from riskline.store.ledger.tables import listed, lists, policies

_VERSIONS = bulk.Query(
    "SELECT (SELECT max(version) FROM policies), (SELECT max(version) FROM lists)"
)
_LISTINGS = bulk.Query(
    "SELECT key, list, (SELECT kind FROM lists WHERE name = list), reason "
    "FROM listed WHERE key {keys}"
)
_ENTRIES = bulk.Query(
    "SELECT key, written, reason FROM listed WHERE list = ? AND key > ? ORDER BY key LIMIT ?"
)
_SOME_ENTRIES = bulk.Query("SELECT key, written, reason FROM listed WHERE list = ? AND key {keys}")
_REMOVE = bulk.Query("DELETE FROM listed WHERE list = ? AND key {keys}")
_REWORDED = "(key, list) DO UPDATE SET written = excluded.written, reason = excluded.reason"
_PRECEDENCE = {kind: rank for rank, kind in enumerate(ListKind)}


def versions(connection: sa.Connection) -> Versions:
    [(policy, of_lists)] = _VERSIONS.rows(connection)
    return Versions(policy or 0, of_lists or 0)


def text_of(connection: sa.Connection, version: int) -> str:
    return connection.scalar(sa.select(policies.c.text).where(policies.c.version == version)) or ""


def add_policy(connection: sa.Connection, version: int, text: str) -> None:
    connection.execute(sa.insert(policies).values((version, text)))


def every_list(connection: sa.Connection) -> dict[str, AddressList]:
    rows = connection.execute(sa.select(lists).order_by(lists.c.name))
    return {row.name: AddressList(*row)._replace(kind=ListKind(row.kind)) for row in rows}


def listings(connection: sa.Connection, keys: Collection[str]) -> dict[str, list[Listing]]:
    """Of those keys that are listed, each with the list that takes precedence first."""
    found: dict[str, list[Listing]] = {}
    for key, name, kind, reason in _LISTINGS.rows(connection, keys=list(keys)):
        found.setdefault(key, []).append(Listing(name, ListKind(kind), reason, name))
    # Published lists do hold it, but a mint is nobody's payment.
    found.pop(NOBODY, None)
    for own in found.values():
        own.sort(key=lambda listing: (_PRECEDENCE[listing.kind], listing.list))
    return found


def entries(
    connection: sa.Connection, name: str, after: str = "", limit: int = 2**62
) -> dict[str, Entry]:
    """By rising key."""
    return _entries(_ENTRIES.rows(connection, name, after, limit))


def entries_among(connection: sa.Connection, name: str, keys: Sequence[str]) -> dict[str, Entry]:
    return _entries(_SOME_ENTRIES.rows(connection, name, keys=keys))


def save_list(
    connection: sa.Connection, saved: AddressList, put: Mapping[str, Entry], removed: Sequence[str]
) -> None:
    for part in bulk.in_parts(removed):
        _REMOVE.rows(connection, saved.name, keys=part)
    put_entries(connection, saved.name, put)
    connection.execute(sa.delete(lists).where(lists.c.name == saved.name))
    connection.execute(sa.insert(lists), saved._asdict() | {"kind": str(saved.kind)})


def put_entries(connection: sa.Connection, name: str, put: Mapping[str, Entry]) -> None:
    rows: bulk.Tuples = [
        (key, name, "" if entry.written == key else entry.written, entry.reason)
        for key, entry in sorted(put.items())
    ]
    bulk.insert_rows(connection, listed, listed.c.keys(), rows, on_conflict=_REWORDED)


def conflicts(connection: sa.Connection, own: AddressList, limit: int) -> list[str]:
    """Its addresses that are both denied and allowed."""
    opposite = {ListKind.DENY: ListKind.ALLOW, ListKind.ALLOW: ListKind.DENY}.get(own.kind)
    others = [name for name, other in every_list(connection).items() if other.kind is opposite]
    if not others:
        return []
    theirs = listed.alias()
    also = sa.exists().where(theirs.c.key == listed.c.key, theirs.c.list.in_(others))
    query = sa.select(listed.c.key, listed.c.written).where(listed.c.list == own.name, also)
    return [
        written or key for key, written in connection.execute(query.order_by("key").limit(limit))
    ]


def _entries(rows: bulk.Tuples) -> dict[str, Entry]:
    return {key: Entry(written or key, reason) for key, written, reason in rows}
