"""The tables of the review queue."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    Table,
)

from riskline.store.tables import Text, keyed_table, metadata, where

DISAGREES = "verdict <> leaning AND verdict <> 'INCONCLUSIVE'"

cases = Table(
    "cases",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("transaction_id", Text, nullable=False),
    Column("decision_id", Text, nullable=False),
    Column("create_time", BigInteger, nullable=False),
    # Both ranks fall as their score rises, so the queue reads in one direction with the id.
    Column("information_rank", Double, nullable=False),
    Column("probability_rank", Double, nullable=False),
    # The verdict that would agree with the model or, for an audit, with the sampled route.
    Column("leaning", Text, nullable=False),
    Column("audit", Boolean, nullable=False),
    Column("state", Text, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("due_time", BigInteger, nullable=False),
    Column("lease_id", Text),
    Column("lease_holder", Text),
    Column("lease_expire_time", BigInteger),
    Column("verdict", Text),
    Column("reviewer", Text),
    Column("note", Text),
    Column("approver", Text),
    Column("resolve_time", BigInteger),
    Column("revision", Integer, nullable=False, server_default="1"),
    # Null while it has one decision.
    Column("worst_id", Text),
    Column("reopener", Text),
    Index("one_open_case", "model", "transaction_id", unique=True, **where("state <> 'RESOLVED'")),
    Index("cases_by_information", "state", "priority", "information_rank", "id"),
    Index("cases_by_probability", "state", "priority", "probability_rank", "id"),
    Index("cases_by_age", "state", "priority", "id"),
    Index("cases_by_resolve_time", "resolve_time", **where("resolve_time IS NOT NULL")),
    Index("verdicts_by_transaction", "transaction_id", **where("resolve_time IS NOT NULL")),
    # The rest are for filters. They are partial, so that opening a case writes to few of them.
    Index("cases_by_holder", "lease_holder", **where("lease_holder IS NOT NULL")),
    Index("cases_by_due_time", "due_time", **where("state <> 'RESOLVED'")),
    Index("cases_by_verdict", "verdict", "state", **where("verdict IS NOT NULL")),
    Index("cases_by_reviewer", "reviewer", "state", **where("reviewer IS NOT NULL")),
    Index("resolved_cases_by_model", "model", **where("resolve_time IS NOT NULL")),
    Index("cases_resolved_late", "id", **where("due_time < resolve_time")),
    Index("cases_in_disagreement", "id", **where(DISAGREES)),
    Index("cases_to_reopen", "id", **where("reopener IS NOT NULL")),
    Index("audit_cases", "audit", "state", **where("audit")),
)

# The cases of decisions that had none when they were made.
late_cases = Table(
    "late_cases",
    metadata,
    Column("decision_id", Text, primary_key=True),
    Column("case_id", Text, nullable=False),
    # Opened by the service, since lists or exposure would now stop the decision.
    Column("rechecked", Boolean, nullable=False),
)

late_labels = Table(
    "late_labels",
    metadata,
    Column("decision_id", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("create_time", BigInteger, nullable=False),
    Column("actor", Text, nullable=False),
    Column("note", Text),
)

# The listed address behind a case that a recheck opened, and the route that it found.
recheck_cases = Table(
    "recheck_cases",
    metadata,
    Column("case_id", Text, primary_key=True),
    Column("origin", Text, nullable=False),
    Column("route", Text, nullable=False),
    Index("recheck_cases_by_origin", "origin", "route"),
    sqlite_with_rowid=False,
)

deferred_findings = Table(
    "deferred_findings",
    metadata,
    Column("decision_id", Text, primary_key=True),
    Column("origin", Text, nullable=False),
    Column("route", Text, nullable=False),
    Index("deferred_findings_by_origin", "origin", "route"),
    sqlite_with_rowid=False,
)

waiting_decisions = keyed_table(
    "waiting_decisions", 1, decision_id=Text, case_id=Text, since=BigInteger
)
Index("waiting_decisions_by_case", waiting_decisions.c.case_id)

# The recipients of each customer's withdrawals. The case is empty for one that was cleared.
payees = Table(
    "payees",
    metadata,
    Column("customer", Text, primary_key=True),
    Column("address", Text, primary_key=True),
    Column("case_id", Text, primary_key=True),
    sqlite_with_rowid=False,
)
