"""The words that a decision is found by, as hashes that ignore letter case."""

import struct
import zlib
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from riskline.domain import addresses
from riskline.domain.batches import Details
from riskline.domain.decisions import Lineage, Screening

Hashes = NDArray[np.uint32]


def scored(address: str) -> str:
    """Finds the decisions that scored an address, and not those where it was the other party."""
    return f"\1{address}"


def spellings(term: str) -> list[str]:
    """A decision's terms are as its addresses and hash were written."""
    if term == scored(term[1:]):
        return list(map(scored, addresses.spellings(term[1:])))
    return addresses.spellings(term)


def citing(decision_id: str) -> str:
    return f"\2{decision_id}"


def beside_ids(screening: Screening | None, lineage: Lineage | None) -> list[str]:
    """A decision's terms beside its transaction id and its subject id."""
    found = list(map(citing, lineage.cited_decision_ids)) if lineage else []
    if screening:
        found.append(scored(screening.address))
        if transfer := screening.transfer:
            found += filter(None, (transfer.hash, transfer.sender, transfer.payee))
    return found


def of_rows(
    transaction_ids: list[str], subject_ids: list[str], details: Mapping[int, Details]
) -> bytes:
    """Every term's hash, and then the row of each."""
    texts, rows = list(transaction_ids), list(range(len(transaction_ids)))
    if any(subject_ids):
        texts += filter(None, subject_ids)
        rows += (row for row, subject in enumerate(subject_ids) if subject)
        padded = [row for row, subject in enumerate(subject_ids) if subject != subject.strip()]
        texts += (subject_ids[row].strip() for row in padded)
        rows += padded
    for row, own in details.items():
        if own.screening or own.lineage:
            texts += (found := beside_ids(own.screening, own.lineage))
            rows += [row] * len(found)
    return struct.pack(f"<{len(texts)}L", *_hashes(texts)) + bytes(rows)


def replaced(stored: bytes, row: int, texts: list[str]) -> bytes:
    """With these as all the terms of one row."""
    count = len(stored) // 5
    rows = np.frombuffer(stored, np.uint8, offset=4 * count)
    others = np.frombuffer(stored, "<u4", count)[rows != row]
    own = hashes(texts).astype("<u4").tobytes() if texts else b""
    return b"".join(
        [others.tobytes(), own, rows[rows != row].tobytes(), bytes([row]) * (len(own) // 4)]
    )


def hashes(texts: Iterable[str]) -> Hashes:
    return np.unique(np.array(list(_hashes(texts)), np.uint32))


def hashes_in(stored: bytes) -> bytes:
    return stored[: len(stored) // 5 * 4]


def rows_with(stored: bytes, wanted: Hashes) -> list[int]:
    """From the last row to the first."""
    count = len(stored) // 5
    found = among(np.frombuffer(stored, "<u4", count), wanted)
    return sorted(set(np.frombuffer(stored, np.uint8, offset=4 * count)[found].tolist()))[::-1]


def among(values: Hashes, wanted: Hashes) -> NDArray[np.bool_]:
    """`wanted` is sorted, and not empty."""
    return np.asarray(wanted.take(wanted.searchsorted(values), mode="clip") == values)


def _hashes(texts: Iterable[str]) -> Iterable[int]:
    # Stored hashes outlive releases, so this must not change.
    return map(zlib.crc32, "\0".join(texts).casefold().encode().split(b"\0"))
