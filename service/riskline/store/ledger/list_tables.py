"""The tables of the lists and the policy, with their past."""

from sqlalchemy import BigInteger, Boolean, Index

from riskline.store.log.tables import events
from riskline.store.tables import Text, keyed_table, where

lists = keyed_table(
    "lists",
    1,
    name=Text,
    kind=Text,
    version=BigInteger,
    size=BigInteger,
    update_time=BigInteger,
    imported=Boolean,
)

# The key was added in the version `since`, and has had this wording from `version` on. `written` is
# empty where it is the key.
_ENTRY = {
    "key": Text,
    "list": Text,
    "version": BigInteger,
    "since": BigInteger,
    "written": Text,
    "reason": Text,
    "category": Text,
    "name": Text,
}
listed = keyed_table("listed", 2, **_ENTRY)
# Entries that the version `until` removed or reworded.
once_listed = keyed_table("once_listed", 3, **_ENTRY, until=BigInteger)

# `urls` are separated by spaces. While a replica downloads, `due_time` is the end of its lease.
list_sources = keyed_table(
    "list_sources",
    1,
    list=Text,
    urls=Text,
    category=Text,
    interval_seconds=BigInteger,
    due_time=BigInteger,
    failure=Text,
)

policies = keyed_table("policies", 1, version=BigInteger, text=Text)

# A query must repeat this word for word to use the index.
CHANGES = "kind IN ('LIST_CHANGED', 'POLICY_APPLIED')"
Index("changes_of_lists_and_policy", events.c.id, **where(CHANGES))
