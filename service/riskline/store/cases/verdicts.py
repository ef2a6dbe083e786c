"""The verdicts that people have made final, by transaction."""

from collections.abc import Collection

import sqlalchemy as sa

from riskline.domain.addresses import folded
from riskline.store.backends import bulk

_FINAL = bulk.Query(
    "SELECT transaction_id, id FROM cases WHERE resolve_time IS NOT NULL "
    "AND transaction_id {keys} AND verdict <> 'CLEARED' ORDER BY resolve_time"
)


def latest_case_ids(connection: sa.Connection, transaction_ids: Collection[str]) -> dict[str, str]:
    """By folded id, and whichever model it was for."""
    keys = list({spelled for name in transaction_ids for spelled in (name, folded(name))})
    return {folded(name): case_id for name, case_id in _FINAL.rows(connection, keys=keys)}
