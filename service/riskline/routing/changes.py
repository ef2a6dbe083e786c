"""Changing lists and the policy. Each change commits with its event and the work that it leaves."""

import hashlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from riskline.domain import ids
from riskline.domain.addresses import NOBODY
from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import ConflictError, InvalidInputError, NotFoundError, quoted
from riskline.domain.policy import AddressList, Entry, ListKind
from riskline.domain.roles import Author
from riskline.routing.policy import parse
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import backlog, policies, rechecks, state
from riskline.store.log import decisions, events

MOST_LISTS = 100
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,62}")
_NAMED_IN_AN_EVENT = 100


class ListChange(NamedTuple):
    list: AddressList
    added: int
    removed: int
    conflicts: Sequence[str]
    # Whether it was given the zero address, which matches nothing.
    has_nobody: bool


def apply_policy(
    database: Database, text: str, feature_names: Collection[str], author: Author
) -> tuple[int, int]:
    """Returns its version and how many rules it has."""
    rules, digest = len(parse(text, feature_names).rules), hashlib.sha256(text.encode()).hexdigest()
    request = events.request_of(author, "policy", digest)

    def write(connection: Connection) -> int:
        if earlier := events.made_by(connection, request):
            return int((earlier.details or {})["version"])
        version = policies.versions(connection).policy
        if not version or policies.text_of(connection, version) != text:
            policies.add_policy(connection, version := version + 1, text)
            note, details = (
                f"version {version}, {rules} rules",
                {"version": version, "sha256": digest},
            )
            event = Event(EventKind.POLICY_APPLIED, ids.now(), author.name, note, details=details)
            events.append(connection, event, request)
        return version

    return database.write(write, alone=True), rules


def import_list(
    database: Database,
    name: str,
    kind: ListKind | None,
    entries: Mapping[str, Entry],
    author: Author,
) -> ListChange:
    """`entries` are by key."""

    def changes(connection: Connection) -> tuple[dict[str, Entry], list[str]]:
        before = policies.entries(connection, name)
        return before, [address for address in before if address not in entries]

    return _change(database, name, kind, entries, changes, author, None)


def change_list(
    database: Database,
    name: str,
    kind: ListKind | None,
    add: Mapping[str, Entry],
    remove: Sequence[str],
    author: Author,
) -> ListChange:
    if both := add.keys() & set(remove):
        raise InvalidInputError(f"{quoted(min(both))} is both added and removed; choose one")

    def changes(connection: Connection) -> tuple[dict[str, Entry], list[str]]:
        before = policies.entries_among(connection, name, [*add, *remove])
        return before, [address for address in before if address not in add]

    return _change(database, name, kind, add, changes, author, remove)


def _change(
    database: Database,
    name: str,
    kind: ListKind | None,
    wanted: Mapping[str, Entry],
    changes: Callable[[Connection], tuple[dict[str, Entry], list[str]]],
    author: Author,
    remove: Sequence[str] | None,
) -> ListChange:
    """`remove` is None for an import. `changes` gives the present entries and those to go."""
    if not _NAME.fullmatch(name):
        raise InvalidInputError(
            f"list name {quoted(name)} must be up to 63 lower-case letters, digits and . _ -"
        )
    # Its digest is stored, so this form must not change.
    given = [*(e.written for e in wanted.values()), *(e.reason for e in wanted.values())]
    content = hashlib.sha256("\0".join([*given, *(remove or ())]).encode())
    request = events.request_of(author, "list", name, kind, remove is None, content.hexdigest())

    def write(connection: Connection) -> tuple[AddressList, dict[str, Any]]:
        state.hold(connection)
        own = _own_list(policies.every_list(connection), name, kind)
        if earlier := events.made_by(connection, request):
            return own, earlier.details or {}
        before, removed = changes(connection)
        put = {key: entry for key, entry in wanted.items() if before.get(key) != entry}
        added = [address for address in put if address not in before]
        changed = bool(put or removed or not own.version)
        own = own._replace(
            version=policies.versions(connection).lists + 1 if changed else own.version,
            size=own.size + len(added) - len(removed),
            # One entry added by hand must not make a stale import look fresh.
            update_time=ids.now() if remove is None or not own.imported else own.update_time,
            imported=own.imported or remove is None,
        )
        policies.save_list(connection, own, put, removed)
        backlog.add_listed(connection, added + removed, denied=own.kind is ListKind.DENY)
        # These are the changes that can stop what was cleared.
        if next(decisions.search(connection, decisions.DecisionFilter()), None):
            rechecks.add(connection, added if own.kind is ListKind.DENY else removed)
        counts = {"added": len(added), "removed": len(removed)}
        if changed:
            named = [put[key].written for key in added], [before[key].written for key in removed]
            events.append(connection, _event(own, *named, counts, author), request)
        return own, counts

    own, counts = database.write(write)
    with database.read() as connection:
        conflicts = policies.conflicts(connection, own, 100)
    return ListChange(own, counts["added"], counts["removed"], conflicts, NOBODY in wanted)


def _own_list(known: Mapping[str, AddressList], name: str, kind: ListKind | None) -> AddressList:
    if own := known.get(name):
        if kind not in (None, own.kind):
            raise ConflictError(f"list {name} is of kind {own.kind.lower()}; use another name")
        return own
    if kind is None:
        raise NotFoundError(f"there is no list {quoted(name)}; give a kind to make it")
    if len(known) >= MOST_LISTS:
        raise ConflictError(f"there are {MOST_LISTS} lists, which is the limit; reuse one")
    return AddressList(name, kind, 0, 0, 0, imported=False)


def _event(
    own: AddressList, added: list[str], removed: list[str], counts: dict[str, int], author: Author
) -> Event:
    note = f"{own.kind.lower()} list {own.name}, version {own.version}"
    for verb, addresses in (("added", added), ("removed", removed)):
        named = f" ({', '.join(addresses)})" if 0 < len(addresses) <= _NAMED_IN_AN_EVENT else ""
        note += f"; {len(addresses):,} {verb}{named}"
    return Event(EventKind.LIST_CHANGED, ids.now(), author.name, note, details=counts)
