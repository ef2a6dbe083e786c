"""A list of labelled addresses, with each one's history."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from riskline.domain import reports
from riskline.domain.addresses import folded
from riskline.domain.arrays import Bools, Indices
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import Transfer
from riskline.files.decimal_mark import DecimalMark
from riskline.files.table import Table
from riskline.files.transfers import read_transfers
from riskline.training.dataset import Texts, parsed_labels
from riskline.training.recipe import DataRecipe
from riskline.training.splits import PARTS


class HistoryFiles(NamedTuple):
    transfers: Sequence[Path]
    addresses: Path
    wei: bool = False
    chain: str = ""
    decimal: DecimalMark | None = None


class LabelledAddresses(NamedTuple):
    path: Path
    addresses: list[str]
    labels: Bools
    # Where the list has these columns.
    parts: Texts | None
    sources: Texts | None
    # Each transfer once, in order.
    histories: list[list[Transfer]]

    def usable(self, reasons: list[tuple[Bools, str]], notes: list[str]) -> Indices:
        """Those in a known part, to which none of the `reasons` for leaving one out applies."""
        if self.parts is not None:
            strays = (part for part in Counter(self.parts) if part not in PARTS)
            reasons = [(self.parts == p, f"have the part {quoted(p)}") for p in strays] + reasons
        kept = np.ones(len(self.addresses), bool)
        for unwanted, reason in reasons:
            if count := int((unwanted & kept).sum()):
                notes.append(f"Left out {count:,} addresses that {reason}.")
                kept &= ~unwanted
                if not kept.any():
                    raise InvalidInputError(
                        f"no address in {self.path} is left, since {count:,} {reason}; list others"
                    )
        return np.flatnonzero(kept)


def read_labelled(files: HistoryFiles, recipe: DataRecipe, notes: list[str]) -> LabelledAddresses:
    table = Table(files.addresses)
    columns = {"address": "address"}
    if len(table.names) > 1:
        columns["label"] = "label" if table.has("label") else recipe.label_column
    columns |= {name: name for name in ("part", "source") if table.has(name)}
    chunks = list(table.rows((), list(columns.values())))
    notes += sorted(table.source.notes)
    positions = [position for chunk in chunks for position in chunk.positions]
    cells = {
        role: np.array([cell.strip() for chunk in chunks for cell in chunk.texts[column]], object)
        for column, role in enumerate(columns)
    }
    first_rows: dict[str, int] = {}
    for row, address in enumerate(map(folded, cells["address"])):
        if first_rows.setdefault(address, row) != row:
            raise table.error(positions[row], "this address is listed twice; keep one", address)
    if "label" in cells:
        labels = parsed_labels(cells["label"], recipe.illicit, table, positions)
    else:
        labels = np.ones(len(positions), bool)
        notes.append(
            f"{files.addresses.name} has no labels, so all its addresses count as illicit."
        )
    parts = np.array([p.casefold() for p in cells["part"]], object) if "part" in cells else None
    return LabelledAddresses(
        path=files.addresses,
        addresses=list(first_rows),
        labels=labels,
        parts=parts,
        sources=cells.get("source"),
        histories=_histories(files, first_rows, notes),
    )


def _histories(
    files: HistoryFiles, addresses: Collection[str], notes: list[str]
) -> list[list[Transfer]]:
    histories: dict[str, dict[bytes, Transfer]] = {address: {} for address in addresses}
    batches = read_transfers(
        files.transfers, tell=notes.append, wei=files.wei, decimal=files.decimal, chain=files.chain
    )
    for transfers in batches:
        for transfer in transfers:
            for party in {transfer.sender, transfer.payee} & histories.keys():
                history, identity = histories[party], transfer.identity
                earlier = history.get(identity)
                history[identity] = reports.best([earlier, transfer]) if earlier else transfer
    return [sorted(own.values(), key=lambda transfer: transfer.order) for own in histories.values()]
