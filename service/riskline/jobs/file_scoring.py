"""Streams a file through a backend, and writes the results as CSV."""

import hashlib
from collections.abc import Iterable
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple

from riskline import terminal
from riskline.files import elliptic
from riskline.files.context import customers_and_times
from riskline.files.decimal_mark import DecimalMark
from riskline.files.graphs import read_graph
from riskline.files.table import Table
from riskline.jobs.results import Result, ResultWriter
from riskline.jobs.scoring_backends import Backend, Contexts


class Columns(NamedTuple):
    """Those that the user has named."""

    id: str | None
    customer: str | None
    time: str | None


def score_table(
    path: Path, backend: Backend, columns: Columns, decimal: DecimalMark | None, *, explain: bool
) -> None:
    schema, output = backend.schema, ResultWriter(stored=backend.stores, explain=explain)
    table = Table(path, [*schema.names, *schema.unused_columns], decimal)
    id_column = table.id_column(columns.id, schema.id_column)
    texts = [] if id_column is None else [id_column]

    with terminal.progress() as advance:
        # A first pass finds any bad row before anything is written or stored.
        total = filled = 0
        for rows in table.rows(schema.features, texts):
            total, filled = total + len(rows.features), filled + int(rows.blank.sum())
            advance(f"Checked {total:,} rows", 0)
        contexts = _contexts(table, backend, columns)
        for note in sorted(table.source.notes):
            terminal.note(note)
        if filled:
            terminal.note(f"Blank cells that take the model's fill: {filled:,}.")
        prefix = _unique_prefix(path) if backend.stores and not texts else ""
        for rows in table.rows(schema.features, texts):
            numbers = range(output.rows + 1, output.rows + len(rows.features) + 1)
            ids = rows.texts[0] if texts else [f"{prefix}{number}" for number in numbers]
            theirs = islice(contexts, len(ids))
            _write(output, ids, backend.score(ids, rows.features, None, theirs, explain=explain))
            advance("Scoring", output.rows / total)
    output.finish("Scored", "row")


def score_graph(
    nodes: Path,
    edges: Path,
    backend: Backend,
    columns: Columns,
    decimal: DecimalMark | None,
    *,
    explain: bool,
) -> None:
    schema, output = backend.schema, ResultWriter(stored=backend.stores, explain=explain)
    with terminal.progress() as advance:
        advance("Reading", 0)
        graph = read_graph(nodes, edges, schema, columns.id, decimal)
        expected = [*schema.names, *schema.unused_columns]
        table = elliptic.open_table(nodes, elliptic.FEATURES_FILE, expected, decimal)
        contexts = islice(_contexts(table, backend, columns), len(graph.ids))
        advance("Scoring", 0.5)
        _write(output, graph.ids, backend.score(*graph, contexts, explain=explain))
    output.finish("Scored", "row")


def _contexts(table: Table, backend: Backend, columns: Columns) -> Contexts:
    if not backend.stores:
        return repeat(("", None))
    names = backend.schema.names
    return customers_and_times(table, names, columns.customer, columns.time, terminal.note)


def _write(output: ResultWriter, ids: list[str], results: Iterable[Result]) -> None:
    for row_id, result in zip(ids, results, strict=True):
        output.write(row_id, result)


def _unique_prefix(path: Path) -> str:
    """Bare row numbers would attach this file's rows to the cases of another file."""
    terminal.note("No id column was found, so each id is the file's hash and a row number.")
    digest = hashlib.sha256()
    for part in filter(Path.is_file, [path, *sorted(path.rglob("*"))]):
        with part.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()[:12] + ":"
