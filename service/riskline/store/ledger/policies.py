"""Address lists, and every version of the policy."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from riskline.domain.decisions import Versions
from riskline.domain.policy import AddressList, Listing, ListKind
from riskline.store.backends import bulk
from riskline.store.ledger.tables import list_entries, lists, policies

_VERSIONS = bulk.Query(
    "SELECT (SELECT max(version) FROM policies), (SELECT max(version) FROM lists)"
)
_LISTINGS = bulk.Query(
    "SELECT address, list, (SELECT kind FROM lists WHERE name = list), reason "
    "FROM list_entries WHERE address {keys}"
)
_ENTRIES = bulk.Query(
    "SELECT address, reason FROM list_entries WHERE list = ? AND address > ? "
    "ORDER BY address LIMIT ?"
)
_SOME_ENTRIES = bulk.Query(
    "SELECT address, reason FROM list_entries WHERE list = ? AND address {keys}"
)
_REMOVE = bulk.Query("DELETE FROM list_entries WHERE list = ? AND address {keys}")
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


def listings(connection: sa.Connection, addresses: Sequence[str]) -> dict[str, list[Listing]]:
    """Of those that are listed, each with the list that takes precedence first."""
    found: dict[str, list[Listing]] = {}
    for address, name, kind, reason in _LISTINGS.rows(connection, keys=addresses):
        found.setdefault(address, []).append(Listing(name, ListKind(kind), reason))
    for own in found.values():
        own.sort(key=lambda listing: (_PRECEDENCE[listing.kind], listing.list))
    return found


def entries(
    connection: sa.Connection, name: str, after: str = "", limit: int = 2**62
) -> dict[str, str]:
    """Each address's reason, by address."""
    return dict(_ENTRIES.rows(connection, name, after, limit))


def entries_among(connection: sa.Connection, name: str, addresses: Sequence[str]) -> dict[str, str]:
    return dict(_SOME_ENTRIES.rows(connection, name, keys=addresses))


def save_list(
    connection: sa.Connection, saved: AddressList, put: Mapping[str, str], removed: Sequence[str]
) -> None:
    for part in bulk.in_parts(removed):
        _REMOVE.rows(connection, saved.name, keys=part)
    rows: bulk.Tuples = [(address, saved.name, put[address]) for address in sorted(put)]
    reworded = "(address, list) DO UPDATE SET reason = excluded.reason"
    bulk.insert_rows(connection, list_entries, list_entries.c.keys(), rows, on_conflict=reworded)
    connection.execute(sa.delete(lists).where(lists.c.name == saved.name))
    connection.execute(sa.insert(lists), saved._asdict() | {"kind": str(saved.kind)})


def conflicts(connection: sa.Connection, own: AddressList, limit: int) -> list[str]:
    """Its addresses that are both denied and allowed."""
    opposite = {ListKind.DENY: ListKind.ALLOW, ListKind.ALLOW: ListKind.DENY}.get(own.kind)
    others = [name for name, other in every_list(connection).items() if other.kind is opposite]
    theirs = list_entries.alias()
    also = sa.exists().where(theirs.c.address == list_entries.c.address, theirs.c.list.in_(others))
    query = sa.select(list_entries.c.address).where(list_entries.c.list == own.name, also)
    return list(connection.scalars(query.order_by("address").limit(limit))) if others else []
