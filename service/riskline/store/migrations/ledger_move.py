"""Moves a ledger of format 0005 into today's tables. Each step commits, so a kill loses none."""

import logging
from collections import defaultdict

import msgspec
import sqlalchemy as sa

from riskline.domain import addresses, ids, released
from riskline.domain.cases import Event, EventKind
from riskline.domain.policy import Entry, ListKind
from riskline.domain.transfers import Transfer
from riskline.store.backends import bulk
from riskline.store.ledger import backlog, policies, rechecks, transfers
from riskline.store.ledger.list_digests import Digest, sealed_details
from riskline.store.ledger.list_tables import listed
from riskline.store.log import events
from riskline.store.migrations import case_move

_log = logging.getLogger(__name__)

_ROWS_PER_STEP = 20_000

_TRANSFERS = bulk.Query("SELECT place, content FROM unmoved_transfers ORDER BY place LIMIT ?")
_TRANSFERS_MOVED = bulk.Query("DELETE FROM unmoved_transfers WHERE place <= ?")
_ENTRIES = bulk.Query(
    "SELECT address, list, reason FROM unmoved_entries ORDER BY address, list LIMIT ?"
)
_ENTRIES_MOVED = bulk.Query("DELETE FROM unmoved_entries WHERE (address, list) <= (?, ?)")
# Two spellings of one key are now one entry.
_RECOUNT = "UPDATE lists SET size = (SELECT count(*) FROM listed WHERE list = lists.name)"
_RESPELLED = "(key, list) DO UPDATE SET written = excluded.written, reason = excluded.reason"

_decode = msgspec.json.Decoder(Transfer).decode


def step(connection: sa.Connection) -> bool:
    """Returns whether there was anything to move. The service starts only once there is not."""
    if not is_unfinished(connection):
        return False
    # Transfers go first, so that each denied address finds all that it has sent.
    if not (_move_transfers(connection) or _move_entries(connection) or case_move.step(connection)):
        connection.exec_driver_sql(_RECOUNT)
        for table in ("unmoved_transfers", "unmoved_entries", "unmoved_cases"):
            connection.exec_driver_sql(f"DROP TABLE {table}")
        _seal_lists(connection)
    return True


def is_unfinished(connection: sa.Connection) -> bool:
    return sa.inspect(connection).has_table("unmoved_transfers")


def _seal_lists(connection: sa.Connection) -> None:
    """Their past starts here, at one time for all, with the newest version last."""
    now = ids.now()
    for own in sorted(policies.every_list(connection).values(), key=lambda own: own.version):
        query = sa.select(listed).where(listed.c.list == own.name).order_by(listed.c.key)
        rows = connection.execute(query.execution_options(yield_per=_ROWS_PER_STEP))
        details = sealed_details(own, Digest(map(tuple, rows))) | {"baseline": True}
        note = f"{own.title}, version {own.version}; {own.size:,} entries sealed at the upgrade"
        events.append(connection, Event(EventKind.LIST_CHANGED, now, note=note, details=details))


def _move_transfers(connection: sa.Connection) -> bool:
    if found := _TRANSFERS.rows(connection, _ROWS_PER_STEP):
        stored = (_decode(content)._replace(chain="") for _, content in found)
        transfers.record(connection, [transfers.Row.of(_moved(one)) for one in stored])
        _TRANSFERS_MOVED.rows(connection, found[-1][0])
        _log.info("Upgrading the ledger: moved %d more transfers", len(found))
    return bool(found)


def _moved(stored: Transfer) -> Transfer:
    """A failure was merged into reports of later blocks, so sending one again must outrank it."""
    now = released.upgraded(stored)
    return now._replace(block=None) if now.failed else now


def _move_entries(connection: sa.Connection) -> bool:
    if not (found := _ENTRIES.rows(connection, _ROWS_PER_STEP)):
        return False
    by_list: dict[str, dict[str, Entry]] = defaultdict(dict)
    for written, name, reason in found:
        own, key = by_list[name], addresses.key(written)
        if reason or key not in own:
            own[key] = Entry(written, reason)
    lists = policies.every_list(connection)
    for name, entries in by_list.items():
        rows = [
            policies.row_of(lists[name], key, entry, since=lists[name].version)
            for key, entry in entries.items()
        ]
        bulk.insert_rows(connection, listed, listed.c.keys(), rows, on_conflict=_RESPELLED)
        if lists[name].kind is ListKind.DENY:
            backlog.add_listed(connection, entries, denied=True)
            # A listing now holds for every spelling of its key.
            rechecks.add(connection, entries)
    _ENTRIES_MOVED.rows(connection, *found[-1][:2])
    return True
