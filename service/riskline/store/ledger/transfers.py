"""The reports of each transfer: the one that stands, and those that may yet replace it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from riskline.domain import reports
from riskline.domain.cases import SECOND
from riskline.domain.reports import Report
from riskline.domain.transfers import END_OF_TIME, Transfer
from riskline.store.backends import bulk
from riskline.store.ledger import accounts, tables

_NO_BLOCK = -1
_COLUMNS = tables.transfers.c.keys()
_OTHER_COLUMNS = tables.other_reports.c.keys()

_STANDING = bulk.Query("SELECT identity, content FROM transfers WHERE identity {keys}")
_OTHERS = bulk.Query("SELECT identity, content, withdrawn FROM other_reports WHERE identity {keys}")
_FORGET = bulk.Query("DELETE FROM transfers WHERE identity {keys}")
_FORGET_OTHERS = bulk.Query("DELETE FROM other_reports WHERE identity {keys}")
_IN_BLOCK = bulk.Query(
    "SELECT identity FROM transfers WHERE chain = ? AND block = ? AND block >= 0 "
    "UNION SELECT identity FROM other_reports WHERE chain = ? AND block = ?"
)
_AT_HEIGHT = bulk.Query(
    "SELECT content FROM transfers WHERE chain = ? AND block = ? AND block >= 0"
)
_WITHDRAWN_BLOCKS = bulk.Query("SELECT hash, chain FROM withdrawn_blocks WHERE hash {keys}")
_RESTORE_BLOCK = bulk.Query("DELETE FROM withdrawn_blocks WHERE chain = ? AND hash {keys}")
_NEWEST = (
    "SELECT content FROM (SELECT content FROM transfers WHERE {} ORDER BY time DESC LIMIT ?) s"
)
_LATEST = bulk.Query(
    " UNION ".join(_NEWEST.format(f"{side} = ? AND time <= ?") for side in ("sender", "payee"))
)

_decode = msgspec.json.Decoder(Transfer).decode
_encode = msgspec.json.Encoder().encode

# A transfer's best report from each block, by that block's number and hash.
_Reports = dict[tuple[int, str], Report]


class Row(NamedTuple):
    """A report, ready to be stored. Making it needs no lock."""

    identity: str
    time: int
    sender: str
    payee: str
    chain: str
    block: int
    content: str
    transfer: Transfer

    @classmethod
    def of(cls, transfer: Transfer) -> "Row":
        # Chains keep time in seconds. A source's finer digits would only split a moment.
        if transfer.time % SECOND:
            transfer = transfer._replace(time=transfer.time - transfer.time % SECOND)
        sender, payee = accounts.of_parties(transfer)
        identity, content = transfer.identity.hex(), _encode(transfer).decode()
        block = _NO_BLOCK if transfer.block is None else transfer.block
        return cls(identity, transfer.time, sender, payee, transfer.chain, block, content, transfer)


class Change(NamedTuple):
    # How many transfers were new.
    added: int
    # By identity, the report that stands now; None for a transfer that has left the chain.
    standing: dict[str, Transfer | None]
    # The reports that began to count, and those that ceased to.
    entered: list[Row]
    left: list[Row]


def record(connection: sa.Connection, rows: Sequence[Row]) -> Change:
    """The caller holds the ledger."""
    known, before = _reports_of(connection, [row.identity for row in rows])
    hashes = list({row.transfer.block_hash for row in rows} - {""})
    withdrawn = set(_WITHDRAWN_BLOCKS.rows(connection, keys=hashes))
    # Nearly every report is the first of its transfer, or repeats the one that stands.
    first: dict[str, Row] = {}
    contested: dict[str, _Reports] = {}
    for row in rows:
        identity, transfer = row.identity, row.transfer
        gone = (transfer.block_hash, row.chain) in withdrawn
        if identity not in contested:
            if identity in first:
                earlier = first.pop(identity).transfer
                contested[identity] = {_block_of(earlier): Report(earlier)}
            elif identity in known or gone:
                contested[identity] = dict(known.get(identity, {}))
            else:
                first[identity] = row
                continue
        own, block = contested[identity], _block_of(transfer)
        rivals = [own[block].transfer] if block in own else []
        own[block] = Report(reports.best([transfer, *rivals]), gone)

    change = _store(connection, contested, known, before)
    bulk.insert_rows(connection, tables.transfers, _COLUMNS, [row[:-1] for row in first.values()])
    change.entered.extend(first.values())
    change.standing.update({identity: row.transfer for identity, row in first.items()})
    return change._replace(added=change.added + len(first))


def mark_block(
    connection: sa.Connection, chain: str, block: int, block_hash: str, *, withdrawn: bool
) -> Change:
    """Where either gives no hash, a report is of this block if it has its number."""
    found = _IN_BLOCK.rows(connection, chain, block, chain, block)
    known, before = _reports_of(connection, [identity for (identity,) in found])
    marked = {identity: dict(own) for identity, own in known.items()}
    hashes = {block_hash}
    for own in marked.values():
        for (number, own_hash), report in own.items():
            if number == block and (not block_hash or own_hash in ("", block_hash)):
                own[number, own_hash] = report._replace(withdrawn=withdrawn)
                hashes.add(own_hash)
    hashes.discard("")
    _RESTORE_BLOCK.rows(connection, chain, keys=list(hashes))
    if withdrawn:
        rows: bulk.Tuples = [(own_hash, chain) for own_hash in hashes]
        bulk.insert_rows(connection, tables.withdrawn_blocks, ("hash", "chain"), rows)
    return _store(connection, marked, known, before)


def standing(connection: sa.Connection, identities: Collection[str]) -> dict[str, Transfer]:
    found = _STANDING.rows(connection, keys=list(identities))
    return {identity: _decode(content) for identity, content in found}


def withdrawn_among(connection: sa.Connection, identities: Collection[str]) -> set[str]:
    """The transfers that were known, and have left the chain."""
    known = {identity for identity, _, _ in _OTHERS.rows(connection, keys=list(identities))}
    return known - standing(connection, known).keys()


def blocks_at(connection: sa.Connection, chain: str, block: int) -> set[str]:
    """The hashes that the transfers which count give for the block with this number."""
    found = _AT_HEIGHT.rows(connection, chain, block)
    return {_decode(content).block_hash for (content,) in found} - {""}


def is_block_withdrawn(connection: sa.Connection, chain: str, block_hash: str) -> bool:
    return (block_hash, chain) in _WITHDRAWN_BLOCKS.rows(connection, keys=[block_hash])


def latest(
    connection: sa.Connection, own: Iterable[str], limit: int, until: int = END_OF_TIME
) -> list[Transfer]:
    """Of all these accounts, newest first."""
    found = {
        _decode(content)
        for account in own
        for (content,) in _LATEST.rows(connection, account, until, limit, account, until, limit)
    }
    return sorted(found, key=lambda transfer: transfer.order, reverse=True)[:limit]


def _reports_of(
    connection: sa.Connection, identities: list[str]
) -> tuple[dict[str, _Reports], dict[str, Transfer]]:
    """Every report of those transfers that are known, and the ones that stand."""
    known: dict[str, _Reports] = defaultdict(dict)
    counted = standing(connection, identities)
    for identity, transfer in counted.items():
        known[identity][_block_of(transfer)] = Report(transfer)
    for identity, content, withdrawn in _OTHERS.rows(connection, keys=identities):
        transfer = _decode(content)
        known[identity][_block_of(transfer)] = Report(transfer, bool(withdrawn))
    return dict(known), counted


def _store(
    connection: sa.Connection,
    now: Mapping[str, _Reports],
    known: Mapping[str, _Reports],
    before: Mapping[str, Transfer],
) -> Change:
    standing_now = {identity: reports.standing(own.values()) for identity, own in now.items()}
    changed = [identity for identity, own in now.items() if own != known.get(identity)]
    replaced = [identity for identity in changed if standing_now[identity] != before.get(identity)]
    left = [Row.of(before[identity]) for identity in replaced if identity in before]
    entered = [Row.of(new) for identity in replaced if (new := standing_now[identity])]
    others: bulk.Tuples = [
        (identity, *block, transfer.chain, withdrawn, _encode(transfer).decode())
        for identity in changed
        for block, (transfer, withdrawn) in now[identity].items()
        if transfer != standing_now[identity]
    ]
    _FORGET.rows(connection, keys=[row.identity for row in left])
    _FORGET_OTHERS.rows(connection, keys=[identity for identity in changed if identity in known])
    bulk.insert_rows(connection, tables.transfers, _COLUMNS, [row[:-1] for row in entered])
    bulk.insert_rows(connection, tables.other_reports, _OTHER_COLUMNS, others)
    return Change(len(now.keys() - known.keys()), standing_now, entered, left)


def _block_of(transfer: Transfer) -> tuple[int, str]:
    return _NO_BLOCK if transfer.block is None else transfer.block, transfer.block_hash
