"""Keep a record for each call, and a hash chain over records and events. No row is rewritten.

Replicas of the release before cannot read these records, so they are fenced off: their writes
fail, which makes them unready and sends their callers to the new ones.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")

# Pruning keeps 7 days. A day less here allows for clocks that differ.
_RECENT = "({now} - 6 * 86400) * 1000000"
_REFUSED = (
    ("decisions", "insert", "true"),
    ("decisions", "delete", f"OLD.create_time > {_RECENT}"),
    ("events", "insert", "NEW.position IS NULL"),
    (
        "calls",
        "update",
        f"OLD.place / 512 > {_RECENT} OR NEW.header <> OLD.header OR NEW.codes <> OLD.codes",
    ),
    ("calls", "delete", f"OLD.place / 512 > {_RECENT} OR OLD.routes <> 1"),
    *(
        (table, change, "true")
        for table in ("chain", "late_cases")
        for change in ("update", "delete")
    ),
)
# SQLite's REPLACE deletes the row in its way without running that row's delete trigger.
_UNIQUE = (
    ("events", "id = NEW.id OR request_id = NEW.request_id"),
    ("calls", "position = NEW.position"),
    ("chain", "position = NEW.position"),
    ("late_cases", "decision_id = NEW.decision_id"),
    ("cases", "id = NEW.id"),
    ("cases", "model = NEW.model AND transaction_id = NEW.transaction_id AND state <> 'RESOLVED'"),
)


def upgrade() -> None:
    op.rename_table("requests", "call_requests")
    op.rename_table("write_probe", "probes")
    op.add_column("events", sa.Column("details", _TEXT))
    op.add_column("events", sa.Column("position", sa.BigInteger))
    blob = sa.LargeBinary
    _create(
        "calls",
        "position",
        place=sa.BigInteger,
        model=_TEXT,
        routes=sa.Integer,
        terms=blob,
        header=_TEXT,
        codes=blob,
        body=blob,
    )
    _create("chain", "position", kind=sa.Integer, key=_TEXT, digest=blob, hash=blob)
    _create("lookup_runs", "position", size=sa.Integer)
    _create("lookup_pages", "id", postings=blob)
    op.create_table(
        "late_cases",
        sa.Column("decision_id", _TEXT, primary_key=True),
        sa.Column("case_id", _TEXT, nullable=False),
        sa.Column("rechecked", sa.Boolean, nullable=False),
    )
    op.execute("CREATE INDEX calls_by_place ON calls (place)")
    op.execute("CREATE INDEX calls_by_routes ON calls (model, routes, place)")
    op.execute("CREATE INDEX chain_of_earlier_rows ON chain (key) WHERE kind >= 4")
    if op.get_context().dialect.name == "sqlite":
        _guard_sqlite()
    else:
        _guard_postgresql()


def _create(table: str, key: str, /, **columns: object) -> None:
    op.create_table(
        table,
        sa.Column(key, _NUMBER, primary_key=True, autoincrement=False),
        *(sa.Column(name, kind, nullable=False) for name, kind in columns.items()),  # type: ignore[arg-type]
    )


def _guard_sqlite() -> None:
    replacing = [(t, "insert", f"EXISTS (SELECT 1 FROM {t} WHERE {same})") for t, same in _UNIQUE]
    for number, (table, change, condition) in enumerate([*_REFUSED, *replacing]):
        when = condition.format(now="strftime('%s', 'now')")
        op.execute(
            f"CREATE TRIGGER {table}_guard_{number} BEFORE {change} ON {table} WHEN {when} "
            f"BEGIN SELECT RAISE(FAIL, 'the log is append-only ({table})'); END"
        )


def _guard_postgresql() -> None:
    for number, (table, change, condition) in enumerate(_REFUSED):
        op.execute(
            f"CREATE TRIGGER {table}_guard_{number} BEFORE {change} ON {table} FOR EACH ROW "
            f"WHEN ({condition.format(now='extract(epoch FROM now())')}) "
            "EXECUTE FUNCTION refuse_change()"
        )
    for table in ("calls", "chain", "late_cases"):
        op.execute(
            f"CREATE TRIGGER {table}_refuse_truncate BEFORE TRUNCATE ON {table} "
            "EXECUTE FUNCTION refuse_change()"
        )
    # Floats and hashes do not compress, and trying costs more than writing them.
    for table, column in (("calls", "body"), ("calls", "terms"), ("lookup_pages", "postings")):
        op.execute(f"ALTER TABLE {table} ALTER {column} SET STORAGE EXTERNAL")
