"""The tainted part of transfers, and what the accounts that it reached have received."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from riskline.domain.transfers import Transfer
from riskline.store.backends import bulk
from riskline.store.ledger import tables
from riskline.store.ledger.pages import Histories, Page

HISTORIES = Histories(
    tables.holdings,
    row="""'["' || identity || '",' || content || ',' ||
        coalesce((SELECT content FROM taints WHERE identity = t.identity), 'null') || ']'""",
)

_DROP = bulk.Query("DELETE FROM taints WHERE identity {keys}")
_TRACED = bulk.Query("SELECT account, version FROM traced WHERE account {keys}")
# UNION ends the walk even if sources lead in a circle, as they can while work is left.
_SOURCES = bulk.EachQuery(
    """, way (identity) AS (
        SELECT (SELECT identity FROM taints WHERE identity = wanted.last) FROM wanted
        UNION SELECT (SELECT source FROM taints WHERE identity = way.identity) FROM way
            WHERE identity <> ''
    ) SELECT identity, (SELECT source FROM taints WHERE identity = way.identity) FROM way
    WHERE identity <> ''""",
    2,
    last=str,
)


class Taint(NamedTuple):
    amount: int
    # The identity of the receipt that most of it came by. Empty for a denied sender.
    source: str
    # The same, by what its sender had received before this moment alone.
    own: int = 0
    own_source: str = ""
    # Whether it was solved together with the other transfers of its moment.
    relayed: bool = False


class Flow(NamedTuple):
    identity: str
    transfer: Transfer
    taint: Taint | None


_decode_flows = msgspec.json.Decoder(list[Flow]).decode


def flows(page: Page) -> list[Flow]:
    """By time."""
    return sorted(_decode_flows(page.rows), key=lambda flow: flow.transfer.time)


def replace(connection: sa.Connection, changed: Mapping[str, Taint | None]) -> None:
    """Takes transfers' identities."""
    _DROP.rows(connection, keys=list(changed))
    rows: bulk.Tuples = [
        (identity, taint.source, msgspec.json.encode(taint).decode())
        for identity, taint in changed.items()
        if taint
    ]
    bulk.insert_rows(connection, tables.taints, tables.taints.c.keys(), rows)


def sources(connection: sa.Connection, identities: Collection[str]) -> dict[str, str]:
    """The source of each of these tainted transfers, and of their sources in turn."""
    found = _SOURCES.rows(connection, [(identity,) for identity in identities])
    return {identity: source for identity, source in found if source is not None}


def traced(connection: sa.Connection, accounts: Collection[str]) -> dict[str, int]:
    """Those that exposure has reached, each with the ledger's version when that last changed."""
    return dict(_TRACED.rows(connection, keys=list(accounts)))


def trace(connection: sa.Connection, accounts: Collection[str], version: int) -> None:
    rows: bulk.Tuples = [(account, version) for account in sorted(accounts)]
    again = "(account) DO UPDATE SET version = excluded.version"
    bulk.insert_rows(connection, tables.traced, ("account", "version"), rows, on_conflict=again)
