"""Lists that are kept equal to what their URLs serve."""

import asyncio
import hashlib
import logging
from collections.abc import Mapping

from riskline.domain import ids
from riskline.domain.cases import SECOND, Event, EventKind
from riskline.domain.errors import ConflictError, InvalidInputError
from riskline.domain.policy import (
    DOWNLOAD_SECONDS,
    AddressList,
    Download,
    Entry,
    ListKind,
    ListSource,
    ProposedUrls,
    list_warnings,
)
from riskline.domain.roles import Author
from riskline.routing import list_edits
from riskline.routing.list_edits import Edit, ListChange
from riskline.store import proposals
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import list_sources, policies, state
from riskline.store.log import events
from riskline.store.proposals import Consent

_log = logging.getLogger(__name__)

# Time to download, and as much again to read and store.
_LEASE_SECONDS = 2 * DOWNLOAD_SECONDS
_RETRY_SECONDS = 10 * 60
_SMALLEST_SHARE = 0.75


async def set_urls(
    database: Database,
    name: str,
    kind: ListKind | None,
    source: ListSource,
    author: Author,
    *,
    allow_shrink: bool,
    seen_version: int | None = None,
    approving: str = "",
) -> ListChange:
    """Downloads at once. If that fails, the list keeps its entries and the URLs that it had.

    `approving` is a proposal's digest.
    """
    request = events.request_of(author, "urls", name, kind, source, allow_shrink)

    def prepare(connection: Connection) -> tuple[AddressList, Event | None] | ConflictError:
        state.hold(connection)
        own = list_edits.find_list(connection, name, kind)
        if earlier := events.made_by(connection, request):
            return own, earlier
        list_edits.check_version(f"list {name}", seen_version, own.version)
        consent = _consent(connection, own, source, author, allow_shrink)
        if approving:
            proposals.check_approves(consent, approving)
        if consent.missing:
            summary = _describe(own, source) + ", even if it shrinks" * allow_shrink
            proposed = ProposedUrls(own.name, own.kind, source, allow_shrink)
            return proposals.propose(connection, consent, author, summary, proposed)
        return own, None

    def save(connection: Connection) -> tuple[AddressList, Event | None]:
        state.hold(connection)
        own = list_edits.find_list(connection, name, kind)
        if earlier := events.made_by(connection, request):
            return own, earlier
        consent = _consent(connection, own, source, author, allow_shrink)
        if consent.missing or seen_version not in (None, own.version):
            raise ConflictError(f"list {name} changed during the download; send this again")
        is_new = not _has_source(connection, name, source)
        own, event = _replace(connection, own, source, entries, author.name, allow_shrink)
        if is_new or consent.proposer:
            note = _describe(own, source)
            set_event = Event(EventKind.LIST_URLS_CHANGED, ids.now(), author.name, note)
            events.append(connection, proposals.use(connection, consent, set_event))
        if event:
            events.append(connection, proposals.use(connection, consent, event), request)
        return own, event

    # No URL is contacted before it is approved.
    if isinstance(prepared := await database.changing(database.write, prepare), ConflictError):
        raise prepared
    own, event = prepared
    warnings: list[str] = []
    if event is None:
        entries, warnings = await _download(source, own.kind)
        warnings += list_warnings(entries)
        own, event = await database.changing(database.write, save)
    return await asyncio.to_thread(list_edits.report, database, own, event, warnings)


async def refresh_next(database: Database) -> None:
    """Downloads the list that has been due longest, if any is."""
    if (claimed := await database.changing(_claim, database)) is None:
        return
    own, lease = claimed

    def is_ours(connection: Connection) -> bool:
        state.hold(connection)
        return list_sources.every(connection).get(own.name) == lease

    def save(connection: Connection) -> None:
        if is_ours(connection):
            now = list_edits.find_list(connection, own.name, own.kind)
            _, event = _replace(connection, now, lease.source, entries, "", allow_shrink=False)
            if event:
                events.append(connection, event)

    def fail(connection: Connection) -> None:
        if is_ours(connection):
            again = _after(min(lease.source.interval_seconds, _RETRY_SECONDS))
            list_sources.save(connection, own.name, Download(lease.source, again, failure))

    try:
        entries, _ = await _download(lease.source, own.kind)
        await database.changing(database.write, save)
        return
    except InvalidInputError as error:
        failure = str(error)
    except Exception as error:
        # Whatever went wrong, the alert must fire. The error's own words may hold the URL.
        failure = f"the download could not be read or stored ({type(error).__name__})"
    _log.warning("List %s keeps its entries: %s", own.name, failure)
    await database.changing(database.write, fail)


def _claim(database: Database) -> tuple[AddressList, Download] | None:
    """Puts off the list's next download, so that no other replica starts one."""

    def due(connection: Connection) -> list[tuple[str, Download]]:
        every = sorted(list_sources.every(connection).items(), key=lambda own: own[1].due_time)
        return [(name, own) for name, own in every if own.due_time <= ids.now()]

    def write(connection: Connection) -> tuple[AddressList, Download] | None:
        state.hold(connection)
        for name, download in due(connection):
            lease = download._replace(due_time=_after(_LEASE_SECONDS))
            list_sources.save(connection, name, lease)
            return list_edits.find_list(connection, name, None), lease
        return None

    with database.read() as connection:
        if not due(connection):
            return None
    return database.write(write)


async def _download(source: ListSource, kind: ListKind) -> tuple[dict[str, Entry], list[str]]:
    # Its HTTP client and readers are slow to import, and most servers have no use for them.
    from riskline.routing.list_downloads import download

    return await download(source, kind)


def _replace(
    connection: Connection,
    own: AddressList,
    source: ListSource,
    entries: Mapping[str, Entry],
    actor: str,
    allow_shrink: bool,
) -> tuple[AddressList, Event | None]:
    # A short list may always lose one.
    if len(entries) < min(own.size * _SMALLEST_SHARE, own.size - 1) and not allow_shrink:
        raise InvalidInputError(
            f"the download would shrink list {own.name} from {own.size:,} addresses to "
            f"{len(entries):,}; if that is right, import its URLs with --allow-shrink "
            "(allow_shrink in a call)"
        )
    list_sources.save(connection, own.name, Download(source, _after(source.interval_seconds)))
    edit = Edit.between(own.name, policies.entries(connection, own.name), entries)
    return list_edits.save(connection, own, edit, actor, whole=True)


def _consent(
    connection: Connection, own: AddressList, source: ListSource, author: Author, allow_shrink: bool
) -> Consent:
    if _has_source(connection, own.name, source) and not allow_shrink:
        return Consent()
    return proposals.consent(connection, author, "urls", own.name, own.kind, source, allow_shrink)


def _has_source(connection: Connection, name: str, source: ListSource) -> bool:
    present = list_sources.every(connection).get(name)
    return present is not None and present.source == source


def _describe(own: AddressList, source: ListSource) -> str:
    digests = ", ".join(hashlib.sha256(url.encode()).hexdigest()[:12] for url in source.urls)
    category = f", with the category {source.category}" if source.category else ""
    return (
        f"{own.title} is downloaded every {source.interval_seconds:,} seconds{category}, "
        f"from URLs whose SHA-256 starts {digests}"
    )


def _after(seconds: int) -> int:
    return ids.now() + seconds * SECOND
