"""Keep transfers, what is worked out from them, address lists and policies."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_PLACE, _NUMBER = sa.LargeBinary, sa.BigInteger

_INDEXES = (
    "UNIQUE INDEX transfers_by_identity ON transfers (identity)",
    "INDEX transfers_by_sender ON transfers (sender, place)",
    "INDEX transfers_by_payee ON transfers (payee, place)",
    "INDEX taints_by_sender ON taints (sender, place)",
    "INDEX exposure_work_by_place ON exposure_work (place)",
    "INDEX rechecks_by_progress ON rechecks (before_id)",
)


def upgrade() -> None:
    _create("transfers", 0, identity=_TEXT, place=_PLACE, sender=_TEXT, payee=_TEXT, content=_TEXT)
    _create("snapshots", 2, address=_TEXT, place=_PLACE, content=_TEXT)
    _create("marks", 2, address=_TEXT, mark=_TEXT, place=_PLACE)
    _create("taints", 2, payee=_TEXT, place=_PLACE, sender=_TEXT, asset=_TEXT, amount=_TEXT)
    _create("exposure_work", 1, address=_TEXT, place=_PLACE)
    _create("rechecks", 1, term=_TEXT, before_id=_TEXT)
    _create(
        "lists",
        1,
        name=_TEXT,
        kind=_TEXT,
        version=_NUMBER,
        size=_NUMBER,
        update_time=_NUMBER,
        imported=sa.Boolean,
    )
    _create("list_entries", 2, address=_TEXT, list=_TEXT, reason=_TEXT)
    _create("policies", 1, version=_NUMBER, text=_TEXT)
    for statement in _INDEXES:
        op.execute(f"CREATE {statement}")


def _create(table: str, keys: int, /, **columns: Any) -> None:
    """The first `keys` columns are the primary key."""
    op.create_table(
        table,
        *(
            sa.Column(name, kind, primary_key=index < keys, nullable=False, autoincrement=False)
            for index, (name, kind) in enumerate(columns.items())
        ),
        sqlite_with_rowid=not keys,
    )
