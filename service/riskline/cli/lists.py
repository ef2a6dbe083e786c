"""riskline lists"""

import csv
import re
import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from riskline.cli.options import AtOption, JsonOption
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.domain.addresses import parse_listed
from riskline.domain.errors import InvalidInputError
from riskline.domain.policy import DOWNLOAD_SECONDS, TRACED_KINDS, ListKind, read_category
from riskline.files.spreadsheet import as_text
from riskline.terminal import counted, note, print_table, progress
from riskline.v1 import policy_pb2 as pb

app = typer.Typer(no_args_is_help=True, help="Keep lists of addresses, such as denied ones.")

_Name = Annotated[str, typer.Argument(help="The list's name, such as ofac.")]
_Addresses = Annotated[list[str], typer.Argument(metavar="ADDRESS...")]
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


class KindName(StrEnum):
    DENY = "deny"
    ALLOW = "allow"
    SERVICE = "service"
    WATCH = "watch"
    OWN = "own"

    @property
    def number(self) -> pb.ListKind.ValueType:
        return pb.ListKind.Value(f"LIST_KIND_{self.name}")


@app.command("import")
@with_remote
def import_list(
    remote: Remote,
    name: _Name,
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE|URL...",
            help="Addresses on lines, a table, JSON, OFAC's XML or CSV, or GraphSense TagPacks.",
        ),
    ],
    kind: Annotated[KindName, typer.Option(case_sensitive=False)],
    category: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="For entries that have none. Of a TagPack, the tags to take: a,b."
        ),
    ] = "",
    every_hours: Annotated[
        float | None,
        typer.Option(min=0, max=168, metavar="HOURS", help="Between downloads. Default: 6."),
    ] = None,
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="Let a file without addresses empty the list.")
    ] = False,
    allow_shrink: Annotated[
        bool, typer.Option("--allow-shrink", help="Take this download even if it is much smaller.")
    ] = False,
    drop_urls: Annotated[
        bool, typer.Option("--drop-urls", help="Import files, and stop the list's downloads.")
    ] = False,
) -> None:
    """Replace a list's entries with those of files, or of URLs that the service keeps reading."""
    urls = [source for source in sources if _URL.match(source)]
    if urls and len(urls) < len(sources):
        raise InvalidInputError("give files or URLs, not both; put the others in a second list")
    if urls and (allow_empty or drop_urls):
        raise InvalidInputError("--allow-empty and --drop-urls are for files; leave them out")
    if not urls and (allow_shrink or every_hours is not None):
        raise InvalidInputError("--allow-shrink and --every-hours are for URLs; leave them out")
    if every_hours is not None and not every_hours * 3600 >= 1:
        raise InvalidInputError(f"--every-hours is {every_hours:g}; give at least a second's worth")

    with progress() as advance, remote.connect(timeout=PATIENCE + DOWNLOAD_SECONDS) as client:
        if urls:
            advance("Downloading", 0)
            change = client.set_list_urls(
                name,
                kind.number,
                urls,
                category=category,
                interval_seconds=round((every_hours or 0) * 3600),
                allow_shrink=allow_shrink,
            )
        else:
            advance("Checking", 0)
            entries = read_files(list(map(Path, sources)), kind, category)
            if not entries and not allow_empty:
                raise InvalidInputError(
                    f"{' with '.join(sources)} has no addresses; to empty the list, "
                    "add --allow-empty"
                )
            advance(f"Importing {counted(len(entries), 'address')}", 0)
            change = client.import_list(
                name, kind.number, entries, allow_empty=allow_empty, drop_urls=drop_urls
            )
    _report(change)


@app.command()
@with_remote
def add(
    remote: Remote,
    name: _Name,
    addresses: _Addresses,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown with decisions.")] = "",
    category: Annotated[
        str, typer.Option(metavar="NAME", help="Such as stolen. Default: the list's name.")
    ] = "",
    holder: Annotated[
        str, typer.Option("--name", metavar="TEXT", help="Of whoever holds the addresses.")
    ] = "",
    kind: Annotated[
        KindName | None, typer.Option(case_sensitive=False, help="Needed to make a new list.")
    ] = None,
) -> None:
    """Add addresses to a list, or replace their entries. Its next import replaces them."""
    from riskline.domain import limits
    from riskline.domain.policy import NAME_BYTES, REASON_BYTES

    limits.check_text("--reason", reason, REASON_BYTES)
    limits.check_text("--name", holder, NAME_BYTES)
    category = category and read_category(category)
    entries = [
        pb.ListEntry(
            address=parse_listed(text).written, reason=reason, category=category, name=holder
        )
        for text in addresses
    ]
    number = kind.number if kind else pb.LIST_KIND_UNSPECIFIED
    with remote.connect() as client:
        _report(client.change_list(name, add=entries, kind=number))


@app.command()
@with_remote
def remove(remote: Remote, name: _Name, addresses: _Addresses) -> None:
    """Take addresses off a list."""
    with remote.connect() as client:
        _report(client.change_list(name, remove=addresses))


@app.command()
@with_remote
def show(remote: Remote, name: _Name, at: AtOption = None) -> None:
    """Write a list's entries as CSV, which `lists import` reads."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    with remote.connect() as client:
        rows = (
            [entry.address, as_text(entry.reason), entry.category, as_text(entry.name)]
            for entry in client.list_entries(name, at=at)
        )
        # An unknown list is refused before the header is written.
        first = list(islice(rows, 1))
        writer.writerows(chain([["address", "reason", "category", "name"]], first, rows))


@app.command("list")
@with_remote
def list_lists(remote: Remote, at: AtOption = None, as_json: JsonOption = False) -> None:
    """Show every list, with its size and age, and what awaits a second admin."""
    from riskline.cli.printing import clock, print_json, words

    with remote.connect() as client:
        state = pb.GetPolicyResponse(lists=client.get_lists(at=at)) if at else client.get_policy()
    if as_json:
        for each in state.lists:
            print_json(each)
    elif state.lists:
        print_table(
            ["name", "kind", "addresses", "version", "updated (UTC)", "next download"],
            (
                [
                    each.name,
                    words(pb.ListKind, each.kind),
                    f"{each.size:,}",
                    str(each.version),
                    clock(each.update_time),
                    clock(each.download.next_time),
                ]
                for each in state.lists
            ),
        )
    elif at:
        note("There were no lists then.")
    else:
        note("There are no lists yet; make one with riskline lists import.")
    for each in state.lists:
        if failure := each.download.failure:
            note(f"Warning: list {each.name} keeps its old entries: {failure}.")
    note_proposals(state.proposals)
    if state.pending_addresses:
        note(f"Exposure is still catching up with {counted(state.pending_addresses, 'address')}.")


def read_files(paths: Sequence[Path], kind: KindName, category: str = "") -> list[pb.ListEntry]:
    from riskline.files.lists import read_list

    # A doubtful address is safe to deny, and not to trust.
    trusting = ListKind[kind.name] not in TRACED_KINDS
    return [
        pb.ListEntry(address=own.written, reason=own.reason, category=own.category, name=own.name)
        for own in read_list(paths, category=category, tell=note, trusting=trusting).values()
    ]


def note_proposals(proposals: Iterable[pb.Proposal]) -> None:
    from riskline.cli.printing import clock

    for own in proposals:
        note(
            f"Awaits a second admin until {clock(own.expire_time)} UTC, from {own.proposer}: "
            f"{own.summary}."
        )


def warn_about(change: pb.ListChange) -> None:
    for warning in change.warnings:
        note(f"Warning: in the list {change.list.name}, {warning}.")
    if conflicts := change.conflicts:
        shown = ", ".join(conflicts[:5]) + " and more" * (len(conflicts) > 5)
        note(f"Warning: on a deny list and also an allow or own list, and so denied: {shown}.")


def _report(change: pb.ListChange) -> None:
    listed = change.list
    print(
        f"List {listed.name}, version {listed.version}: {change.added:,} added, "
        f"{change.removed:,} removed, {listed.size:,} in all."
    )
    warn_about(change)
