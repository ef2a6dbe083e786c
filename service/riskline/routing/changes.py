"""Changing lists and the policy. Each change commits with its event and the work that it leaves."""

import hashlib
from collections.abc import Collection, Mapping, Sequence

from riskline.domain import ids
from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import ConflictError, InvalidInputError, quoted
from riskline.domain.policy import AddressList, Entry, ListKind, list_warnings
from riskline.domain.roles import Author
from riskline.routing import list_edits, stored
from riskline.routing.list_edits import Edit, ListChange
from riskline.routing.policy import parse
from riskline.routing.rules import only_tightens
from riskline.store import proposals
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import hits, list_sources, policies, state
from riskline.store.log import events
from riskline.store.proposals import Consent

# The summary is also an error's message, which gRPC carries in a header.
_NAMED_IN_A_PROPOSAL = 3

_Outcome = tuple[AddressList, Event | None] | ConflictError


def apply_policy(
    database: Database, text: str, feature_names: Collection[str], author: Author
) -> tuple[int, int]:
    """Returns its version and how many rules it has."""
    policy, digest = parse(text, feature_names), hashlib.sha256(text.encode()).hexdigest()
    rules = len(policy.rules)
    request = events.request_of(author, "policy", digest)

    with database.read() as connection:
        before = parse(policies.text_of(connection, policies.versions(connection).policy)).windows
    started, new_windows = ids.now(), [own for own in policy.windows if own not in before]
    stored.fill_windows(database, new_windows)

    def write(connection: Connection) -> int | ConflictError:
        if earlier := events.made_by(connection, request):
            return int((earlier.details or {})["version"])
        version = policies.versions(connection).policy
        old_text = policies.text_of(connection, version)
        if version and old_text == text:
            return version
        consent = Consent()
        if author.four_eyes and not only_tightens(parse(old_text), policy):
            consent = proposals.consent(connection, author, "policy", version, digest)
        if consent.missing:
            summary = f"policy version {version + 1}, {rules} rules, SHA-256 {digest[:12]}"
            return proposals.propose(connection, consent, author, summary)
        version += 1
        policies.add_policy(connection, version, text)
        kept = {own.name for own in policy.windows}
        hits.drop_windows(connection, {own.name for own in parse(old_text).windows} - kept)
        note, details = f"version {version}, {rules} rules", {"version": version, "sha256": digest}
        event = Event(EventKind.POLICY_APPLIED, ids.now(), author.name, note, details=details)
        events.append(connection, proposals.use(connection, consent, event), request)
        return version

    if isinstance(outcome := database.write(write, alone=True), ConflictError):
        raise outcome
    # For what was decided meanwhile.
    stored.fill_windows(database, new_windows, since=started)
    return outcome, rules


def import_list(
    database: Database,
    name: str,
    kind: ListKind | None,
    entries: Mapping[str, Entry],
    author: Author,
    *,
    drop_urls: bool = False,
) -> ListChange:
    """`entries` are by key."""
    return _change(database, name, kind, entries, None, author, drop_urls=drop_urls)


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
    return _change(database, name, kind, add, remove, author, drop_urls=False)


def _change(
    database: Database,
    name: str,
    kind: ListKind | None,
    wanted: Mapping[str, Entry],
    remove: Sequence[str] | None,
    author: Author,
    *,
    drop_urls: bool,
) -> ListChange:
    """`remove` is None for an import, which removes every other entry."""
    whole = remove is None
    request = events.request_of(author, "list", name, kind, whole, _digest(wanted, remove or ()))

    def write(connection: Connection) -> _Outcome:
        state.hold(connection)
        own = list_edits.find_list(connection, name, kind)
        if earlier := events.made_by(connection, request):
            return own, earlier
        has_urls = name in list_sources.every(connection)
        if has_urls and not drop_urls:
            raise ConflictError(
                f"list {name} has a URL, and its next download would undo this; use another list, "
                "or import with --drop-urls (drop_urls in a call) to stop its downloads"
            )
        if remove is None:
            before = policies.entries(connection, name)
        else:
            before = policies.entries_among(connection, name, [*wanted, *remove])
        edit = Edit.between(name, before, wanted)
        consent = _consent(connection, own, edit, author, drops_urls=has_urls)
        if consent.missing:
            return _propose(connection, own, edit, consent, author, drops_urls=has_urls)
        own, event = list_edits.save(connection, own, edit, author.name, whole=whole)
        if has_urls:
            list_sources.drop(connection, name)
            note = f"{own.title} is no longer downloaded"
            dropped = Event(EventKind.LIST_URLS_CHANGED, ids.now(), author.name, note)
            events.append(connection, proposals.use(connection, consent, dropped))
        if event:
            events.append(connection, proposals.use(connection, consent, event), request)
        return own, event

    if isinstance(outcome := database.write(write), ConflictError):
        raise outcome
    own, event = outcome
    added = None if whole else list(wanted)
    return list_edits.report(database, own, event, list_warnings(wanted), added)


def _consent(
    connection: Connection, own: AddressList, edit: Edit, author: Author, *, drops_urls: bool
) -> Consent:
    _, loosening = edit.split(own.kind)
    if not author.four_eyes or (loosening.is_empty and not drops_urls):
        return Consent()
    entries = [sorted(part.items()) for part in loosening]
    return proposals.consent(connection, author, "list", own.name, own.kind, entries, drops_urls)


def _propose(
    connection: Connection,
    own: AddressList,
    edit: Edit,
    consent: Consent,
    author: Author,
    *,
    drops_urls: bool,
) -> ConflictError:
    """A newly denied address never waits for the removals that came with it."""
    tightening, loosening = edit.split(own.kind)
    summary = f"{own.title}: {loosening.describe(_NAMED_IN_A_PROPOSAL)}"
    if drops_urls:
        summary += "; its URLs dropped"
    if tightening.is_empty:
        return proposals.propose(connection, consent, author, summary)
    _, event = list_edits.save(connection, own, tightening, author.name, whole=False)
    assert event
    # Without the request's id, or a retry would be told that all of it was done.
    events.append(connection, event)
    waiting = proposals.propose(connection, consent, author, summary)
    return ConflictError(f"{waiting}. The rest is in force already: {tightening.describe(0)}")


def _digest(wanted: Mapping[str, Entry], remove: Sequence[str]) -> str:
    """It is stored for retries, so the form for entries without a category or name is fixed."""
    entries = wanted.values()
    given = [*(entry.written for entry in entries), *(entry.reason for entry in entries), *remove]
    if any(entry.category or entry.name for entry in entries):
        given += [text for entry in entries for text in (entry.category, entry.name)]
    return hashlib.sha256("\0".join(given).encode()).hexdigest()
