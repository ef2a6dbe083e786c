"""The ledger's lock, and the few numbers that say whether anything has changed."""

from typing import NamedTuple

import sqlalchemy as sa

from riskline.store.backends import bulk

_STATE = bulk.Query(
    "SELECT version, assets_version, (SELECT coalesce(max(version), 0) FROM lists), "
    "(SELECT min(time) FROM backlog) FROM ledger_state"
)
_ADVANCE = bulk.Query("UPDATE ledger_state SET version = version + 1 RETURNING version")
_ADVANCE_ASSETS = bulk.Query("UPDATE ledger_state SET assets_version = assets_version + 1")


class State(NamedTuple):
    version: int
    assets_version: int
    # 0 while there has never been a list, and so no exposure.
    lists_version: int
    # The earliest time whose exposure is still to be worked out.
    backlog_time: int | None


def hold(connection: sa.Connection) -> None:
    """Writers of the ledger and the lists take turns, so each sees all that came before."""
    bulk.hold(connection, bulk.Lock.LEDGER)


def read(connection: sa.Connection) -> State:
    return State._make(_STATE.rows(connection)[0])


def advance(connection: sa.Connection) -> int:
    """Returns the new version."""
    return int(_ADVANCE.rows(connection)[0][0])


def advance_assets(connection: sa.Connection) -> None:
    _ADVANCE_ASSETS.rows(connection)
