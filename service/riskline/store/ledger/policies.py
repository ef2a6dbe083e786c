"""Address lists, and every version of the policy."""

from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from riskline.domain.addresses import NOBODY
from riskline.domain.decisions import Versions
from riskline.domain.policy import AddressList, Entry, Listing, ListKind
from riskline.store.backends import bulk
from riskline.store.ledger.list_digests import Digest
from riskline.store.ledger.list_tables import listed, lists, once_listed, policies

_VERSIONS = bulk.Query(
    "SELECT (SELECT max(version) FROM policies), (SELECT max(version) FROM lists)"
)
_LISTINGS = bulk.Query(
    "SELECT key, list, (SELECT kind FROM lists WHERE lists.name = list), reason, category, name, "
    "since FROM listed WHERE key {keys}"
)
_OF_A_LIST = "SELECT key, written, reason, category, name FROM listed WHERE list = ? AND "
_ENTRIES = bulk.Query(_OF_A_LIST + "key > ? ORDER BY key LIMIT ?")
_SOME_ENTRIES = bulk.Query(_OF_A_LIST + "key {keys}")
_COLUMNS = listed.c.keys()
_SINCE = _COLUMNS.index("since")
_TAKE_OFF = bulk.Query(
    f"DELETE FROM listed WHERE list = ? AND key {{keys}} RETURNING {', '.join(_COLUMNS)}"
)
_PRECEDENCE = {kind: rank for rank, kind in enumerate(ListKind)}
_OPPOSITES = {
    ListKind.DENY: (ListKind.ALLOW, ListKind.OWN),
    ListKind.ALLOW: (ListKind.DENY,),
    ListKind.OWN: (ListKind.DENY,),
}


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
    rows = _LISTINGS.rows(connection, keys=list(keys))
    for key, list_name, kind, reason, category, name, since in rows:
        listing = Listing(list_name, ListKind(kind), reason, category or list_name, name, since)
        found.setdefault(key, []).append(listing)
    # Published lists do hold it, but a mint is nobody's payment.
    found.pop(NOBODY, None)
    for own in found.values():
        own.sort(key=lambda listing: (_PRECEDENCE[listing.kind], listing.list))
    return found


def entries(
    connection: sa.Connection, name: str, after: str = "", limit: int = 2**62
) -> dict[str, Entry]:
    """By rising key."""
    return as_entries(_ENTRIES.rows(connection, name, after, limit))


def entries_among(connection: sa.Connection, name: str, keys: Sequence[str]) -> dict[str, Entry]:
    return as_entries(_SOME_ENTRIES.rows(connection, name, keys=keys))


def save_list(connection: sa.Connection, saved: AddressList) -> None:
    connection.execute(sa.delete(lists).where(lists.c.name == saved.name))
    connection.execute(sa.insert(lists), saved._asdict() | {"kind": str(saved.kind)})


def save_entries(
    connection: sa.Connection,
    own: AddressList,
    added: Mapping[str, Entry],
    changed: Mapping[str, Entry],
    removed: Collection[str],
) -> Digest:
    """As the list's version. It keeps what they replace, and reads no other entry."""
    parts = bulk.in_parts([*changed, *removed])
    ended = sorted(row for part in parts for row in _TAKE_OFF.rows(connection, own.name, keys=part))
    past = [(*row, own.version) for row in ended]
    bulk.insert_rows(connection, once_listed, once_listed.c.keys(), past)
    since = {row[0]: row[_SINCE] for row in ended}
    begun = [
        row_of(own, key, entry, since.get(key, own.version))
        for key, entry in sorted({**added, **changed}.items())
    ]
    bulk.insert_rows(connection, listed, _COLUMNS, begun)
    return Digest(begun, ended)


def row_of(own: AddressList, key: str, entry: Entry, since: int) -> tuple[str | int, ...]:
    written = "" if entry.written == key else entry.written
    return key, own.name, own.version, since, written, entry.reason, entry.category, entry.name


def conflicts(
    connection: sa.Connection, own: AddressList, among: Collection[str] | None, limit: int
) -> list[str]:
    """Its addresses that are denied, and also allowed or the operator's own."""
    opposite = _OPPOSITES.get(own.kind, ())
    others = [name for name, other in every_list(connection).items() if other.kind in opposite]
    if not others:
        return []
    theirs = listed.alias()
    also = sa.exists().where(theirs.c.key == listed.c.key, theirs.c.list.in_(others))
    query = sa.select(listed.c.key, listed.c.written).where(listed.c.list == own.name, also)
    if among is not None:
        query = query.where(listed.c.key.in_(among))
    return [
        written or key for key, written in connection.execute(query.order_by("key").limit(limit))
    ]


def as_entries(rows: bulk.Tuples) -> dict[str, Entry]:
    return {
        key: Entry(written or key, reason, category, name)
        for key, written, reason, category, name in rows
    }
