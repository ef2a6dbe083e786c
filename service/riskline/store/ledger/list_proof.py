"""Checks the lists and the policies against their events, which the chain seals."""

import hashlib
from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from riskline.domain.cases import EventKind
from riskline.domain.errors import InvalidInputError, TamperedError, quoted
from riskline.store.ledger import list_history
from riskline.store.ledger.list_digests import Digest
from riskline.store.ledger.list_tables import listed, lists, once_listed, policies
from riskline.store.migrations import ledger_move

_ROWS_AT_ONCE = 10_000
_TYPES = [column.type.python_type for column in listed.c]


def check_policies(connection: sa.Connection) -> int:
    """Returns how many versions there are."""
    applied = list_history.changes(connection, EventKind.POLICY_APPLIED)
    sealed = {own.details["version"]: own.details["sha256"] for own in applied}
    unseen = dict(sealed)
    for version, text in connection.execute(sa.select(policies).order_by(policies.c.version)):
        if version not in unseen:
            raise TamperedError(f"policy version {version} is not in the log")
        digest = hashlib.sha256(text.encode()).hexdigest() if isinstance(text, str) else ""
        if digest != unseen.pop(version):
            raise TamperedError(f"policy version {version} was changed")
    if unseen:
        raise TamperedError(f"policy version {min(unseen)} was deleted")
    return len(sealed)


def check_lists(connection: sa.Connection) -> int:
    """Checks every version of each, and returns how many lists there are."""
    if ledger_move.is_unfinished(connection):
        raise InvalidInputError(
            "the lists cannot be checked while the upgrade is unfinished; start riskline serve"
        )
    every = list_history.changes(connection, EventKind.LIST_CHANGED)
    changes = [change for change in every if change.is_sealed]
    sealed = list_history.sealed_lists(iter(changes))
    stored = {row.name: row for row in connection.execute(sa.select(lists))}
    for name in stored.keys() - sealed.keys():
        raise TamperedError(f"list {quoted(str(name))} is not in the log")
    for name, own in sealed.items():
        if name not in stored:
            raise TamperedError(f"list {name} was deleted")
        for field in ("kind", "version", "size"):
            if getattr(stored[name], field) != getattr(own, field):
                raise TamperedError(f"list {name} has had its {field} changed")

    digests = digests_of(connection)
    for change in reversed(changes):
        name, version = change.details["list"], change.details["version"]
        if digests.pop((name, version), Digest()).hex() != change.details["sha256"]:
            raise TamperedError(
                f"list {name}, version {version}, has had an entry deleted, added or changed"
            )
    for name, _ in digests:
        raise TamperedError(f"list {quoted(name)} has an entry that is not in the log")
    return len(sealed)


def digests_of(
    connection: sa.Connection, names: Collection[str] = ()
) -> dict[tuple[str, int], Digest]:
    """By list and version, from one pass over the present entries and the past ones."""
    present = sa.select(listed, sa.null(), sa.literal_column("0"))
    past = sa.select(once_listed, sa.literal_column("1"))
    if names:
        present = present.where(listed.c.list.in_(names))
        past = past.where(once_listed.c.list.in_(names))
    query = sa.union_all(past, present).order_by("key").execution_options(yield_per=_ROWS_AT_ONCE)
    digests: dict[tuple[str, int], Digest] = defaultdict(Digest)
    with connection.execute(query) as found:
        for *row, until, has_ended in found:
            _, name, version, *_ = row
            # SQLite lets an edit put any type in any column.
            if list(map(type, row)) != _TYPES:
                raise TamperedError(f"list {quoted(str(name))} has had an entry changed")
            digests[name, version].begin(row)
            if has_ended:
                digests[name, until].end(row)
    return digests
