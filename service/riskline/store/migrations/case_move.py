"""Files the cases of format 0005 under the ids that their transfers have today."""

import sqlalchemy as sa

from riskline.domain.cases import case_key
from riskline.store.backends import bulk
from riskline.store.cases import payees, queue
from riskline.store.cases.tables import cases

_CASES_PER_STEP = 1_000

_UNMOVED = bulk.Query("SELECT id FROM unmoved_cases ORDER BY id LIMIT ?")
_MOVED = bulk.Query("DELETE FROM unmoved_cases WHERE id <= ?")


def step(connection: sa.Connection) -> bool:
    """Returns whether there was any to move. Otherwise their verdicts would govern nothing."""
    if not (found := [case_id for (case_id,) in _UNMOVED.rows(connection, _CASES_PER_STEP)]):
        return False
    own = queue.among(connection, found)
    for case in own:
        made, key = case.decision, case_key(case.decision)
        if key == made.transaction_id:
            continue
        # Two spellings of one transfer may each have an open case. One of them holds it.
        is_final = case.resolution and case.resolution.resolve_time
        if is_final or not queue.unresolved_id(connection, made.provenance.model, key):
            renamed = sa.update(cases).values(transaction_id=key)
            connection.execute(renamed.where(cases.c.id == case.id))
    payees.remember_late(connection, [(case.decision, case.id) for case in own])
    _MOVED.rows(connection, found[-1])
    return True
