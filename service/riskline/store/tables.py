"""The tables of models and keys, and what every table shares.

Tables are as the newest migration leaves them. Times are microseconds since the Unix epoch.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    UniqueConstraint,
    text,
    types,
)

metadata = MetaData()

# Ids must sort by their bytes, whatever the server's locale.
Text = types.Text().with_variant(types.Text(collation="C"), "postgresql")
# As a key, SQLite's own row number.
Number = BigInteger().with_variant(Integer, "sqlite")


def where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


def keyed_table(name: str, keys: int, /, **columns: Any) -> Table:
    """The first `keys` columns are the primary key, and none may be null."""
    own = (
        Column(column, kind, primary_key=index < keys, nullable=False, autoincrement=False)
        for index, (column, kind) in enumerate(columns.items())
    )
    return Table(name, metadata, *own, sqlite_with_rowid=not keys)


bundle_files = Table(
    "bundle_files",
    metadata,
    Column("version", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

model_versions = Table(
    "model_versions",
    metadata,
    Column("version", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("schema_id", Text, nullable=False),
    Column("create_time", BigInteger, nullable=False),
)

deployments = Table(
    "deployments",
    metadata,
    Column("model", Text, primary_key=True),
    # A JSON list, with the live version last. While it is empty, --model decides.
    Column("promoted_versions", Text, nullable=False),
    Column("shadow_version", Text),
)

shadow_tallies = Table(
    "shadow_tallies",
    metadata,
    Column("live_version", Text, primary_key=True),
    Column("shadow_version", Text, primary_key=True),
    Column("compared_rows", BigInteger, nullable=False),
    Column("disagreed_rows", BigInteger, nullable=False),
    Column("live_review_rows", BigInteger, nullable=False),
    Column("shadow_review_rows", BigInteger, nullable=False),
    Column("shed_rows", BigInteger, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("create_time", BigInteger, nullable=False),
    Column("revoke_time", BigInteger),
    Column("expire_time", BigInteger),
)

# Accounts at the identity provider, each with the role of its latest sign-in.
people = Table(
    "people",
    metadata,
    Column("name", Text, primary_key=True),
    Column("issuer", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("role", Text, nullable=False),
    UniqueConstraint("issuer", "subject", name="people_by_account"),
)

# The console's sign-ins, each of a key or of a person.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("key_id", Text, ForeignKey("api_keys.id")),
    Column("expire_time", BigInteger, nullable=False),
    Column("person", Text),
)

# Written to learn whether the store takes writes.
probes = Table("probes", metadata, Column("content", LargeBinary, nullable=False))
