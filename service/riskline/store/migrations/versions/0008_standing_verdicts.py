"""Find a transfer's verdict, and judge audits by the route that was sampled."""

import struct

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_AUDITS = sa.text(
    "SELECT id, decision_id FROM cases WHERE audit AND id > :after ORDER BY id LIMIT 1000"
)
_EARLIER_ROUTE = sa.text("SELECT route FROM decisions WHERE id = :id")
_RECORDS = sa.text("SELECT header, codes FROM calls WHERE place = :place")
_SET = sa.text("UPDATE cases SET leaning = :leaning WHERE id = :id")
_ROWS_OF_A_RECORD = 256
_FLAG = 2


def upgrade() -> None:
    op.execute(
        "CREATE INDEX verdicts_by_transaction ON cases (transaction_id) "
        "WHERE resolve_time IS NOT NULL"
    )
    connection, after = op.get_bind(), ""
    while audits := connection.execute(_AUDITS, {"after": after}).all():
        leanings = [
            {
                "id": case_id,
                "leaning": "ILLICIT" if _was_flagged(connection, decision_id) else "LICIT",
            }
            for case_id, decision_id in audits
        ]
        connection.execute(_SET, leanings)
        after = audits[-1].id


def _was_flagged(connection: sa.Connection, decision_id: str) -> bool:
    """An id holds its call's microsecond and its row, and those give its record's place."""
    if route := connection.scalar(_EARLIER_ROUTE, {"id": decision_id}):
        return bool(route == "FLAG")
    moment = int(decision_id[:8] + decision_id[9:13], 16) * 1000 + int(decision_id[15:18], 16) // 4
    record, row = divmod(int(decision_id[-5:], 16), _ROWS_OF_A_RECORD)
    for header, codes in connection.execute(_RECORDS, {"place": moment << 9 | record}):
        if decision_id[:-5] in header:
            return bool(struct.unpack_from("<H", codes, 2 * row)[0] >> 14 == _FLAG)
    return False
