"""Labelled addresses as rows of habits, at moments when they paid.

Every address gives the same number of rows, so all weigh alike in every figure.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from riskline.bundle.schema import Feature, Schema
from riskline.domain.arrays import Float32s
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.habits import NAMES
from riskline.domain.transfers import END_OF_TIME, Transfer
from riskline.files import headers
from riskline.ledger.habits import Habits
from riskline.training.dataset import Dataset, Moment, Texts
from riskline.training.labelled_addresses import HistoryFiles, read_labelled
from riskline.training.recipe import DataRecipe

# The share of illicit moments that may come before their era.
_BEFORE_THE_ERA = 0.1
_MOST_REPEATS = 5


def habits_schema(recipe: DataRecipe) -> Schema:
    names = NAMES if recipe.features is None else tuple(map(headers.canonical, recipe.features))
    if others := [name for name in names if name not in NAMES]:
        raise InvalidInputError(
            f"feature {quoted(others[0])} is not a habit; keep data.features to those in "
            "docs/deposit-model.md"
        )
    return Schema(features=tuple(Feature(name=name) for name in names), id_column="address")


def read_moments(
    files: HistoryFiles, recipe: DataRecipe, schema: Schema, notes: list[str]
) -> tuple[Dataset, Texts | None]:
    """`recipe.moments` rows for each address, and their parts if the list gives them."""
    assert recipe.moments is not None
    listed = read_labelled(files, recipe, notes)
    found = [
        list(_moments(address, history, recipe.moments))
        for address, history in zip(listed.addresses, listed.histories, strict=True)
    ]
    idle = np.array([not own for own in found], bool)
    kept = listed.usable([(idle, "made no payment of value in a known asset")], notes)
    moments = [moment for index in kept for moment in found[index]]
    owners = kept.repeat(recipe.moments)
    features = habit_columns([habits.values(payment) for habits, payment in moments], schema)
    addresses = np.array(listed.addresses, object)[owners]
    rows = Dataset(
        schema,
        features,
        listed.labels[owners],
        blank=np.zeros(features.shape, bool),
        ids=addresses,
        groups=addresses,
        moments=np.fromiter(moments, object),
        sources=None if listed.sources is None else listed.sources[owners],
    )
    return rows, None if listed.parts is None else listed.parts[owners]


def habit_columns(values: list[list[float]], schema: Schema) -> Float32s:
    columns = [NAMES.index(name) for name in schema.names]
    return np.ascontiguousarray(np.array(values, np.float32)[:, columns])


def one_per_address(rows: Dataset) -> Dataset:
    """For counting, since an address's moments are not separate evidence. Other rows all stay."""
    if rows.moments is None or rows.groups is None:
        return rows
    return rows.take(np.sort(np.unique(rows.groups, return_index=True)[1]))


def against_the_calendar(rows: Dataset) -> Dataset:
    """For fitting. Where licit moments are scarce in the illicit ones' era, they are repeated.

    Otherwise a model takes whatever is new in that era for fraud.
    """
    if rows.moments is None or not rows.labels.any():
        return rows
    # Analysts' verdicts have no moment, and are of today.
    times = np.array([own.payment.time if own else END_OF_TIME for own in rows.moments])
    in_era = times >= np.quantile(times[rows.labels], _BEFORE_THE_ERA)
    licit, illicit = in_era & ~rows.labels, in_era & rows.labels
    repeats = min(max(illicit.sum() // max(licit.sum(), 1), 1), _MOST_REPEATS)
    return rows.take(np.arange(len(rows)).repeat(np.where(licit, repeats, 1)))


def chains_of(rows: Dataset) -> tuple[str, ...] | None:
    if rows.moments is None:
        return None
    return tuple(sorted({moment.payment.chain for moment in rows.moments if moment}))


def _moments(address: str, history: list[Transfer], count: int) -> Iterator[Moment]:
    """Evenly spaced among its payments, which repeat if it made fewer than `count`."""
    by_chain = {chain: Habits(address, chain) for chain in {one.chain for one in history}}
    payments = [place for place, one in enumerate(history) if by_chain[one.chain].is_moment(one)]
    if not payments:
        return
    chosen = Counter(payments[(2 * n + 1) * len(payments) // (2 * count)] for n in range(count))
    for place, transfer in enumerate(history[: max(chosen) + 1]):
        habits = by_chain[transfer.chain]
        if place in chosen:
            yield from [Moment(habits.copy_for(transfer), transfer)] * chosen[place]
        habits.add(transfer)
