"""Progress and notes go to standard error; results go to standard output."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

# Markup is off, since what is printed includes users' text.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(stderr=True, markup=False, highlight=False, emoji=False)

Advance = Callable[[str, float], None]

_SECONDS_BETWEEN_LINES = 10


def note(message: str) -> None:
    err.print(inert(message), soft_wrap=True)


def changes(lead: str) -> Callable[[str], None]:
    """A function that notes each text that differs from the last."""
    last = ""

    def tell(text: str) -> None:
        nonlocal last
        if text and text != last:
            note(lead + text)
        last = text

    return tell


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def inert(text: str) -> str:
    """Escapes the characters that a terminal would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_table(headers: list[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(*headers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(inert, row))
    # At full width, since an id that is cut or wrapped cannot be copied.
    table.width = out.measure(table, options=out.options.update_width(10_000)).maximum
    out.print(table, crop=False)
    out.print()


@contextmanager
def progress() -> Iterator[Advance]:
    """Yields a function that takes a stage's name and the share of it that is done.

    A terminal gets a bar, and a log gets an occasional line.
    """
    if not err.is_terminal:
        yield _occasional_lines()
        return
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=err,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)


def _occasional_lines() -> Advance:
    last = time.monotonic()

    def advance(stage: str, done: float) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            note(f"{stage}: {done:.0%}" if done else stage)

    return advance
