"""Let keys expire, and people sign in without one."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("expire_time", sa.BigInteger))
    op.create_table(
        "people",
        sa.Column("name", _TEXT, primary_key=True),
        sa.Column("issuer", _TEXT, nullable=False),
        sa.Column("subject", _TEXT, nullable=False),
        sa.Column("role", _TEXT, nullable=False),
        sa.UniqueConstraint("issuer", "subject", name="people_by_account"),
    )
    with op.batch_alter_table("sessions") as sessions:
        sessions.alter_column("key_id", existing_type=_TEXT, nullable=True)
        sessions.add_column(sa.Column("person", _TEXT))
