"""The transfers that rules' windows count."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from riskline.store.backends import bulk
from riskline.store.ledger.tables import window_hits

_BETWEEN = bulk.EachQuery(
    """SELECT owner, (SELECT {joined}(content, ',') FROM (
        SELECT content FROM window_hits h WHERE h.owner = wanted.owner
        AND time > after AND time <= through ORDER BY time DESC LIMIT ?) AS some_rows)
    FROM wanted""",
    2,
    owner=str,
    after=int,
    through=int,
)
_AGAIN = "(owner, time, transaction_id) DO UPDATE SET content = excluded.content"

_decode = msgspec.json.Decoder(list[tuple[int, str, Decimal | None]]).decode


class Hit(NamedTuple):
    # A window's name, a space, and a customer or an address.
    owner: str
    time: int
    transaction_id: str
    usd: Decimal | None


def add(connection: sa.Connection, new: Sequence[Hit]) -> None:
    """Writers take turns until they commit, so each then reads all that came before."""
    bulk.hold(connection, bulk.Lock.WINDOWS)
    contents = {hit[:3]: msgspec.json.encode(hit[1:]).decode() for hit in new}
    rows: bulk.Tuples = [(*key, content) for key, content in contents.items()]
    bulk.insert_rows(connection, window_hits, window_hits.c.keys(), rows, on_conflict=_AGAIN)


def between(
    connection: sa.Connection, spans: Mapping[str, tuple[int, int]], limit: int
) -> dict[str, list[Hit]]:
    """Each owner's latest, after one time and up to another."""
    found = _BETWEEN.rows(connection, [(owner, *span) for owner, span in spans.items()], limit)
    return {
        owner: [Hit(owner, *own) for own in _decode(f"[{text or ''}]")] for owner, text in found
    }


def drop_windows(connection: sa.Connection, names: Collection[str]) -> None:
    for name in names:
        own = window_hits.c.owner > f"{name} ", window_hits.c.owner < f"{name}!"
        connection.execute(sa.delete(window_hits).where(*own))


def drop_before(connection: sa.Connection, time: int) -> None:
    connection.execute(sa.delete(window_hits).where(window_hits.c.time < time))
