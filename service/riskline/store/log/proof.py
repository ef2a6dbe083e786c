"""Checks the log against its chain, and says where in the chain a record is."""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from riskline.domain import ids
from riskline.domain.cases import DAY, EventKind
from riskline.domain.errors import TamperedError
from riskline.store.log import amendments, earlier, events, records, seal, tables
from riskline.store.log.amendments import Amendments
from riskline.store.log.retention import FEWEST_DAYS
from riskline.store.log.seal import Checkpoint, LinkKind
from riskline.store.log.tables import calls, decisions

_LINKS_AT_ONCE = 128
_CALLS = (LinkKind.CALL, LinkKind.CLEAR_CALL)
_EVENTS = (LinkKind.EVENT, LinkKind.EARLIER_EVENT)
_DECISIONS = (LinkKind.EARLIER_DECISION, LinkKind.EARLIER_CLEAR)
_links, _events = tables.links.c, tables.events.c
_EARLIER = sa.text("kind >= 4")


def check_seal(
    connection: sa.Connection, checkpoints: Sequence[Checkpoint], advance: Callable[[float], None]
) -> Checkpoint:
    """Returns the chain's end, or raises at the first bad record."""
    pruned_before, end = _pruned_before(connection), seal.head(connection)
    amended = amendments.read(connection)
    position, last, expected = 0, seal.START, sorted(checkpoints, reverse=True)
    for link, content in _sealed(connection):
        if link.position != position + 1:
            raise TamperedError(f"position {position + 1} is missing from the chain")
        position = link.position
        last = seal.link_hash(last, position, link.kind, link.key, _bytes(link.digest))
        problem = "has a link that does not follow from the one before" * (last != link.hash)
        if problem := problem or _problem(link, content, pruned_before, amended):
            raise TamperedError(f"position {position}, {_name(link.kind, link.key)}, {problem}")
        while expected and expected[-1].position <= position:
            if expected.pop() not in (Checkpoint(position, last), Checkpoint(0, seal.START)):
                raise TamperedError(
                    f"position {position} differs from the checkpoint: the chain was rewritten at "
                    "or before it, or this is another database"
                )
        advance(position / end.position)
    if expected and expected[0].position > position:
        raise TamperedError(
            f"position {position + 1} is missing: the chain ends there, and a checkpoint has "
            f"{expected[0].position}; its tail was cut off, or an older backup was restored"
        )
    for name in _outside_the_seal(connection):
        raise TamperedError(f"{name} is not in the chain")
    return end


def unsealed_rows(connection: sa.Connection) -> int:
    """Rows from before the upgrade that the service has yet to seal."""
    done, count = earlier.sealed_to(connection), sa.select(sa.func.count())
    waiting = connection.scalar(count.where(decisions.c.id > done)) or 0
    return waiting + (connection.scalar(count.where(_unsealed_events(done))) or 0)


def of_events(connection: sa.Connection, event_ids: Sequence[int]) -> dict[int, Checkpoint]:
    own = sa.select(_events.id, _links.position, _links.hash).where(_events.id.in_(event_ids))
    joined = own.join_from(tables.events, tables.links, _events.position == _links.position)
    found = {key: Checkpoint(*link) for key, *link in connection.execute(joined)}
    older = _of_earlier(connection, [events.key(key) for key in event_ids if key not in found])
    return found | {int(key): link for key, link in older.items()}


def of_decisions(connection: sa.Connection, decision_ids: Sequence[str]) -> dict[str, Checkpoint]:
    places = {key: records.place_of(*ids.locate(key) or (0, 0)) for key in decision_ids}
    own = sa.select(calls.c.place, calls.c.header, _links.position, _links.hash)
    joined = own.join_from(calls, tables.links, calls.c.position == _links.position)
    links = {
        (place, msgspec.json.decode(header)["prefix"]): Checkpoint(*link)
        for place, header, *link in connection.execute(
            joined.where(calls.c.place.in_(set(places.values())))
        )
    }
    found = {k: link for k, p in places.items() if (link := links.get((p, ids.prefix_of(k))))}
    return found | _of_earlier(connection, [key for key in decision_ids if key not in found])


def _of_earlier(connection: sa.Connection, keys: Sequence[str]) -> dict[str, Checkpoint]:
    query = sa.select(*_links["key", "position", "hash"]).where(_EARLIER, _links.key.in_(keys))
    return {key: Checkpoint(*link) for key, *link in connection.execute(query)}


def _sealed(connection: sa.Connection) -> Iterator[tuple[sa.Row[Any], Sequence[Any] | None]]:
    """Each link, with the row that it seals if that is there."""

    def rows(columns: Sequence[sa.Column[Any]], keys: list[Any]) -> Mapping[Any, Sequence[Any]]:
        query = sa.select(*columns).where(columns[0].in_(keys))
        return {row[0]: row for row in connection.execute(query)} if keys else {}

    query = sa.select(tables.links).order_by(_links.position).limit(_LINKS_AT_ONCE)
    links = connection.execute(query).all()
    while links:
        of_calls = [link.position for link in links if link.kind in _CALLS]
        of_events = [int(x.key) for x in links if x.kind in _EVENTS and _is_event_key(x.key)]
        by_position = rows([calls.c.position, *calls.c[records.Record._fields]], of_calls)
        by_key = {events.key(k): v for k, v in rows([*_events[events.SEALED]], of_events).items()}
        by_key |= rows([*decisions.c], [link.key for link in links if link.kind in _DECISIONS])
        for link in links:
            yield link, by_position.get(link.position) or by_key.get(link.key)
        links = connection.execute(query.where(_links.position > links[-1].position)).all()


def _problem(
    link: sa.Row[Any], content: Sequence[Any] | None, pruned_before: int, amended: Amendments
) -> str:
    if link.kind == LinkKind.EARLIER_END:
        return ""
    digest = amended.digest_at(link.position, _bytes(link.digest))
    if content is None:
        if link.kind not in _CALLS and link.position in amended.deleted:
            return ""
        prunable = link.kind in (LinkKind.CLEAR_CALL, LinkKind.EARLIER_CLEAR)
        return "" if prunable and _moment(link.kind, link.key) < pruned_before else "was deleted"
    # Its own column says whether an amending event came after a checkpoint.
    if link.kind in _EVENTS and content[1] != (
        link.position if link.kind == LinkKind.EVENT else None
    ):
        return "was changed"
    if link.kind not in _CALLS:
        return "" if seal.row_digest(content).hex() == digest else "was changed"
    record = records.Record(*content[1:])
    try:
        if record.digest().hex() != digest:
            return "was changed"
    except (struct.error, TypeError):
        return "was changed"
    wrongly = record.wrongly_pruned(amended.decisions)
    if wrongly or (wrongly is not None and records.moment_of(record.place) >= pruned_before):
        return "has lost a decision that no pruning took"
    return ""


def _pruned_before(connection: sa.Connection) -> int:
    """The chain seals these events too, and none may reach into the last days."""
    pruned = sa.select(_events.create_time, _events.details).where(
        _events.kind == str(EventKind.DECISIONS_PRUNED), _events.details.is_not(None)
    )
    latest = 0
    for moment, details in connection.execute(pruned.execution_options(yield_per=1000)):
        try:
            before = msgspec.json.decode(details, type=dict[str, int])["before"]
            latest = max(latest, min(before, min(moment, ids.now()) - FEWEST_DAYS * DAY))
        except (msgspec.DecodeError, KeyError, TypeError):
            # An edited event, which the chain will name.
            continue
    return latest


def _outside_the_seal(connection: sa.Connection) -> Iterator[str]:
    def first(rows: sa.Select[Any], key: sa.ColumnElement[Any], kinds: Sequence[LinkKind]) -> Any:
        linked = sa.select(key).where(_links.kind.in_(list(map(int, kinds))))
        return connection.scalar(sa.select(sa.func.min(rows.except_(linked).subquery().c[0])))

    done = earlier.sealed_to(connection)
    if (found := first(sa.select(calls.c.position), _links.position, _CALLS)) is not None:
        yield f"the call record at position {found}"
    sealed = sa.select(_events.id).where(~_unsealed_events(done))
    if (found := first(sealed, sa.cast(_links.key, sa.BigInteger), _EVENTS)) is not None:
        yield f"event {found}"
    if found := first(
        sa.select(decisions.c.id).where(decisions.c.id <= done), _links.key, _DECISIONS
    ):
        yield f"decision {found}"


def _unsealed_events(done: str) -> sa.ColumnElement[bool]:
    if done and not _is_event_key(done):
        return _events.id.is_(None)
    return _events.position.is_(None) & (_events.id > int(done or 0))


def _is_event_key(key: object) -> bool:
    return isinstance(key, str) and key.isdecimal() and int(key) < 2**63


def _moment(kind: int, key: str) -> int:
    return records.moment_of(int(key)) if kind in _CALLS else (ids.locate(key) or (0, 0))[0]


def _name(kind: int, key: str) -> str:
    if kind in _CALLS and _is_event_key(key):
        return f"the record of decisions {ids.first_at(_moment(kind, key))}-..."
    return f"event {str(key).lstrip('0')}" if kind in _EVENTS else f"decision {key}"


def _bytes(value: object) -> bytes:
    """SQLite lets an edit put any type in any column."""
    return value if isinstance(value, bytes) else b""
