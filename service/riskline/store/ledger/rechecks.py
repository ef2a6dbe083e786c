"""The search terms of decisions that a change may have made worse."""

from collections.abc import Collection, Sequence
from itertools import compress
from typing import NamedTuple

import sqlalchemy as sa

from riskline.domain.batches import ROUTE_CODE, Decisions
from riskline.domain.decisions import Route
from riskline.store.backends import bulk
from riskline.store.ledger import state, tables, taints

_COLUMNS = tables.rechecks.c.keys()
_AGAIN = "(term) DO UPDATE SET before_id = '', version = excluded.version"
_NEXT = bulk.Query(
    "SELECT term, before_id FROM recheck_terms "
    "WHERE before_id = (SELECT max(before_id) FROM recheck_terms) AND version < ? LIMIT ?"
)
_ADVANCE = bulk.Query("UPDATE recheck_terms SET before_id = ? WHERE version < ? AND term {keys}")
_DONE = bulk.Query("DELETE FROM recheck_terms WHERE version < ? AND term {keys}")
_ANY = bulk.Query("SELECT 1 FROM recheck_terms LIMIT 1")


class Turn(NamedTuple):
    """Terms that have come equally far."""

    terms: list[str]
    # The last decision that they came to.
    before_id: str | None


class Basis(NamedTuple):
    """What a batch's decisions were read from."""

    ledger_version: int = 0
    # Each row's, where the ledger answered.
    accounts: Sequence[str] = ()


def add_overtaken(connection: sa.Connection, made: Sequence[Decisions], basis: Basis) -> None:
    """For decisions that a change overtook on their way to the log, and so could not find.

    The caller holds the seal, which `start_turn` waits for.
    """
    now = state.read(connection)
    same_lists = now.lists_version == made[0].versions.lists
    if same_lists and (not basis.accounts or now.version == basis.ledger_version):
        return
    rows = [row for own in made for row in zip(own.transaction_ids, own.codes, strict=True)]
    if same_lists:
        versions = taints.traced(connection, set(basis.accounts))
        changed = (versions.get(account, 0) > basis.ledger_version for account in basis.accounts)
        rows = list(compress(rows, changed))
    add(connection, {name for name, code in rows if code < ROUTE_CODE[Route.FLAG]})


def add(connection: sa.Connection, terms: Collection[str]) -> None:
    if terms:
        version = state.read(connection).version
        rows: bulk.Tuples = [(term, "", version) for term in sorted(set(terms))]
        bulk.insert_rows(connection, tables.rechecks, _COLUMNS, rows, on_conflict=_AGAIN)


def start_turn(connection: sa.Connection) -> int:
    """Returns a version. Every decision that the terms before it are about is now committed."""
    state.hold(connection)
    bulk.hold(connection, bulk.Lock.SEAL)
    return state.advance(connection)


def next_turn(connection: sa.Connection, version: int, limit: int) -> Turn:
    found = _NEXT.rows(connection, version, limit)
    return Turn([term for term, _ in found], (found and found[0][1]) or None)


def end_turn(
    connection: sa.Connection, terms: Sequence[str], version: int, last_id: str | None
) -> None:
    """Without `last_id`, they are done. One that was added again meanwhile starts over."""
    if last_id:
        _ADVANCE.rows(connection, last_id, version, keys=terms)
    else:
        _DONE.rows(connection, version, keys=terms)


def exist(connection: sa.Connection) -> bool:
    return bool(_ANY.rows(connection))
