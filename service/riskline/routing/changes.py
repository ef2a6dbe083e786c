"""Changing lists and the policy. Each change commits with its event and the work that it leaves."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence

from riskline.domain import ids, totals
from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import ConflictError, InvalidInputError, quoted
from riskline.domain.policy import (
    AddressList,
    Entry,
    ListKind,
    ProposedEntries,
    ProposedPolicy,
    list_warnings,
)
from riskline.domain.roles import Author
from riskline.routing import list_edits, stored
from riskline.routing.list_edits import Edit, ListChange, check_version
from riskline.routing.policy import parse
from riskline.routing.rules import only_tightens
from riskline.store import proposals
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import hits, list_sources, policies, state
from riskline.store.log import events
from riskline.store.proposals import AwaitsApprovalError, Consent

# The summary is also an error's message, which gRPC carries in a header.
_NAMED_IN_A_PROPOSAL = 3

_Outcome = tuple[AddressList, Event | None] | ConflictError


def rule_features(of_models: Iterable[Collection[str]]) -> set[str]:
    """The features that a rule may name."""
    return set(totals.NAMES).union(*of_models)


def apply_policy(
    database: Database,
    text: str,
    feature_names: Collection[str],
    author: Author,
    *,
    seen_version: int | None = None,
    approving: str = "",
) -> tuple[int, int]:
    """Returns its version and how many rules it has. `approving` is a proposal's digest."""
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
        check_version("the policy", seen_version, version)
        old_text = policies.text_of(connection, version)
        if version and old_text == text:
            return version
        consent = Consent()
        if author.four_eyes and not only_tightens(parse(old_text), policy):
            consent = proposals.consent(connection, author, "policy", version, digest)
        if approving:
            proposals.check_approves(consent, approving)
        if consent.missing:
            summary = f"policy version {version + 1}, {rules} rules, SHA-256 {digest[:12]}"
            proposed = ProposedPolicy(version, text)
            return proposals.propose(connection, consent, author, summary, proposed)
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
    return _change(database, name, kind, add, remove, author, drop_urls=False)


def change_seen_list(
    database: Database,
    seen: AddressList,
    add: Mapping[str, Entry],
    remove: Sequence[str],
    author: Author,
) -> ListChange:
    """It is refused if the list is no longer at the version that its author saw."""
    return _change(
        database,
        seen.name,
        seen.kind,
        add,
        remove,
        author,
        drop_urls=False,
        seen_version=seen.version,
    )


def try_list_change(
    connection: Connection, own: AddressList, add: Mapping[str, Entry], remove: Sequence[str]
) -> Edit:
    """What `change_list` would do."""
    _refuse_urls(connection, own.name)
    return _edit(connection, own.name, add, remove)


def approve_entries(
    database: Database, digest: str, proposed: ProposedEntries, seen_version: int, author: Author
) -> None:
    with database.read() as connection:
        asked = Edit(**proposals.entries_of(connection, digest))

    def write(connection: Connection) -> None:
        state.hold(connection)
        own = list_edits.find_list(connection, proposed.name, proposed.kind)
        check_version(f"list {own.name}", seen_version, own.version)
        has_urls = own.name in list_sources.every(connection)
        edit = _edit(connection, own.name, {**asked.added, **asked.recategorised}, [*asked.removed])
        consent = _consent(connection, own, edit, author, drops_urls=has_urls)
        proposals.check_approves(consent, digest)
        whole = proposed.whole and own.version == proposed.version
        _save(connection, own, edit, consent, author, whole=whole, drops_urls=has_urls)

    database.write(write)


def _change(
    database: Database,
    name: str,
    kind: ListKind | None,
    wanted: Mapping[str, Entry],
    remove: Sequence[str] | None,
    author: Author,
    *,
    drop_urls: bool,
    seen_version: int | None = None,
) -> ListChange:
    """`remove` is None for an import, which removes every other entry."""
    whole = remove is None
    request = events.request_of(author, "list", name, kind, whole, _digest(wanted, remove or ()))

    def write(connection: Connection) -> _Outcome:
        state.hold(connection)
        own = list_edits.find_list(connection, name, kind)
        if earlier := events.made_by(connection, request):
            return own, earlier
        check_version(f"list {name}", seen_version, own.version)
        if not drop_urls:
            _refuse_urls(connection, name)
        has_urls = name in list_sources.every(connection)
        edit = _edit(connection, name, wanted, remove)
        consent = _consent(connection, own, edit, author, drops_urls=has_urls)
        if consent.missing:
            return _propose(
                connection, own, edit, consent, author, whole=whole, drops_urls=has_urls
            )
        return _save(
            connection, own, edit, consent, author, request, whole=whole, drops_urls=has_urls
        )

    if isinstance(outcome := database.write(write), ConflictError):
        raise outcome
    own, event = outcome
    added = None if whole else list(wanted)
    return list_edits.report(database, own, event, list_warnings(wanted), added)


def _refuse_urls(connection: Connection, name: str) -> None:
    if name in list_sources.every(connection):
        raise ConflictError(
            f"list {name} has a URL, and its next download would undo this; use another list, "
            "or import with --drop-urls (drop_urls in a call) to stop its downloads"
        )


def _edit(
    connection: Connection, name: str, wanted: Mapping[str, Entry], remove: Sequence[str] | None
) -> Edit:
    if remove is None:
        return Edit.between(name, policies.entries(connection, name), wanted)
    if both := wanted.keys() & set(remove):
        raise InvalidInputError(f"{quoted(min(both))} is both added and removed; choose one")
    return Edit.between(name, policies.entries_among(connection, name, [*wanted, *remove]), wanted)


def _save(
    connection: Connection,
    own: AddressList,
    edit: Edit,
    consent: Consent,
    author: Author,
    request: events.Request | None = None,
    *,
    whole: bool,
    drops_urls: bool,
) -> tuple[AddressList, Event | None]:
    own, event = list_edits.save(connection, own, edit, author.name, whole=whole)
    if drops_urls:
        list_sources.drop(connection, own.name)
        note = f"{own.title} is no longer downloaded"
        dropped = Event(EventKind.LIST_URLS_CHANGED, ids.now(), author.name, note)
        events.append(connection, proposals.use(connection, consent, dropped))
    if event:
        events.append(connection, proposals.use(connection, consent, event), request)
    return own, event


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
    whole: bool,
    drops_urls: bool,
) -> AwaitsApprovalError:
    """A newly denied address never waits for the removals that came with it."""
    tightening, loosening = edit.split(own.kind)
    summary = f"{own.title}: {loosening.describe(_NAMED_IN_A_PROPOSAL)}"
    if drops_urls:
        summary += "; its URLs dropped"
    rest = ""
    if not tightening.is_empty:
        own, event = list_edits.save(connection, own, tightening, author.name, whole=False)
        assert event
        # Without the request's id, or a retry would be told that all of it was done.
        events.append(connection, event)
        rest = f". The rest is in force already: {tightening.describe(0)}"
    proposed = ProposedEntries(own.name, own.kind, own.version, whole, drops_urls)
    waiting = proposals.propose(connection, consent, author, summary, proposed, loosening._asdict())
    return AwaitsApprovalError(f"{waiting}{rest}", waiting.digest)


def _digest(wanted: Mapping[str, Entry], remove: Sequence[str]) -> str:
    """It is stored for retries, so the form for entries without a category or name is fixed."""
    entries = wanted.values()
    given = [*(entry.written for entry in entries), *(entry.reason for entry in entries), *remove]
    if any(entry.category or entry.name for entry in entries):
        given += [text for entry in entries for text in (entry.category, entry.name)]
    return hashlib.sha256("\0".join(given).encode()).hexdigest()
