"""Keep the ledger by chain, with ranked reports, assets and prices.

It only sets the old transfers, list entries and cases aside. `ledger_move` then moves them.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_NUMBER = sa.BigInteger

_INDEXES = (
    "UNIQUE INDEX transfers_by_identity ON transfers (identity)",
    "INDEX transfers_by_sender ON transfers (sender, time)",
    "INDEX transfers_by_payee ON transfers (payee, time)",
    "INDEX transfers_by_block ON transfers (chain, block) WHERE block >= 0",
    "INDEX other_reports_by_block ON other_reports (chain, block)",
    "INDEX recheck_cases_by_origin ON recheck_cases (origin, route)",
    "INDEX deferred_findings_by_origin ON deferred_findings (origin, route)",
    "INDEX backlog_by_time ON backlog (time)",
    "INDEX recheck_terms_by_progress ON recheck_terms (before_id)",
)


def upgrade() -> None:
    # The release before finds none of its tables, so its replicas fail and clear nothing.
    for index in ("identity", "sender", "payee"):
        op.execute(f"DROP INDEX transfers_by_{index}")
    op.rename_table("transfers", "unmoved_transfers")
    op.rename_table("list_entries", "unmoved_entries")
    op.execute("CREATE INDEX unmoved_transfers_by_place ON unmoved_transfers (place)")
    _create("unmoved_cases", 1, id=_TEXT)
    # A transfer's id is its hash, a colon and a digest.
    op.execute("INSERT INTO unmoved_cases SELECT id FROM cases WHERE transaction_id LIKE '%:%'")
    for derived in ("snapshots", "marks", "taints", "exposure_work"):
        op.drop_table(derived)

    _create(
        "transfers",
        0,
        identity=_TEXT,
        time=_NUMBER,
        sender=_TEXT,
        payee=_TEXT,
        chain=_TEXT,
        block=_NUMBER,
        content=_TEXT,
    )
    _create(
        "other_reports",
        3,
        identity=_TEXT,
        block=_NUMBER,
        block_hash=_TEXT,
        chain=_TEXT,
        withdrawn=sa.Boolean,
        content=_TEXT,
    )
    _create("withdrawn_blocks", 2, hash=_TEXT, chain=_TEXT)
    _create("summaries", 2, account=_TEXT, time=_NUMBER, content=_TEXT)
    _create("first_seen", 2, account=_NUMBER, mark=_NUMBER, time=_NUMBER)
    _create("taints", 1, identity=_TEXT, sources=_TEXT, content=_TEXT)
    _create("traced", 1, key=_TEXT, version=_NUMBER)
    _create("holdings", 2, account=_TEXT, time=_NUMBER, content=_TEXT)
    _create("backlog", 1, account=_TEXT, time=_NUMBER, span=sa.Integer)
    _create("recheck_terms", 1, term=_TEXT, before_id=_TEXT, version=_NUMBER)
    _create("recheck_cases", 1, case_id=_TEXT, origin=_TEXT, route=_TEXT)
    _create("deferred_findings", 1, decision_id=_TEXT, origin=_TEXT, route=_TEXT)
    _create("payees", 3, customer=_TEXT, address=_TEXT, case_id=_TEXT)
    _create("window_hits", 3, owner=_TEXT, time=_NUMBER, transaction_id=_TEXT, content=_TEXT)
    _create("ledger_state", 0, version=_NUMBER, assets_version=_NUMBER)
    _create("assets", 2, chain=_TEXT, id=_TEXT, content=_TEXT)
    _create("prices", 2, symbol=_TEXT, day=_TEXT, usd=_TEXT)
    for statement in _INDEXES:
        op.execute(f"CREATE {statement}")
    op.execute("INSERT INTO ledger_state VALUES (0, 0)")
    op.execute("INSERT INTO recheck_terms SELECT term, before_id, 0 FROM rechecks")
    op.drop_table("rechecks")
    _keep_lists()


def _keep_lists() -> None:
    entry = {
        "key": _TEXT,
        "list": _TEXT,
        "version": _NUMBER,
        "since": _NUMBER,
        "written": _TEXT,
        "reason": _TEXT,
        "category": _TEXT,
        "name": _TEXT,
    }
    _create("listed", 2, **entry)
    _create("once_listed", 3, **entry, until=_NUMBER)
    _create(
        "list_sources",
        1,
        list=_TEXT,
        urls=_TEXT,
        category=_TEXT,
        interval_seconds=_NUMBER,
        due_time=_NUMBER,
        failure=_TEXT,
    )
    _create("proposals", 1, digest=_TEXT, proposer=_TEXT, summary=_TEXT, expire_time=_NUMBER)
    op.execute(
        "CREATE INDEX changes_of_lists_and_policy ON events (id) "
        "WHERE kind IN ('LIST_CHANGED', 'POLICY_APPLIED')"
    )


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
