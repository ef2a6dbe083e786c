"""The messages of lists, read into records and written from them."""

from collections.abc import Iterable

from riskline.api import replies
from riskline.domain import addresses, limits
from riskline.domain.errors import InvalidInputError
from riskline.domain.policy import (
    NAME_BYTES,
    REASON_BYTES,
    SANCTIONS,
    AddressList,
    Download,
    Entry,
    ListSource,
    Proposal,
    read_category,
)
from riskline.domain.urls import is_web_address
from riskline.routing.list_edits import ListChange
from riskline.v1 import policy_pb2 as pb

_URL_CHARACTERS = 4_096
_USUAL_INTERVAL_SECONDS = 6 * 3600
_LONGEST_INTERVAL_SECONDS = 7 * 24 * 3600


def read_import(message: pb.ImportListRequest) -> dict[str, Entry]:
    if not message.entries and not message.allow_empty:
        raise InvalidInputError(
            "the import has no addresses, and would empty the list; to mean that, ask with "
            "--allow-empty (allow_empty in a call)"
        )
    return read_entries("entries", message.entries)


def read_entries(field: str, entries: Iterable[pb.ListEntry]) -> dict[str, Entry]:
    """By key. A repeated key keeps what its last entry leaves out."""
    found: dict[str, Entry] = {}
    for index, entry in enumerate(entries):
        try:
            address = addresses.parse_listed(entry.address)
            reason = entry.reason and limits.check_text("reason", entry.reason, REASON_BYTES)
            name = entry.name and limits.check_text("name", entry.name, NAME_BYTES)
            category = entry.category and read_category(entry.category)
        except InvalidInputError as error:
            raise InvalidInputError(f"{field}[{index}]: {error}") from None
        if (first := found.get(address.key)) is None:
            found[address.key] = Entry(address.written, reason, category, name)
        else:
            found[address.key] = Entry(
                written=address.written if reason else first.written,
                reason=reason or first.reason,
                category=SANCTIONS if first.category == SANCTIONS else category or first.category,
                name=name or first.name,
            )
    return found


def read_source(message: pb.SetListUrlsRequest) -> ListSource:
    if not 0 < len(message.urls) <= limits.LIST_URLS:
        raise InvalidInputError(
            f"there are {len(message.urls)} URLs; give from 1 to {limits.LIST_URLS}"
        )
    for number, url in enumerate(message.urls, 1):
        if len(url) > _URL_CHARACTERS or not is_web_address(url):
            raise InvalidInputError(
                f"URL {number} must be like https://HOST/PATH, in up to {_URL_CHARACTERS:,} "
                "characters of plain ASCII"
            )
    if not 0 <= message.interval_seconds <= _LONGEST_INTERVAL_SECONDS:
        raise InvalidInputError(
            f"interval_seconds is {message.interval_seconds:,}; give up to "
            f"{_LONGEST_INTERVAL_SECONDS:,}, which is a week, or 0 for 6 hours"
        )
    # A TagPack's filter may name several.
    chosen = limits.check_text("category", message.category).split(",") if message.category else []
    return ListSource(
        urls=tuple(message.urls),
        category=",".join(map(read_category, chosen)),
        interval_seconds=message.interval_seconds or _USUAL_INTERVAL_SECONDS,
    )


def entry(record: Entry) -> pb.ListEntry:
    return pb.ListEntry(
        address=record.written, reason=record.reason, category=record.category, name=record.name
    )


def address_list(
    record: AddressList, download: Download | None = None, *, with_urls: bool = False
) -> pb.AddressList:
    message = pb.AddressList(
        name=record.name,
        kind=replies.LIST_KINDS[record.kind],
        version=record.version,
        size=record.size,
        update_time=replies.timestamp(record.update_time),
        imported=record.imported,
    )
    if download:
        own = pb.ListDownload(
            urls=download.source.urls if with_urls else (),
            category=download.source.category,
            interval_seconds=download.source.interval_seconds,
            next_time=replies.timestamp(download.due_time),
            failure=download.failure,
        )
        message.download.CopyFrom(own)
    return message


def list_change(record: ListChange) -> pb.ListChange:
    return pb.ListChange(
        list=address_list(record.list),
        added=record.added,
        removed=record.removed,
        conflicts=record.conflicts,
        warnings=record.warnings,
    )


def proposal(record: Proposal) -> pb.Proposal:
    return pb.Proposal(
        proposer=record.proposer,
        summary=record.summary,
        expire_time=replies.timestamp(record.expire_time),
    )
