"""One change of a list's entries: what it does, which part can clear more, and saving it."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from riskline.domain import ids
from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import ConflictError, InvalidInputError, NotFoundError, quoted
from riskline.domain.policy import TRACED_KINDS, AddressList, Entry, ListKind
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import backlog, policies, rechecks
from riskline.store.ledger.list_digests import sealed_details
from riskline.store.log import decisions

MOST_LISTS = 100
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,62}")
_NAMED_IN_AN_EVENT = 100
_CONFLICTS_SHOWN = 100


class ListChange(NamedTuple):
    list: AddressList
    added: int
    removed: int
    conflicts: Sequence[str]
    warnings: Sequence[str]


class Edit(NamedTuple):
    """Entries by key. Those that are removed are as they were, and the others as they will be."""

    added: Mapping[str, Entry] = {}
    removed: Mapping[str, Entry] = {}
    recategorised: Mapping[str, Entry] = {}
    reworded: Mapping[str, Entry] = {}

    @classmethod
    def between(cls, name: str, before: Mapping[str, Entry], after: Mapping[str, Entry]) -> "Edit":
        added, recategorised, reworded = {}, {}, {}
        for key, entry in after.items():
            if (old := before.get(key)) is None:
                added[key] = entry
            elif (old.category or name) != (entry.category or name):
                recategorised[key] = entry
            elif old != entry:
                reworded[key] = entry
        removed = {key: entry for key, entry in before.items() if key not in after}
        return cls(added, removed, recategorised, reworded)

    @property
    def is_empty(self) -> bool:
        return not any(self)

    def split(self, kind: ListKind) -> tuple["Edit", "Edit"]:
        """The part that cannot clear more, and the part that can."""
        if kind in TRACED_KINDS:
            return (
                Edit(added=self.added, reworded=self.reworded),
                Edit(removed=self.removed, recategorised=self.recategorised),
            )
        return (
            Edit(removed=self.removed, reworded=self.reworded),
            Edit(added=self.added, recategorised=self.recategorised),
        )

    def describe(self, most_named: int) -> str:
        parts = []
        for verb, entries in self._asdict().items():
            if 0 < len(entries) <= most_named:
                named = ", ".join(entry.written for entry in entries.values())
                parts.append(f"{len(entries):,} {verb} ({named})")
            elif entries:
                parts.append(f"{len(entries):,} {verb}")
        return "; ".join(parts) or "no entry changed"


def find_list(connection: Connection, name: str, kind: ListKind | None) -> AddressList:
    """One that is yet to be made has the version 0."""
    if not _NAME.fullmatch(name):
        raise InvalidInputError(
            f"list name {quoted(name)} must be up to 63 lower-case letters, digits and . _ -"
        )
    known = policies.every_list(connection)
    if own := known.get(name):
        if kind not in (None, own.kind):
            raise ConflictError(f"list {name} is of kind {own.kind.lower()}; use another name")
        return own
    if kind is None:
        raise NotFoundError(f"there is no list {quoted(name)}; give a kind to make it")
    if len(known) >= MOST_LISTS:
        raise ConflictError(f"there are {MOST_LISTS} lists, which is the limit; reuse one")
    return AddressList(name, kind, 0, 0, 0, imported=False)


def check_version(what: str, seen: int | None, present: int) -> None:
    if seen not in (None, present):
        raise ConflictError(
            f"{what} is now at version {present}, not {seen}, so nothing was changed; "
            "check your change against that version"
        )


def save(
    connection: Connection, own: AddressList, edit: Edit, actor: str, *, whole: bool
) -> tuple[AddressList, Event | None]:
    """Returns the list, and if it changed, the event that must seal it in this transaction.

    `whole` says that it now equals an import. The caller holds the ledger's lock.
    """
    # One entry added by hand must not make a stale import look fresh.
    if whole or not own.imported:
        own = own._replace(update_time=ids.now(), imported=whole)
    if edit.is_empty and own.version:
        policies.save_list(connection, own)
        return own, None
    own = own._replace(
        version=policies.versions(connection).lists + 1,
        size=own.size + len(edit.added) - len(edit.removed),
    )
    policies.save_list(connection, own)
    changed = {**edit.recategorised, **edit.reworded}
    digest = policies.save_entries(connection, own, edit.added, changed, edit.removed)
    _leave_work(connection, own.kind, edit)
    note = f"{own.title}, version {own.version}; {edit.describe(_NAMED_IN_AN_EVENT)}"
    details = {"added": len(edit.added), "removed": len(edit.removed)} | sealed_details(own, digest)
    return own, Event(EventKind.LIST_CHANGED, ids.now(), actor, note, details=details)


def report(
    database: Database,
    own: AddressList,
    event: Event | None,
    warnings: Sequence[str],
    added: Collection[str] | None = None,
) -> ListChange:
    """Given the keys that were `added`, it looks for conflicts only among those."""
    with database.read() as connection:
        conflicts = policies.conflicts(connection, own, added, _CONFLICTS_SHOWN)
    counts = (event and event.details) or {}
    return ListChange(own, counts.get("added", 0), counts.get("removed", 0), conflicts, warnings)


def _leave_work(connection: Connection, kind: ListKind, edit: Edit) -> None:
    traced = kind in TRACED_KINDS
    backlog.add_listed(connection, [*edit.added, *edit.removed, *edit.recategorised], denied=traced)
    if next(decisions.search(connection, decisions.DecisionFilter()), None):
        # A rule on a category may match under the new one.
        listed = [*edit.added, *edit.recategorised] if traced else []
        rechecks.add(connection, [*listed, *edit.removed])
