"""What erasures and prunings of cases did to sealed records. Their own events vouch for it."""

from collections.abc import Collection

import msgspec
import sqlalchemy as sa

from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import TamperedError
from riskline.store.backends import bulk
from riskline.store.log import events, tables
from riskline.store.log.seal import Checkpoint

KINDS = (EventKind.CUSTOMER_ERASED, EventKind.DECISIONS_PRUNED)

_events, _links = tables.events.c, tables.links.c


class Amendments(msgspec.Struct, omit_defaults=True):
    """An event's details. A position stands for its old digest, which the chain keeps."""

    # By position: the record's new digest, in hex.
    rewritten: dict[int, str] = {}
    # The positions of events and of earlier rows.
    deleted: set[int] = set()
    # The ids of rows that left their call record.
    decisions: set[str] = set()

    def digest_at(self, position: int, sealed: bytes) -> str:
        return self.rewritten.get(position) or sealed.hex()


def read(connection: sa.Connection, kinds: Collection[EventKind] = KINDS) -> Amendments:
    """All of them, as the latest leave things. Checking the chain checks their events."""
    query = sa.select(_events.kind, _events.details).where(
        _events.kind.in_(list(map(str, kinds))), _events.position.is_not(None)
    )
    every = Amendments()
    for kind, details in connection.execute(query.order_by(_events.position)):
        try:
            own = msgspec.json.decode(details, type=Amendments)
        except (msgspec.DecodeError, TypeError):
            # An edited event, which the chain will name.
            continue
        if kind == EventKind.CUSTOMER_ERASED:
            every.rewritten |= own.rewritten
        else:
            every.deleted |= own.deleted
            every.decisions |= own.decisions
    return every


def of_erasures(connection: sa.Connection) -> Amendments:
    return read(connection, [EventKind.CUSTOMER_ERASED])


def since(connection: sa.Connection, checkpoint: Checkpoint) -> list[Event]:
    """The later events that amend records, which the checkpoint cannot vouch for."""
    query = sa.select(tables.events).where(
        _events.kind.in_(list(map(str, KINDS))), _events.position > checkpoint.position
    )
    later = map(events.from_row, connection.execute(query.order_by(_events.id)))
    return [e for e in later if not set(e.details or ()).isdisjoint(Amendments.__struct_fields__)]


def require_intact(
    connection: sa.Connection, before: Amendments, digests: dict[int, bytes]
) -> None:
    """By position. Amending a record that was tampered with would vouch for the tampering."""
    sealed = _sealed(connection, digests)
    for position, digest in digests.items():
        if digest.hex() != before.digest_at(position, sealed.get(position, b"")):
            raise TamperedError(f"position {position} was changed; run riskline store verify")


def positions_of_earlier(connection: sa.Connection, keys: Collection[str]) -> dict[str, int]:
    query = sa.select(_links.key, _links.position).where(sa.text("kind >= 4"))
    found = {
        key: position
        for part in bulk.in_parts(list(keys))
        for key, position in connection.execute(query.where(_links.key.in_(part)))
    }
    for key in set(keys) - found.keys():
        raise TamperedError(f"the row {key} is not in the chain; run riskline store verify")
    return found


def _sealed(connection: sa.Connection, positions: Collection[int]) -> dict[int, bytes]:
    query = sa.select(_links.position, _links.digest)
    return {
        position: digest
        for part in bulk.in_parts(list(positions))
        for position, digest in connection.execute(query.where(_links.position.in_(part)))
    }
