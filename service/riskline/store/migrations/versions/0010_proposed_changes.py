"""Keep what a proposal would change, so that a second admin can read it."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    for name in ("topic", "content"):
        op.add_column("proposals", sa.Column(name, _TEXT, nullable=False, server_default=""))
    op.create_table(
        "proposed_entries",
        *(sa.Column(name, _TEXT, primary_key=True) for name in ("digest", "key")),
        *(
            sa.Column(name, _TEXT, nullable=False)
            for name in ("action", "written", "reason", "category", "name")
        ),
        sqlite_with_rowid=False,
    )
