"""The tables of the ledger and the policy. A place is `Transfer.place`; amounts are text."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Index, LargeBinary, Table

from riskline.store.tables import Text, metadata


def _table(name: str, keys: int, /, **columns: Any) -> Table:
    """The first `keys` columns are the primary key."""
    own = (
        Column(column, kind, primary_key=index < keys, nullable=False, autoincrement=False)
        for index, (column, kind) in enumerate(columns.items())
    )
    return Table(name, metadata, *own, sqlite_with_rowid=not keys)


# The content is the whole `Transfer` as a JSON array.
transfers = _table(
    "transfers", 0, identity=Text, place=LargeBinary, sender=Text, payee=Text, content=Text
)
Index("transfers_by_identity", transfers.c.identity, unique=True)
Index("transfers_by_sender", transfers.c.sender, transfers.c.place)
Index("transfers_by_payee", transfers.c.payee, transfers.c.place)

# An address's running totals after a transfer, and where each thing that they count once first
# appeared. Both only spare reading a history again.
snapshots = _table("snapshots", 2, address=Text, place=LargeBinary, content=Text)
marks = _table("marks", 2, address=Text, mark=Text, place=LargeBinary)

# The part of a transfer that came from denied addresses, where there is one.
taints = _table("taints", 2, payee=Text, place=LargeBinary, sender=Text, asset=Text, amount=Text)
Index("taints_by_sender", taints.c.sender, taints.c.place)

# Addresses whose taints must be worked out again, from a place on.
exposure_work = _table("exposure_work", 1, address=Text, place=LargeBinary)
Index("exposure_work_by_place", exposure_work.c.place)

# Terms whose CLEAR decisions must be routed again, and the last one that was.
rechecks = _table("rechecks", 1, term=Text, before_id=Text)
Index("rechecks_by_progress", rechecks.c.before_id)

lists = _table(
    "lists",
    1,
    name=Text,
    kind=Text,
    version=BigInteger,
    size=BigInteger,
    update_time=BigInteger,
    imported=Boolean,
)
list_entries = _table("list_entries", 2, address=Text, list=Text, reason=Text)
policies = _table("policies", 1, version=BigInteger, text=Text)
