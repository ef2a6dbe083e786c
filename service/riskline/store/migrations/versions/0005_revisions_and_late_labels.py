"""Give cases a revision and a worst decision, index their filters, and keep late labels.

The only rows rewritten are unresolved cases that hold several decisions.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

_INDEXES = (
    ("cases_by_holder", "lease_holder", "lease_holder IS NOT NULL"),
    ("cases_by_due_time", "due_time", "state <> 'RESOLVED'"),
    ("cases_by_verdict", "verdict, state", "verdict IS NOT NULL"),
    ("cases_by_reviewer", "reviewer, state", "reviewer IS NOT NULL"),
    ("resolved_cases_by_model", "model", "resolve_time IS NOT NULL"),
    ("cases_resolved_late", "id", "due_time < resolve_time"),
    ("cases_in_disagreement", "id", "verdict <> leaning AND verdict <> 'INCONCLUSIVE'"),
    ("cases_to_reopen", "id", "reopener IS NOT NULL"),
    ("audit_cases", "audit, state", "audit"),
)
_OWN = """FROM events JOIN decisions ON decisions.id = events.decision_id
    WHERE events.case_id = cases.id"""
_SEVERAL = f"""UPDATE cases SET
    worst_id = (SELECT decisions.id {_OWN}
        ORDER BY route = 'FLAG' DESC, route = 'REVIEW' DESC, illicit_probability DESC LIMIT 1),
    information_rank = (SELECT 100 - max(mutual_information_percentile) {_OWN}),
    probability_rank = (SELECT 1 - max(illicit_probability) {_OWN})
WHERE state <> 'RESOLVED' AND EXISTS (SELECT 1 {_OWN} AND kind = 'DECISION_ATTACHED')"""
_LEANING = """UPDATE cases SET leaning = (
    SELECT CASE WHEN illicit_probability >= flag_probability THEN 'ILLICIT' ELSE 'LICIT' END
    FROM decisions WHERE decisions.id = worst_id)
WHERE state <> 'RESOLVED' AND worst_id IS NOT NULL"""


def upgrade() -> None:
    op.add_column("cases", sa.Column("revision", sa.Integer, nullable=False, server_default="1"))
    op.add_column("cases", sa.Column("worst_id", _TEXT))
    op.add_column("cases", sa.Column("reopener", _TEXT))
    op.execute(_SEVERAL)
    op.execute(_LEANING)
    for name, columns, condition in _INDEXES:
        op.execute(f"CREATE INDEX {name} ON cases ({columns}) WHERE {condition}")
    op.create_table(
        "late_labels",
        sa.Column("decision_id", _TEXT, primary_key=True),
        sa.Column("model", _TEXT, nullable=False),
        sa.Column("verdict", _TEXT, nullable=False),
        sa.Column("create_time", sa.BigInteger, nullable=False),
        sa.Column("actor", _TEXT, nullable=False),
        sa.Column("note", _TEXT),
    )
