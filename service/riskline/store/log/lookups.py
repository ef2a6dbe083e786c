"""Finds records by a term. Commits index nothing: sorted runs follow them, behind a watermark.

A run is written once, in pages by the first bits of the hash. Readers take one page of each run,
and scan the short tail of records that no run covers yet.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from riskline.store.backends import bulk
from riskline.store.backends.database import Database
from riskline.store.log import tables, terms

_POSTING = np.dtype([("term", "<u4"), ("place", "<i8")])
_PAGE_BITS = 8
# A page's id is its run's position, then its number.
_NUMBER_BITS = 12
# Runs merge up to this size, which bounds the time that a merge holds the write lock.
_LARGEST_RUN = 1 << 18
_LONGEST_TAIL_RECORDS, _LONGEST_TAIL_TERMS = 128, 8192
_RECORDS_PER_STEP = 1024

_RUNS = bulk.Query("SELECT position, size FROM lookup_runs ORDER BY position")
_PAGES = bulk.Query("SELECT postings FROM lookup_pages WHERE id {keys}")
_TAIL = bulk.Query(
    "SELECT position, place, terms FROM calls WHERE position > ? ORDER BY position LIMIT ?"
)
_TAIL_SIZE = bulk.Query(
    "SELECT count(*), sum(length(terms)) / 5 FROM (SELECT terms FROM calls WHERE position > "
    "(SELECT coalesce(max(position), 0) FROM lookup_runs) LIMIT ?) AS tail"
)
_TERMS_AT = bulk.Query("SELECT terms FROM calls WHERE place = ?")
_PAGES_FROM = bulk.Query("SELECT postings FROM lookup_pages WHERE id >= ?")
_DROP_PAGES = bulk.Query("DELETE FROM lookup_pages WHERE id >= ?")
_DROP_RUNS = bulk.Query("DELETE FROM lookup_runs WHERE position >= ?")


class Move(NamedTuple):
    """A record's terms, before and after it was rewritten."""

    position: int
    place: int
    old: bytes
    new: bytes


def places(connection: sa.Connection, wanted: terms.Hashes) -> NDArray[np.int64]:
    """Of every record that has one of these hashes, in rising order."""
    # A writer on PostgreSQL reads outside a snapshot, and a merge would take its pages away.
    if not bulk.is_snapshot(connection):
        bulk.hold(connection, bulk.Lock.LOOKUPS, shared=True)
    runs = _RUNS.rows(connection)
    tail = _TAIL.rows(connection, runs[-1][0] if runs else 0, 2**62)
    numbers = {
        bits: set(_page_numbers(wanted, bits).tolist()) for bits in {_bits(s) for _, s in runs}
    }
    page_ids = [run << _NUMBER_BITS | n for run, size in runs for n in numbers[_bits(size)]]
    found = [_with(_postings(tail), wanted)]
    for part in bulk.in_parts(page_ids, 1000):
        found.append(_with(_joined(_PAGES.rows(connection, keys=part)), wanted))
    return np.unique(np.concatenate(found))


def index_step(database: Database) -> bool:
    """Covers the tail with a run, if it is long enough. Returns whether it did."""
    with database.read() as connection:
        [(records, size)] = _TAIL_SIZE.rows(connection, _LONGEST_TAIL_RECORDS)
    if due := records == _LONGEST_TAIL_RECORDS or (size or 0) >= _LONGEST_TAIL_TERMS:
        database.write(_add_run)
    return due


def amend(connection: sa.Connection, moves: Sequence[Move], unwanted: terms.Hashes) -> None:
    """Follows rewritten records, and drops what pruned ones left under the `unwanted` hashes."""
    bulk.hold(connection, bulk.Lock.LOOKUPS)
    runs, pages = _RUNS.rows(connection), tables.lookup_pages
    doubtful, added = set(unwanted.tolist()), defaultdict[int, bulk.Tuples](list)
    for move in moves:
        old, new = _hashes_of(move.old), _hashes_of(move.new)
        doubtful |= old - new
        if run := next((run for run in runs if run[0] >= move.position), None):
            for term in new - old:
                added[_page_id(term, *run)].append((term, move.place))
    for page_id in sorted({_page_id(term, *run) for term in doubtful for run in runs} | {*added}):
        old_postings = _joined(_PAGES.rows(connection, keys=[page_id])).tolist()
        postings = added[page_id] + [
            (term, place)
            for term, place in old_postings
            if term not in doubtful
            or any(term in _hashes_of(own) for (own,) in _TERMS_AT.rows(connection, place))
        ]
        if postings != old_postings:
            connection.execute(sa.delete(pages).where(pages.c.id == page_id))
            content = np.array(postings, _POSTING).tobytes()
            connection.execute(sa.insert(pages).values(id=page_id, postings=content))


def _hashes_of(stored: bytes) -> set[int]:
    return set(np.frombuffer(terms.hashes_in(stored), "<u4").tolist())


def _page_id(term: int, position: int, size: int) -> int:
    return position << _NUMBER_BITS | term >> 32 - _bits(size)


def _add_run(connection: sa.Connection) -> None:
    bulk.hold(connection, bulk.Lock.LOOKUPS)
    runs = _RUNS.rows(connection)
    if not (tail := _TAIL.rows(connection, runs[-1][0] if runs else 0, _RECORDS_PER_STEP)):
        return
    postings, position = _postings(tail), tail[-1][0]
    size, first = len(postings), None
    while runs and runs[-1][1] <= 2 * size and runs[-1][1] + size <= _LARGEST_RUN:
        first, size = runs[-1][0], size + runs.pop()[1]
    if first is not None:
        merged = _joined(_PAGES_FROM.rows(connection, first << _NUMBER_BITS))
        postings = np.concatenate([merged, postings])
        _DROP_PAGES.rows(connection, first << _NUMBER_BITS)
        _DROP_RUNS.rows(connection, first)

    numbers = _page_numbers(postings["term"], _bits(size))
    content = postings.take(numbers.argsort(kind="stable")).tobytes()
    ends = (np.bincount(numbers).cumsum() * _POSTING.itemsize).tolist()
    pages: bulk.Tuples = [
        (position << _NUMBER_BITS | number, content[start:end])
        for number, (start, end) in enumerate(zip([0, *ends], ends, strict=False))
        if end > start
    ]
    bulk.insert_rows(connection, tables.lookup_pages, ("id", "postings"), pages)
    bulk.insert_rows(connection, tables.lookup_runs, ("position", "size"), [(position, size)])


def _bits(size: int) -> int:
    return min(max(size.bit_length() - _PAGE_BITS, 0), _NUMBER_BITS)


def _page_numbers(hashes: terms.Hashes, bits: int) -> NDArray[np.uint16]:
    return (hashes >> 16 >> 16 - bits).astype(np.uint16)


def _postings(tail: bulk.Tuples) -> NDArray[np.void]:
    hashes = [terms.hashes_in(stored) for _, _, stored in tail]
    postings = np.empty(sum(map(len, hashes)) // 4, _POSTING)
    postings["term"] = np.frombuffer(b"".join(hashes), "<u4")
    postings["place"] = np.repeat([row[1] for row in tail], [len(own) // 4 for own in hashes])
    return postings


def _joined(pages: bulk.Tuples) -> NDArray[np.void]:
    return np.frombuffer(b"".join(page for (page,) in pages), _POSTING)


def _with(postings: NDArray[np.void], wanted: terms.Hashes) -> NDArray[np.int64]:
    return postings["place"][terms.among(postings["term"], wanted)]
