"""Transfers, read from the files that people hold."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path

from riskline.domain.transfers import Transfer, checked
from riskline.files import numbers
from riskline.files.table import Table


def read_transfers(
    paths: Sequence[Path], *, tell: Callable[[str], None]
) -> Iterator[list[Transfer]]:
    for path in paths:
        table = Table(path)
        wanted = "hash", "timestamp", "sender", "recipient", "amount", "block", "failed"
        names = list(filter(table.has, wanted))
        seen: Counter[str] = Counter()
        for chunk in table.chunks(names):
            cells = [numbers.to_text(column).fill_null("").to_pylist() for column in chunk.columns]
            rows = (dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True))
            yield [_transfer(row, seen) for row in rows]


def _transfer(row: dict[str, str], seen: Counter[str]) -> Transfer:
    hash_, occurrence = row.get("hash"), 0
    if not hash_:
        hash_ = hashlib.sha256(repr(row).encode()).hexdigest()[:32]
        occurrence = seen[hash_]
        seen[hash_] += 1
    return checked(
        Transfer(
            hash_,
            int(row["timestamp"]) * 10**6,
            row["sender"],
            row["recipient"],
            int(Decimal(row["amount"]).scaleb(18)),
            block=int(row["block"]) if row.get("block") else None,
            occurrence=occurrence,
            failed=row.get("failed") == "true",
        )
    )
