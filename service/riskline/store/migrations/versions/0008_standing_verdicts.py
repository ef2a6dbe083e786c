"""Find a transfer's verdict, and judge audits by the sampled route."""

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    pass
