"""The accounts whose exposure is still to be passed on."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from riskline.domain.transfers import END_OF_TIME
from riskline.store.backends import bulk
from riskline.store.ledger import accounts, state, tables, taints
from riskline.store.ledger.pages import BEFORE_TIME

# Most accounts have few transfers. A long history's span doubles with each page.
FIRST_SPAN = 8

_NOTHING_UNSETTLED = END_OF_TIME + 1

_COLUMNS = tables.backlog.c.keys()
_EARLIEST = bulk.Query("SELECT account, time, span FROM backlog ORDER BY time LIMIT ?")
_AMONG = bulk.Query("SELECT account, time, span FROM backlog WHERE account {keys}")
_DONE = bulk.Query("DELETE FROM backlog WHERE account {keys}")
_SIZE = bulk.Query("SELECT (SELECT count(*) FROM backlog) + (SELECT count(*) FROM recheck_terms)")
_IF_EARLIER = (
    "(account) DO UPDATE SET time = excluded.time, span = excluded.span "
    "WHERE excluded.time < backlog.time"
)
_FUNDERS = bulk.EachQuery(
    """SELECT account, (SELECT {joined}(time || ' ' || sender, ',') FROM (
        SELECT time, sender FROM transfers WHERE payee = account AND time >= ? AND time <= ?
        ORDER BY time LIMIT ?) AS some_rows) FROM wanted""",
    2,
    account=str,
)
_UNMARKED = bulk.EachQuery(
    """SELECT account, (SELECT CASE WHEN count(*) = ? THEN min(time) ELSE min(CASE WHEN
        (SELECT b.time FROM backlog b WHERE b.account = payee) <= time AND EXISTS (
            SELECT 1 FROM listed WHERE key = rtrim(rtrim(payee, chain), ' ')
            AND (SELECT kind FROM lists WHERE name = list) IN ('DENY', 'WATCH'))
        THEN time END) END FROM (
        SELECT time, payee, chain FROM transfers WHERE sender = account AND time >= ? AND time <= ?
        ORDER BY time LIMIT ?) AS some_rows) FROM wanted""",
    2,
    account=str,
)
_LATE = bulk.EachQuery(
    """SELECT account FROM wanted
    WHERE (SELECT max(time) FROM transfers WHERE sender = account) > since
    OR (SELECT max(time) FROM transfers WHERE payee = account) > since""",
    1,
    account=str,
    since=int,
)


class Work(NamedTuple):
    account: str
    # What it sent before this is settled.
    time: int
    span: int


def add(connection: sa.Connection, since: Mapping[str, int]) -> None:
    """Takes the times from which accounts' receipts, payments or listings have changed."""
    if not since:
        return
    # A key is judged over all its chains, so each of its accounts needs its holdings saved.
    new = set(map(accounts.key_of, since.keys() - taints.traced(connection, since).keys()))
    since = dict.fromkeys(accounts.with_keys(connection, new), _NOTHING_UNSETTLED) | dict(since)
    rows: bulk.Tuples = [(account, since[account], FIRST_SPAN) for account in sorted(since)]
    bulk.insert_rows(connection, tables.backlog, _COLUMNS, rows, on_conflict=_IF_EARLIER)
    taints.HISTORIES.forget(connection, since)
    taints.trace(connection, since, state.advance(connection))


def add_listed(connection: sa.Connection, keys: Collection[str], *, denied: bool) -> None:
    """Other listings change nothing for an account that exposure has not reached."""
    for part in bulk.in_parts(accounts.with_keys(connection, keys)):
        reached = part if denied else taints.traced(connection, part)
        add(connection, dict.fromkeys(reached, BEFORE_TIME))


def earliest(connection: sa.Connection, limit: int) -> list[Work]:
    return list(map(Work._make, _EARLIEST.rows(connection, limit)))


def among(connection: sa.Connection, own: Collection[str]) -> list[Work]:
    return list(map(Work._make, _AMONG.rows(connection, keys=list(own))))


def replace(connection: sa.Connection, done: Sequence[Work], left: Sequence[Work]) -> None:
    _DONE.rows(connection, keys=[work.account for work in done])
    bulk.insert_rows(connection, tables.backlog, _COLUMNS, list(left))


def pending(connection: sa.Connection) -> int:
    """With the rechecks that follow from it."""
    return int(_SIZE.rows(connection)[0][0])


def funders(
    connection: sa.Connection, own: Collection[str], first: int, last: int, limit: int
) -> dict[str, list[tuple[int, str]]]:
    """The time and the sender of each account's first receipts between two times."""
    found: dict[str, list[tuple[int, str]]] = {}
    for account, text in _FUNDERS.rows(connection, [(one,) for one in own], first, last, limit):
        receipts = (receipt.partition(" ") for receipt in (text.split(",") if text else ()))
        found[account] = [(int(time), sender) for time, _, sender in receipts]
    return found


def first_unmarked_payments(
    connection: sa.Connection, own: Collection[str], first: int, last: int, limit: int
) -> dict[str, int]:
    """When each account first paid a listed address whose work has yet to mark that payment.

    Of an account with `limit` payments between the two times, any may be such.
    """
    found = _UNMARKED.rows(connection, [(one,) for one in own], limit, first, last, limit)
    return {account: time for account, time in found if time is not None}


def late_among(connection: sa.Connection, since: Mapping[str, int]) -> list[str]:
    """The accounts that have a transfer after their time."""
    return [account for (account,) in _LATE.rows(connection, list(since.items()))]
