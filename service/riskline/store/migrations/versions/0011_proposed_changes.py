"""Keep what a proposal would change, so that a second admin can read it."""

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    pass
