"""Many rows or keys in few statements."""

import functools
import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import sqlalchemy as sa

Rows = list[tuple[Any, ...]]

# Both databases limit the parameters of a statement.
_KEYS_PER_QUERY = 10_000
_ROWS_PER_INSERT = 256

_as_json = json.JSONEncoder(ensure_ascii=False).encode


def driver(connection: sa.Connection) -> Any:
    """For the request path, where Core would cost more than the statements that it runs."""
    return connection.connection.driver_connection


def insert_rows(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Rows
) -> None:
    if not rows:
        return
    target, raw = f"{table.name} ({', '.join(columns)})", driver(connection)
    if connection.dialect.name != "sqlite":
        with raw.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        return
    # Not executemany, which gives up the GIL at every row, and then has to wait for it.
    done = 0
    while left := len(rows) - done:
        # Few sizes, so that each statement is compiled once.
        count = left if left <= 16 else min(1 << left.bit_length() - 1, _ROWS_PER_INSERT)
        values = [*chain.from_iterable(rows[done : done + count])]
        raw.execute(_insert(target, len(columns), count), values)
        done += count


@functools.lru_cache(maxsize=256)
def _insert(target: str, width: int, rows: int) -> str:
    # OR FAIL spares a journal for the statement; any failure rolls the transaction back anyway.
    marks = f"({', '.join('?' * width)})"
    return f"INSERT OR FAIL INTO {target} VALUES {', '.join([marks] * rows)}"


class Lookup:
    """A query for the request path. `{keys}` stands for a test against a list, after any `?`."""

    def __init__(self, query: str, *, locking: str = "") -> None:
        self._sqlite = query.format(keys="IN (SELECT value FROM json_each(?))")
        self._postgresql = f"{query.format(keys='= ANY(?)')} {locking}".replace("?", "%s")

    def rows(self, connection: sa.Connection, *values: str, keys: list[str]) -> Rows:
        if not keys:
            return []
        if connection.dialect.name == "sqlite":
            cursor = driver(connection).execute(self._sqlite, (*values, _as_json(keys)))
        else:
            # Planned each time: a plan made while the table was small would go on scanning it.
            cursor = driver(connection).execute(self._postgresql, (*values, keys), prepare=False)
        return list(cursor)


def keys() -> sa.BindParameter[Any]:
    """Stands in a query for the keys of `for_keys`."""
    return sa.bindparam("keys", expanding=True)


def for_keys(
    connection: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    wanted: Sequence[str],
) -> Iterator[sa.Row[*tuple[Any, ...]]]:
    for part in in_parts(wanted):
        yield from connection.execute(query, {"keys": part})


def in_parts(wanted: Sequence[str]) -> Iterator[Sequence[str]]:
    return (wanted[i : i + _KEYS_PER_QUERY] for i in range(0, len(wanted), _KEYS_PER_QUERY))
