"""Labelled addresses as rows of totals, from their transfers."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from riskline.bundle.schema import Feature, Schema
from riskline.domain import reports
from riskline.domain.addresses import folded
from riskline.domain.arrays import Bools, Float32s
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.totals import NAMES
from riskline.domain.transfers import Transfer
from riskline.files import headers
from riskline.files.table import Table
from riskline.files.transfers import read_transfers
from riskline.ledger.totals import Totals
from riskline.training.dataset import Dataset, Texts, parsed_labels
from riskline.training.recipe import LONGEST_BEGINNING, DataRecipe
from riskline.training.splits import PARTS


def totals_schema(recipe: DataRecipe) -> Schema:
    names = NAMES if recipe.features is None else map(headers.canonical, recipe.features)
    features = tuple(Feature(name=name, fill=recipe.fill_of(name)) for name in names)
    return Schema(features=features, id_column="address")


def read_histories(
    transfers: Sequence[Path],
    addresses: Path,
    recipe: DataRecipe,
    schema: Schema,
    notes: list[str],
    taken: Iterable[str] = (),
) -> tuple[Dataset, Texts | None]:
    """A row for each address but those `taken`, and its part if the list gives one."""
    if others := [name for name in schema.names if name not in NAMES]:
        raise InvalidInputError(
            f"feature {quoted(others[0])} is not among the totals that transfers give; "
            "keep to those in the recipe's data.features, or leave out --transfers"
        )
    listed, labels, parts = _read_addresses(addresses, recipe, notes)
    histories = _histories(transfers, listed, notes)
    whole, beginnings = zip(*(_totals(one, histories[one].values()) for one in listed), strict=True)

    reasons = [
        (np.array([not len(one) for one in beginnings]), "have no transfer in these files"),
        (np.isin(listed, list(map(folded, taken))), "are also rows of --data"),
    ]
    if parts is not None:
        strays = (part for part in Counter(parts) if part not in PARTS)
        reasons[:0] = [(parts == part, f"have the part {quoted(part)}") for part in strays]
    kept = np.ones(len(listed), bool)
    for unwanted, reason in reasons:
        if count := int((unwanted & kept).sum()):
            notes.append(f"Left out {count:,} addresses that {reason}.")
            kept &= ~unwanted
            if not kept.any():
                raise InvalidInputError(
                    f"no address in {addresses} is left, since {count:,} {reason}; list others"
                )
    features = _columns(np.array(whole), schema)
    rows = Dataset(
        schema,
        features,
        labels,
        blank=np.zeros(features.shape, bool),
        ids=np.array(listed, object),
        beginnings=np.fromiter(beginnings, object),
    )
    return rows.take(np.flatnonzero(kept)), None if parts is None else parts[kept]


def history_lengths(rows: Dataset) -> np.ndarray:
    """0 for a table's row, and at most LONGEST_BEGINNING."""
    if rows.beginnings is None:
        return np.zeros(len(rows), int)
    return np.array([0 if one is None else len(one) for one in rows.beginnings], int)


def at_least(rows: Dataset, length: int) -> Dataset:
    return rows.take(np.flatnonzero(history_lengths(rows) >= length))


def cut_short(rows: Dataset, length: int) -> Dataset:
    """The addresses that have that many transfers, as they stood after them."""
    rows = at_least(rows, length)
    if rows.beginnings is None or not len(rows):
        return rows
    totals = np.array([beginning[length - 1] for beginning in rows.beginnings])
    return replace(rows, features=_columns(totals, rows.schema))


def _read_addresses(
    path: Path, recipe: DataRecipe, notes: list[str]
) -> tuple[list[str], Bools, Texts | None]:
    table = Table(path)
    columns = {"address": "address"}
    if len(table.names) > 1:
        columns["label"] = "label" if table.has("label") else recipe.label_column
    if table.has("part"):
        columns["part"] = "part"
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
        notes.append(f"{path.name} has no labels, so all its addresses count as illicit.")
    parts = np.array([p.casefold() for p in cells["part"]], object) if "part" in cells else None
    return list(first_rows), labels, parts


def _histories(
    paths: Sequence[Path], addresses: Collection[str], notes: list[str]
) -> dict[str, dict[bytes, Transfer]]:
    histories: dict[str, dict[bytes, Transfer]] = {address: {} for address in addresses}
    for transfers in read_transfers(paths, tell=notes.append):
        for transfer in transfers:
            for party in {transfer.sender, transfer.payee} & histories.keys():
                history, identity = histories[party], transfer.identity
                earlier = history.get(identity)
                history[identity] = reports.best([earlier, transfer]) if earlier else transfer
    return histories


def _totals(address: str, history: Iterable[Transfer]) -> tuple[list[float], Float32s]:
    """At the end, and after each of the first transfers."""
    ordered = sorted(history, key=lambda transfer: transfer.order)
    totals = Totals(address, ordered[0].chain) if ordered else Totals(address)
    beginning: list[list[float]] = []
    for transfer in ordered:
        totals.add(transfer)
        if len(beginning) < totals.length <= LONGEST_BEGINNING:
            beginning.append(totals.values())
    return totals.values(), np.array(beginning, np.float32)


def _columns(totals: np.ndarray, schema: Schema) -> Float32s:
    return np.ascontiguousarray(totals[:, [NAMES.index(name) for name in schema.names]], np.float32)
