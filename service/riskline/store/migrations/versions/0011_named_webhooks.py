"""Know a webhook endpoint by a name, apart from its URL."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    for column in (
        sa.Column("gone_digest", _TEXT, nullable=False, server_default=""),
        sa.Column("url_digest", _TEXT, nullable=False, server_default=""),
        sa.Column("served_time", sa.BigInteger, nullable=False, server_default="0"),
    ):
        op.add_column("webhook_endpoints", column)
    # The first service that has this URL gives the row its name.
    op.execute("UPDATE webhook_endpoints SET url_digest = id")
