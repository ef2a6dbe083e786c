"""What ethereum-etl's rows leave to one another: times, hashes, and whether a call failed."""

from dataclasses import dataclass, field

from riskline.domain.addresses import folded
from riskline.domain.chains import ETHEREUM
from riskline.files.transfers import amounts, words
from riskline.files.transfers.cells import Layout, Origin, Row
from riskline.files.transfers.families import etl

# A stream gives a block's rows together.
_RECENT_BLOCKS = 200
_MOST_TRANSACTIONS = 1 << 20


@dataclass(slots=True)
class _Block:
    time: str = ""
    # A bit for each transaction whose success or failure is known.
    told: int = 0
    # By position.
    hashes: dict[int | None, str] = field(default_factory=dict)
    # These two go by the transaction's hash, or by its position where a row has none.
    failed_calls: set[tuple[object, tuple[str, ...]]] = field(default_factory=set)
    created: dict[object, str] = field(default_factory=dict)


def lacks_hash(row: Row, layout: Layout) -> bool:
    """Geth's traces have none. Nor has a reward, which needs none."""
    return layout.mapper is etl.trace and not row.hash and bool(row.position)


def needs_others(row: Row, layout: Layout) -> bool:
    if layout.origin is not Origin.ETL or not layout.has_transfers:
        return False
    return not (row.time and row.hash and (row.succeeded or layout.mapper is etl.token))


class Joins:
    def __init__(self, *, recent_only: bool, keep_hashes: bool) -> None:
        """Hashes alone take memory for each transaction; the rest takes it for each block."""
        self._recent_only = recent_only
        self._keep_hashes = keep_hashes
        self._blocks: dict[tuple[str, int | None], _Block] = {}

    def learn_time(self, chain: str, block: int | None, time: str) -> None:
        if time and block is not None:
            self._block(chain, block).time = time

    def learn(self, row: Row, layout: Layout, chain: str) -> None:
        if (number := amounts.whole("block", row.block)) is None:
            return
        block = self._block(chain, number)
        block.time = row.time or block.time
        if layout.mapper in (etl.block, etl.token):
            return
        position = amounts.whole("position", row.position)
        if row.hash and self._keep_hashes and position is not None:
            block.hashes[position] = row.hash
        is_trace = layout.mapper is etl.trace
        transaction, path = folded(row.hash) or position, etl.call_path(row)
        if transaction is None:
            return
        if words.failed(row):
            block.failed_calls.add((transaction, path))
        if path:
            return
        if (is_trace or row.succeeded) and position is not None and position < _MOST_TRANSACTIONS:
            block.told |= 1 << position
        if created := row.recipient if row.type.startswith("create") else row.created:
            block.created[transaction] = created

    def completed(self, row: Row, layout: Layout, chain: str) -> Row:
        block = self._blocks.get((chain or ETHEREUM, amounts.whole("block", row.block)))
        if block is None or not layout.has_transfers:
            return row
        if layout.mapper is etl.token:
            return row if row.time else row._replace(time=block.time)
        position = amounts.whole("position", row.position)
        hash_ = row.hash or block.hashes.get(position, "")
        names, path = (folded(hash_), position), etl.call_path(row)
        succeeded = row.succeeded
        # A call that fails undoes those that it made.
        above = ((name, path[:depth]) for name in names for depth in range(len(path) + 1))
        if block.failed_calls and not block.failed_calls.isdisjoint(above):
            succeeded = "0"
        elif not succeeded and position is not None and block.told >> position & 1:
            succeeded = "1"
        created = "" if path else block.created.get(names[0]) or block.created.get(position, "")
        return row._replace(
            hash=hash_,
            time=row.time or block.time,
            succeeded=succeeded,
            created=row.created or created,
        )

    def _block(self, chain: str, number: int) -> _Block:
        key = chain or ETHEREUM, number
        if key not in self._blocks:
            if self._recent_only and len(self._blocks) >= _RECENT_BLOCKS:
                del self._blocks[next(iter(self._blocks))]
            self._blocks[key] = _Block()
        return self._blocks[key]
