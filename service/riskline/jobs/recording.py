"""Sends transfers from files or a pipe to a ledger."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from riskline import terminal
from riskline.client import Client
from riskline.domain.errors import InvalidInputError
from riskline.domain.messages import transfer_message
from riskline.domain.transfers import Direction
from riskline.files.decimal_mark import DecimalMark
from riskline.files.transfers import TransferFiles
from riskline.files.transfers.entries import EntryReader
from riskline.files.transfers.pipe import follow

_Item = TypeVar("_Item")


@contextmanager
def checked_files(
    paths: Sequence[Path],
    wei: bool,
    decimal: DecimalMark | None,
    chain: str,
    direction: Direction | None = None,
) -> Iterator[TransferFiles]:
    notes: list[str] = []
    with ExitStack() as resources:
        with terminal.progress() as advance:
            advance("Checking", 0)
            files = TransferFiles(
                paths,
                tell=notes.append,
                wei=wei,
                decimal=decimal,
                chain=chain,
                direction=direction,
                counted=lambda rows: advance(f"Checked {rows:,} transfers", 0),
            )
            resources.enter_context(files)
        for note in notes:
            terminal.note(note)
        yield files


def record(client: Client, files: TransferFiles) -> int:
    """Returns how many transfers were new."""
    sent = added = 0
    with terminal.progress() as advance:
        for chunk in ahead(list(map(transfer_message, b.transfers)) for b in files.batches()):
            advance(f"Recording {files.rows:,} transfers", sent / files.rows)
            sent, added = sent + len(chunk), added + client.record_transfers(chunk)
    return added


def record_pipe(
    client: Client, wei: bool, decimal: DecimalMark | None, chain: str
) -> tuple[int, int]:
    """Returns how many transfers came, and how many were new."""
    # A file of its own, since Python cannot exit while a thread waits inside sys.stdin.
    pipe = open(sys.stdin.fileno(), encoding="utf-8-sig", newline="", closefd=False)  # noqa: SIM115
    entries = EntryReader(terminal.note, wei, decimal, chain).stream(pipe)
    sent = added = 0
    with terminal.progress() as advance:
        try:
            for chunk in follow(entries):
                added += client.record_transfers(map(transfer_message, chunk))
                sent += len(chunk)
                advance(f"Recorded {sent:,} transfers", 0)
        except InvalidInputError as error:
            if not sent:
                raise
            raise InvalidInputError(f"{error} (recorded before it: {sent:,})") from None
    return sent, added


def ahead(items: Iterable[_Item]) -> Iterator[_Item]:
    """Prepares the next item while the caller waits for the service to take this one."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as helper:
        coming = helper.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = helper.submit(next, remaining, None)
            yield item
