"""The verdicts that people have made final, or have yet to give, by transaction."""

from collections.abc import Collection

import sqlalchemy as sa

from riskline.domain.addresses import folded
from riskline.domain.cases import Priority
from riskline.store.backends import bulk
from riskline.store.cases.filters import UNRESOLVED

_FINAL = bulk.Query(
    "SELECT transaction_id, model, id, verdict FROM cases WHERE resolve_time IS NOT NULL "
    "AND transaction_id {keys} AND verdict <> 'CLEARED' ORDER BY resolve_time"
)
_AWAITED = bulk.Query(
    f"SELECT transaction_id, id FROM cases WHERE {UNRESOLVED.text} "
    f"AND priority <> {int(Priority.LOW)} "
    # The index of open cases starts with their model.
    "AND model IN (SELECT model FROM model_versions) AND transaction_id {keys}"
)


def awaited(connection: sa.Connection, ids: Collection[str]) -> dict[str, list[str]]:
    """The cases, of any model, that hold these transactions until resolved. By folded id."""
    found: dict[str, list[str]] = {}
    for name, case_id in _AWAITED.rows(connection, keys=_spellings(ids)):
        found.setdefault(folded(name), []).append(case_id)
    return found


def latest_case_ids(connection: sa.Connection, transaction_ids: Collection[str]) -> dict[str, str]:
    """By folded id, and whichever model it was for."""
    return {name: case_id for name, (case_id, _) in _latest(connection, transaction_ids).items()}


def holding(connection: sa.Connection, transaction_ids: Collection[str]) -> set[str]:
    """The folded ids of those whose latest verdict does not release them."""
    latest = _latest(connection, transaction_ids)
    return {name for name, (_, verdict) in latest.items() if verdict != "LICIT"}


def _latest(connection: sa.Connection, ids: Collection[str]) -> dict[str, tuple[str, str]]:
    """Each model has its own cases, and a release in one does not overrule a hold in another."""
    by_name: dict[str, dict[str, tuple[str, str]]] = {}
    for name, model, case_id, verdict in _FINAL.rows(connection, keys=_spellings(ids)):
        by_name.setdefault(folded(name), {})[model] = case_id, verdict
    return {name: max(own.values(), key=_holds_then_newest) for name, own in by_name.items()}


def _holds_then_newest(standing: tuple[str, str]) -> tuple[bool, str]:
    case_id, verdict = standing
    return verdict != "LICIT", case_id


def _spellings(ids: Collection[str]) -> list[str]:
    return list({spelled for name in ids for spelled in (name, folded(name))})
