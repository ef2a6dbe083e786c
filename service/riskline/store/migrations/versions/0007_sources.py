"""Remember what was fetched from explorers and read from nodes, and what waits for either."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_NUMBER = sa.BigInteger

_INDEXES = (
    "traces_to_make ON traces (chain, urgency) WHERE coverage = ''",
    "traces_made ON traces (due_time) WHERE coverage <> ''",
    "deposits_to_decide ON followed_deposits (chain) WHERE content <> ''",
    "waiting_decisions_by_case ON waiting_decisions (case_id)",
)


def upgrade() -> None:
    _create("source_turns", 1, name=_TEXT, holder=_TEXT, free_time=_NUMBER)
    _create("fetched", 1, account=_TEXT, block=_NUMBER, time=_NUMBER, hub=sa.Boolean)
    _create(
        "traces",
        1,
        key=_TEXT,
        chain=_TEXT,
        urgency=_NUMBER,
        due_time=_NUMBER,
        failures=sa.Integer,
        waits_for=_TEXT,
        question=_TEXT,
        coverage=_TEXT,
    )
    _create(
        "followers",
        1,
        chain=_TEXT,
        first=_NUMBER,
        block=_NUMBER,
        hash=_TEXT,
        time=_NUMBER,
        final=_NUMBER,
        traces=sa.Boolean,
        contact_time=_NUMBER,
        failure=_TEXT,
    )
    _create("followed_blocks", 2, chain=_TEXT, block=_NUMBER, hash=_TEXT, time=_NUMBER)
    _create(
        "followed_deposits", 1, transaction_id=_TEXT, chain=_TEXT, request_id=_TEXT, content=_TEXT
    )
    _create("departures", 2, chain=_TEXT, transaction_id=_TEXT)
    _create("waiting_decisions", 1, decision_id=_TEXT, case_id=_TEXT, since=_NUMBER)
    for index in _INDEXES:
        op.execute(f"CREATE INDEX {index}")


def _create(table: str, keys: int, /, **columns: Any) -> None:
    """The first `keys` columns are the primary key."""
    own = (
        sa.Column(name, kind, primary_key=index < keys, nullable=False, autoincrement=False)
        for index, (name, kind) in enumerate(columns.items())
    )
    op.create_table(table, *own, sqlite_with_rowid=False)
