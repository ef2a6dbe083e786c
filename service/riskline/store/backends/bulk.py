"""Many rows or keys in few statements."""

import functools
import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import chain
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

Tuples = list[tuple[Any, ...]]

# Both databases limit the parameters of a statement.
_KEYS_PER_QUERY = 10_000
_ROWS_PER_INSERT = 256
_FEW_ROWS = 16
# One address can hold most of a table, which would lead the planner to scan it for every row.
_INDEXES_ONLY = (
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; "
    "SET LOCAL plan_cache_mode = force_generic_plan"
)

_MEMBER = re.compile(r"\{member\}\(([\w.]+), ([\w.]+)\)")
_decode_rows = msgspec.json.Decoder(Tuples).decode

_Item = TypeVar("_Item")


class Lock(IntEnum):
    """PostgreSQL's advisory locks. The first half of each spells "RISK"."""

    ALONE = 0x5249534B_00000001
    SEAL = 0x5249534B_00000002
    LEDGER = 0x5249534B_00000003
    PRUNING = 0x5249534B_00000004
    LOOKUPS = 0x5249534B_00000005
    RECHECKS = 0x5249534B_00000006
    WINDOWS = 0x5249534B_00000010


def driver(connection: sa.Connection) -> Any:
    """For the request path, where Core would cost more than the statements that it runs."""
    return connection.connection.driver_connection


def insert_rows(
    connection: sa.Connection,
    table: sa.Table,
    columns: Sequence[str],
    rows: Tuples,
    *,
    on_conflict: str = "",
) -> int:
    """Returns how many rows were written."""
    if not rows:
        return 0
    raw, sqlite, columns = driver(connection), is_sqlite(connection), tuple(columns)
    if not sqlite and not on_conflict and len(rows) > _FEW_ROWS:
        statement = f"COPY {table.name} ({', '.join(columns)}) FROM STDIN"
        with raw.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
        return len(rows)
    if not sqlite and len(rows) > _FEW_ROWS:
        # The driver takes longer to read a statement with many parameters than to run it.
        statement = _insert_from_json(table, columns, on_conflict)
        return int(raw.execute(statement, [_json(rows)]).rowcount)
    # Not executemany, which gives up the GIL at every row, and then has to wait for it.
    done = written = 0
    while left := len(rows) - done:
        # Few sizes, so that each statement is compiled once.
        count = left if left <= _FEW_ROWS else min(left - left % _FEW_ROWS, _ROWS_PER_INSERT)
        values = [*chain.from_iterable(rows[done : done + count])]
        statement = _insert(table.name, columns, count, on_conflict, sqlite)
        written += raw.execute(statement, values).rowcount
        done += count
    return written


@functools.lru_cache(maxsize=1024)
def _insert(table: str, columns: tuple[str, ...], rows: int, on_conflict: str, sqlite: bool) -> str:
    marks = f"({', '.join(['?' if sqlite else '%s'] * len(columns))})"
    # OR FAIL spares a journal for the statement; any failure rolls the transaction back anyway.
    return (
        f"INSERT {'OR FAIL' * sqlite} INTO {table} ({', '.join(columns)}) "
        f"VALUES {', '.join([marks] * rows)} {on_conflict and 'ON CONFLICT ' + on_conflict}"
    )


@functools.cache
def _insert_from_json(table: sa.Table, columns: tuple[str, ...], on_conflict: str) -> str:
    casts = {int: "({})::bigint", bool: "({})::boolean", bytes: "decode({}, 'base64')", str: "{}"}
    cells = (
        casts[table.c[name].type.python_type].format(f"value ->> {index}")
        for index, name in enumerate(columns)
    )
    return (
        f"INSERT INTO {table.name} ({', '.join(columns)}) SELECT {', '.join(cells)} "
        f"FROM jsonb_array_elements(%s::jsonb) ON CONFLICT {on_conflict}"
    )


class Query:
    """SQL for the request path. `{keys}` stands for a test against a list, after every `?`."""

    def __init__(self, text: str, *, locking: str = "") -> None:
        self._sqlite = text.format(keys="IN (SELECT value FROM json_each(?))")
        self._postgresql = f"{text.format(keys='= ANY(?)')} {locking}".replace("?", "%s")

    def rows(
        self, connection: sa.Connection, *values: object, keys: Sequence[str | int] | None = None
    ) -> Tuples:
        if keys is not None and not keys:
            return []
        raw = driver(connection)
        if is_sqlite(connection):
            cursor = raw.execute(self._sqlite, values if keys is None else (*values, _json(keys)))
        else:
            # Planned each time: a plan made while the table was small would go on scanning it.
            listed = values if keys is None else (*values, list(keys))
            cursor = raw.execute(self._postgresql, listed, prepare=False)
        return cursor.fetchall() if cursor.description else []


class EachQuery:
    """SQL that probes indexes once for each of many rows, which it knows as the table `wanted`.

    `{least}`, `{joined}` and `{member}` name the functions for the smallest value, for joining
    texts and for a JSON object's member. `{bytewise}` is the collation of our text columns.
    """

    def __init__(self, text: str, width: int, /, **columns: type[str | int]) -> None:
        """`width` is how many columns it gives, and `columns` are those of `wanted`."""
        sqlite = [f"json_extract(value, '$[{n}]') AS {name}" for n, name in enumerate(columns)]
        postgresql = [
            f"(value ->> {n})::{'text' if kind is str else 'bigint'} AS {name}"
            for n, (name, kind) in enumerate(columns.items())
        ]
        start = "WITH RECURSIVE wanted AS MATERIALIZED (SELECT {} FROM {}) "
        self._sqlite = start.format(", ".join(sqlite), "json_each(?)") + _MEMBER.sub(
            r"""json_extract(\1, '$."' || \2 || '"')""", text
        ).format(least="min", joined="group_concat", bytewise="BINARY")
        # As one value, since the driver gives up the GIL at each row and then has to wait for it.
        names = ", ".join(f"c{n}" for n in range(width))
        self._sqlite = (
            f"WITH found ({names}) AS ({self._sqlite}) "
            f"SELECT json_group_array(json_array({names})) FROM found"
        )
        self._postgresql = (
            start.format(", ".join(postgresql), "jsonb_array_elements(?::jsonb)")
            + _MEMBER.sub(r"(\1::jsonb ->> \2)", text).format(
                least="least", joined="string_agg", bytewise='"C"'
            )
        ).replace("?", "%s")

    def rows(
        self, connection: sa.Connection, wanted: Sequence[tuple[Any, ...]], *values: object
    ) -> Tuples:
        if not wanted:
            return []
        raw, listed = driver(connection), (_json(wanted), *values)
        if is_sqlite(connection):
            return _decode_rows(raw.execute(self._sqlite, listed).fetchall()[0][0])
        raw.execute(_INDEXES_ONLY)
        return list(raw.execute(self._postgresql, listed, prepare=True).fetchall())


def in_parts(items: Sequence[_Item], size: int = _KEYS_PER_QUERY) -> Iterator[Sequence[_Item]]:
    return (items[i : i + size] for i in range(0, len(items), size))


def hold(connection: sa.Connection, lock: Lock, *, shared: bool = False) -> None:
    """Until the transaction ends. SQLite's one writer already holds everything."""
    if not is_sqlite(connection):
        driver(connection).execute(f"SELECT pg_advisory_xact_lock{'_shared' * shared}({lock})")


def is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def is_snapshot(connection: sa.Connection) -> bool:
    return is_sqlite(connection) or connection.default_isolation_level == "REPEATABLE READ"


def _json(keys: Sequence[object]) -> str:
    return msgspec.json.encode(keys).decode()
