"""A graph from two tables: nodes with their ids and features, and edges between those ids."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from riskline.bundle.schema import Feature, Schema
from riskline.domain import limits
from riskline.domain.arrays import Float32s, Indices
from riskline.domain.errors import InvalidInputError, quoted
from riskline.files import elliptic, numbers
from riskline.files.decimal_mark import DecimalMark
from riskline.files.table import Table

# The paying transaction, then the one that spends from it. Position alone would be a guess.
EDGE_COLUMNS = (
    ("paying", "spending"),
    ("source", "target"),
    ("src", "dst"),
    ("from", "to"),
    ("parent", "child"),
    ("txId1", "txId2"),
)


class GraphFiles(NamedTuple):
    ids: list[str]
    features: Float32s
    # (paying, spending) row numbers, as listed: repeats and self-loops included.
    edges: Indices


class Nodes(NamedTuple):
    # Each id's row, in the file's order.
    rows: dict[str, int]
    features: Float32s
    # The other text columns that were asked for, and where each row is in the file.
    texts: list[list[str]]
    positions: list[int]


def read_graph(
    nodes: Path,
    edges: Path,
    schema: Schema,
    id_column: str | None = None,
    decimal: DecimalMark | None = None,
) -> GraphFiles:
    """Reads a graph to score, and refuses it as soon as it passes a limit."""
    expected = [*schema.names, *schema.unused_columns]
    table = elliptic.open_table(nodes, elliptic.FEATURES_FILE, expected, decimal)
    links = open_edges(edges)
    read = read_nodes(table, schema.features, node_ids(table, id_column, schema.id_column))
    return GraphFiles(list(read.rows), read.features, read_edges(links, read.rows))


def node_ids(table: Table, chosen: str | None, usual: str = "") -> str:
    name = table.id_column(chosen, usual) or table.id_column(None, elliptic.ID)
    if name is None:
        raise InvalidInputError(
            f"{table.path} has no column of ids for the edges to name; its first row must name "
            'the columns, with the ids as "id" or as given by --id-column, and starts with '
            + first_headers(table)
        )
    return name


def read_nodes(
    table: Table,
    features: Sequence[Feature],
    id_column: str,
    texts: Sequence[str] = (),
    *,
    limited: bool = True,
) -> Nodes:
    rows: dict[str, int] = {}
    blocks = []
    positions: list[int] = []
    cells: list[list[str]] = [[] for _ in texts]
    for chunk in table.rows(features, [id_column, *texts]):
        for position, node in zip(chunk.positions, chunk.texts[0], strict=True):
            if node in rows:
                first = f"{table.source.unit} {positions[rows[node]]}"
                raise table.error(position, f"{first} has this id too; list a node once", node)
            rows[node] = len(positions)
            positions.append(position)
        if limited:
            _check_size(table, len(rows), 0)
        blocks.append(chunk.features)
        for column, more in zip(cells, chunk.texts[1:], strict=True):
            column += more
    return Nodes(rows, np.concatenate(blocks), cells, positions)


def open_edges(path: Path) -> Table:
    table = elliptic.open_table(path, elliptic.EDGES_FILE)
    _edge_columns(table)
    return table


def read_edges(table: Table, rows: Mapping[str, int], *, limited: bool = True) -> Indices:
    """A header without rows is a graph without edges."""
    names = _edge_columns(table)
    blocks, count = [np.empty((0, 2), np.intp)], 0
    for chunk in table.chunks(names):
        count += len(chunk.positions)
        if limited:
            _check_size(table, len(rows), count)
        ends = list(map(numbers.to_cells, chunk.columns))
        blocks.append(np.array([[rows.get(node, -1) for node in end] for end in ends], np.intp).T)
        if (blocks[-1] < 0).any():
            row, end = np.argwhere(blocks[-1] < 0)[0]
            raise table.error(
                chunk.positions[row],
                f"{names[end]} {quoted(ends[end][row])} is not among the nodes, whose first id "
                f"is {quoted(next(iter(rows)))}; add that node or remove this edge",
            )
    return np.concatenate(blocks)


def _edge_columns(table: Table) -> tuple[str, str]:
    found = [pair for pair in EDGE_COLUMNS if all(map(table.has, pair))]
    # Beside one of the others, "from" and "to" are likely addresses, but nothing says so.
    if len(found) == 1 or EDGE_COLUMNS[0] in found:
        return found[0]
    pairs = ", ".join("/".join(pair) for pair in found or EDGE_COLUMNS[1:])
    problem = f"could list its edges as any of {pairs}" if found else "has no edge columns"
    others = "" if found else f" (or {pairs})"
    raise InvalidInputError(
        f'{table.path} {problem}; its first row must name two "paying" and "spending"{others}, '
        f"and starts with {first_headers(table)}"
    )


def first_headers(table: Table) -> str:
    """Shows a title or a missing header for what it is."""
    return ", ".join(quoted(header, 30) for header in table.source.headers[:3])


def _check_size(table: Table, nodes: int, edges: int) -> None:
    try:
        limits.check_graph(nodes, edges)
    except InvalidInputError as error:
        raise InvalidInputError(f"{table.path}: {error}") from None
