"""riskline lists"""

import csv
import sys
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from riskline.cli.options import JsonOption
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.cli.terminal import counted, note, print_table, progress
from riskline.domain.addresses import parse_listed
from riskline.domain.errors import InvalidInputError
from riskline.files.spreadsheet import as_text
from riskline.v1 import policy_pb2 as pb

app = typer.Typer(no_args_is_help=True, help="Keep lists of denied, allowed and service addresses.")

_Name = Annotated[str, typer.Argument(help="The list's name, such as ofac.")]
_Addresses = Annotated[list[str], typer.Argument(metavar="ADDRESS...")]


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
    file: Annotated[Path, typer.Argument(help="One address on each line, a table or JSON.")],
    kind: Annotated[KindName, typer.Option(case_sensitive=False)],
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="Let a file without addresses empty the list.")
    ] = False,
) -> None:
    """Replace a list's entries with a file's."""
    from riskline.files.addresses import read_addresses

    with progress() as advance, remote.connect(timeout=PATIENCE) as client:
        advance("Checking", 0)
        entries = read_addresses(file, note if kind is KindName.DENY else None)
        if not entries and not allow_empty:
            raise InvalidInputError(
                f"{file} has no addresses; to empty the list, add --allow-empty"
            )
        advance(f"Importing {counted(len(entries), 'address')}", 0)
        change = client.import_list(name, kind.number, entries, allow_empty=allow_empty)
    _report(change)


@app.command()
@with_remote
def add(
    remote: Remote,
    name: _Name,
    addresses: _Addresses,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown with decisions.")] = "",
    kind: Annotated[
        KindName | None, typer.Option(case_sensitive=False, help="Needed to make a new list.")
    ] = None,
) -> None:
    """Add addresses to a list. Its next import replaces them."""
    from riskline.domain import limits
    from riskline.domain.policy import REASON_BYTES

    limits.check_text("--reason", reason, REASON_BYTES)
    entries = {parse_listed(text).written: reason for text in addresses}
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
def show(remote: Remote, name: _Name) -> None:
    """Write a list's entries as CSV, which `lists import` reads."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    with remote.connect() as client:
        rows = ([entry.address, as_text(entry.reason)] for entry in client.list_entries(name))
        # An unknown list is refused before the header is written.
        first = list(islice(rows, 1))
        writer.writerows(chain([["address", "reason"]], first, rows))


@app.command("list")
@with_remote
def list_lists(remote: Remote, as_json: JsonOption = False) -> None:
    """Show every list, with its size and age."""
    from riskline.cli.printing import clock, print_json, words

    with remote.connect() as client:
        state = client.get_policy()
    if as_json:
        for each in state.lists:
            print_json(each)
    elif state.lists:
        print_table(
            ["name", "kind", "addresses", "version", "updated (UTC)"],
            (
                [
                    a.name,
                    words(pb.ListKind, a.kind),
                    f"{a.size:,}",
                    str(a.version),
                    clock(a.update_time),
                ]
                for a in state.lists
            ),
        )
    else:
        note("There are no lists yet; make one with riskline lists import.")
    if state.pending_addresses:
        note(f"Exposure is still catching up with {counted(state.pending_addresses, 'address')}.")


def warn_about(change: pb.ListChange) -> None:
    for warning in change.warnings:
        note(f"Warning: in the list {change.list.name}, {warning}.")
    if conflicts := change.conflicts:
        shown = ", ".join(conflicts[:5]) + " and more" * (len(conflicts) > 5)
        note(f"Warning: on both a deny and an allow list, and so denied: {shown}.")


def _report(change: pb.ListChange) -> None:
    listed = change.list
    print(
        f"List {listed.name}, version {listed.version}: {change.added:,} added, "
        f"{change.removed:,} removed, {listed.size:,} in all."
    )
    warn_about(change)
