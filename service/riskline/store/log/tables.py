"""The tables of the log."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
)

from riskline.store.tables import Number, Text, metadata, where

# One record for up to 256 rows of a call. `records.py` gives the format.
calls = Table(
    "calls",
    metadata,
    Column("position", Number, primary_key=True, autoincrement=False),
    Column("place", BigInteger, nullable=False),
    Column("model", Text, nullable=False),
    Column("routes", Integer, nullable=False),
    Column("terms", LargeBinary, nullable=False),
    Column("header", Text, nullable=False),
    Column("codes", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("calls_by_place", "place"),
    Index("calls_by_routes", "model", "routes", "place"),
)

# A call's decision ids share a prefix, so one row finds them all.
requests = Table(
    "call_requests",
    metadata,
    Column("request_id", Text, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("decision_prefix", Text, nullable=False),
    sqlite_with_rowid=False,
)

events = Table(
    "events",
    metadata,
    Column("id", Number, primary_key=True),
    Column("create_time", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("model", Text),
    Column("transaction_id", Text),
    Column("decision_id", Text),
    Column("case_id", Text),
    Column("actor", Text),
    Column("verdict", Text),
    Column("note", Text),
    Column("request_id", Text),
    Column("request_digest", LargeBinary),
    Column("details", Text),
    # In the chain. Null for an event from before there was one.
    Column("position", BigInteger),
    Index("events_by_case", "case_id", "id", **where("case_id IS NOT NULL")),
    Index("one_event_a_request", "request_id", unique=True, **where("request_id IS NOT NULL")),
)

links = Table(
    "chain",
    metadata,
    Column("position", Number, primary_key=True, autoincrement=False),
    Column("kind", Integer, nullable=False),
    Column("key", Text, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    Column("hash", LargeBinary, nullable=False),
    Index("chain_of_earlier_rows", "key", **where("kind >= 4")),
)

# Each run indexes the records after the run before it, up to its own position.
lookup_runs = Table(
    "lookup_runs",
    metadata,
    Column("position", Number, primary_key=True, autoincrement=False),
    Column("size", Integer, nullable=False),
)

lookup_pages = Table(
    "lookup_pages",
    metadata,
    Column("id", Number, primary_key=True, autoincrement=False),
    Column("postings", LargeBinary, nullable=False),
)

# The last two are of database format 0001, a row for each decision. They take no new rows.
decisions = Table(
    "decisions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("create_time", BigInteger, nullable=False),
    Column("transaction_id", Text, nullable=False),
    Column("transaction_hash", Integer, nullable=False),
    Column("subject_id", Text),
    Column("illicit_probability", Double, nullable=False),
    Column("unperturbed_probability", Double, nullable=False),
    Column("mutual_information", Double, nullable=False),
    Column("mutual_information_percentile", Double, nullable=False),
    Column("route", Text, nullable=False),
    Column("causes", Text, nullable=False),
    Column("reasons", Text),
    Column("sweep", LargeBinary),
    Column("model", Text, nullable=False),
    Column("model_version", Text, nullable=False),
    Column("flag_probability", Double, nullable=False),
    Column("review_mutual_information", Double, nullable=False),
    Column("review_probability_low", Double, nullable=False),
    Column("review_probability_high", Double, nullable=False),
    Column("case_id", Text),
    Column("lineage", Text),
    Column("event_time", BigInteger),
    Column("attributes", Text),
    Column("parent_ids", Text),
    Column("features", LargeBinary, nullable=False),
    Index("decisions_by_transaction", "transaction_hash"),
    Index("decisions_by_subject", "subject_id", "id", **where("subject_id IS NOT NULL")),
    Index("decisions_by_route", "route", "id", **where("route <> 'CLEAR'")),
)

citations = Table(
    "citations",
    metadata,
    Column("decision_id", Text, primary_key=True),
    Column("cited_id", Text, ForeignKey("decisions.id"), primary_key=True),
    Index("citations_by_cited", "cited_id"),
    sqlite_with_rowid=False,
)
