"""The tainted parts of transfers, and what the accounts that they reached have received."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from riskline.domain.transfers import Transfer
from riskline.store.backends import bulk
from riskline.store.ledger import accounts, tables
from riskline.store.ledger.pages import Histories, Page

# Stands among the categories for money from any deny list.
DENIED = "*"

HISTORIES = Histories(
    tables.holdings,
    row="""'["' || identity || '",' || content || ',' ||
        coalesce((SELECT content FROM taints WHERE identity = t.identity), 'null') || ']'""",
)

_AMONG = bulk.Query("SELECT identity, content FROM taints WHERE identity {keys}")
_DROP = bulk.Query("DELETE FROM taints WHERE identity {keys}")
_TRACED = bulk.Query("SELECT key, version FROM traced WHERE key {keys}")
_SOURCE = "(SELECT {member}(sources, way.category) FROM taints WHERE identity = way.identity)"
# UNION ends the walk even if sources lead in a circle, as they can while work is left.
_SOURCES = bulk.EachQuery(
    f""", way (identity, category) AS (
        SELECT last COLLATE {{bytewise}}, category FROM wanted
        UNION SELECT {_SOURCE} COLLATE {{bytewise}}, category FROM way WHERE identity <> ''
    ) SELECT identity, category, {_SOURCE} FROM way WHERE identity <> ''""",
    3,
    last=str,
    category=str,
)


class Part(NamedTuple):
    amount: int
    # The identity of the transfer that most of it came by. Empty where a listing starts it.
    source: str


class Taint(msgspec.Struct, array_like=True, frozen=True, gc=False):
    # By category.
    parts: dict[str, Part] = {}
    # Where it was solved with the other transfers of its moment: its sender's own parts.
    own: dict[str, Part] | None = None
    # Where its payee gave another asset for it, and so it carries that: what its sender passed on.
    passed: dict[str, Part] | None = None
    # The categories that its payee is listed in.
    paid_to: tuple[str, ...] = ()

    @property
    def own_parts(self) -> dict[str, Part]:
        return self.parts if self.own is None else self.own


CLEAN = Taint()


class Flow(NamedTuple):
    identity: str
    transfer: Transfer
    taint: Taint | None


_decode_flows = msgspec.json.Decoder(list[Flow]).decode
_encode = msgspec.json.Encoder(order="deterministic").encode


def flows(page: Page) -> list[Flow]:
    """By time."""
    return sorted(_decode_flows(page.rows), key=lambda flow: flow.transfer.time)


def among(connection: sa.Connection, identities: Collection[str]) -> dict[str, Taint]:
    rows = _AMONG.rows(connection, keys=list(identities))
    return {identity: msgspec.json.decode(content, type=Taint) for identity, content in rows}


def replace(connection: sa.Connection, changed: Mapping[str, Taint]) -> None:
    """Takes transfers' identities."""
    _DROP.rows(connection, keys=list(changed))
    rows: bulk.Tuples = [
        (
            identity,
            _encode({name: part.source for name, part in taint.parts.items()}).decode(),
            _encode(taint).decode(),
        )
        for identity, taint in changed.items()
        if taint != CLEAN
    ]
    bulk.insert_rows(connection, tables.taints, tables.taints.c.keys(), rows)


def sources(
    connection: sa.Connection, ends: Collection[tuple[str, str]]
) -> dict[tuple[str, str], str]:
    """By identity and category: the source of each of these, and of their sources in turn."""
    found = _SOURCES.rows(connection, list(ends))
    return {(identity, name): source for identity, name, source in found if source is not None}


def traced(connection: sa.Connection, own: Collection[str]) -> dict[str, int]:
    """The accounts whose keys exposure has reached, on any chain.

    Each has the ledger's version when its key's exposure last changed.
    """
    keys = {account: accounts.key_of(account) for account in own}
    versions: dict[str, int] = dict(_TRACED.rows(connection, keys=list(set(keys.values()))))
    return {account: versions[key] for account, key in keys.items() if key in versions}


def trace(connection: sa.Connection, own: Collection[str], version: int) -> None:
    rows: bulk.Tuples = [(key, version) for key in sorted(set(map(accounts.key_of, own)))]
    again = "(key) DO UPDATE SET version = excluded.version"
    bulk.insert_rows(connection, tables.traced, ("key", "version"), rows, on_conflict=again)
