"""Training from a user's table and histories, and finding their test rows again later."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from riskline.bundle.folder import Bundle
from riskline.bundle.schema import Schema
from riskline.domain.arrays import Indices
from riskline.domain.errors import InvalidInputError
from riskline.files.decimal_mark import DecimalMark
from riskline.training import pipeline
from riskline.training.dataset import Dataset, read_dataset
from riskline.training.graphs.graph import Graph
from riskline.training.histories import read_histories, totals_schema
from riskline.training.labelled_addresses import HistoryFiles
from riskline.training.leaks import leak_warnings
from riskline.training.moments import habits_schema, one_per_address, read_moments
from riskline.training.progress import Advance
from riskline.training.recipe import DataRecipe, Recipe
from riskline.training.splits import (
    PARTS,
    Split,
    SplitChoice,
    check_classes,
    check_parts,
    check_test_rows,
    imbalance_warnings,
    split_rows,
)

# In a retrained bundle's manifest: digests of the test rows that it learned of through a verdict.
TOUCHED_TEST_ROWS = "touched_test_rows"

_OTHER_FILE = (
    "This is not the file that the model was trained on. If the model has seen any of these rows, "
    "its figures are too good."
)
_OTHER_SPLIT = (
    "The model was trained on another split of this file ({}), so these rows include some that it "
    "has seen, and its figures are too good. Give the --splits and --split of its training, if any."
)
# A manifest has these digests for each source, under that source's prefix.
_DIGESTS = "data_digest", "train_digest"
_TABLE, _HISTORIES = "", "histories_"


class Sources(NamedTuple):
    """A table, or transfers with their labelled addresses, or both."""

    table: Path | None = None
    choice: SplitChoice | None = None
    decimal: DecimalMark | None = None
    transfers: Sequence[Path] = ()
    addresses: Path | None = None
    # How to read the transfers.
    wei: bool = False
    chain: str = ""

    @property
    def name(self) -> str:
        return " and ".join(path.name for path in (self.table, self.addresses) if path)


class HeldOut(NamedTuple):
    test: Dataset
    # Known only where the file holds them; the methods for comparison are fitted on these.
    split: Split | None
    description: str
    warnings: list[str]
    # For a graph model: what is connected to the test nodes, and their places in it.
    surroundings: tuple[Graph, Indices] | None = None
    # Of each source and its train part, as a manifest keeps them.
    digests: Mapping[str, str] = MappingProxyType({})


class _Source(NamedTuple):
    rows: Dataset
    split: Split
    # Whether the user gave the parts.
    has_parts: bool


def train_from_files(
    recipe: Recipe, sources: Sources, seed: int, tell: Callable[[str], None], advance: Advance
) -> pipeline.Trained:
    _check_sources(recipe.data, sources)
    advance("Reading", 0)
    notes: list[str] = []
    table = None
    read: dict[str, _Source] = {}
    if sources.table:
        table = read_dataset(sources.table, recipe.data, notes, sources.decimal)
        drop_repeats = recipe.data.drop_repeats
        split = split_rows(table, sources.choice, seed, notes, drop_repeats=drop_repeats)
        read[_TABLE] = _Source(table, split, sources.choice is not None)
    if sources.addresses:
        own_schema = habits_schema if recipe.data.moments else totals_schema
        schema = table.schema if table else own_schema(recipe.data)
        read[_HISTORIES] = _histories(sources, recipe.data, schema, table, seed, notes)
    rows = reduce(Dataset.followed_by, (source.rows for source in read.values()))
    check_classes(one_per_address(rows))
    split = reduce(Split.followed_by, (source.split for source in read.values()))
    train, validation, test = map(one_per_address, split[:3])
    counted = Split(train, validation, test, split.description)
    check_parts(counted)
    notes += imbalance_warnings(counted)
    # A recipe that lists its features has already been written around the leaks of its data.
    if recipe.data.features is None and not recipe.data.moments:
        notes += leak_warnings(split)
    for note in notes:
        tell(note)
    # Only the features that the model keeps, since a later file need hold no others.
    kept = pipeline.apply_filter(recipe, split).train.schema.names
    provenance = _digests(read, kept)
    return pipeline.train(recipe, split, seed, provenance=provenance, notes=notes, advance=advance)


def held_out_rows(
    bundle: Bundle,
    sources: Sources,
    overrides: dict[str, str | None],
    *,
    always_split: bool = False,
) -> HeldOut:
    """Data other than training's is all test rows, unless it has parts or `always_split` is set."""
    training: dict[str, Any] = bundle.manifest.training
    schema, recipe = bundle.manifest.inputs, Recipe.model_validate(training["recipe"])
    columns = recipe.data.model_copy(update={k: v for k, v in overrides.items() if v})
    _check_sources(columns, sources)
    seed, table = training["seed"], None
    warnings: list[str] = []
    read: dict[str, _Source] = {}
    if sources.table:
        # A column named now must be there; one remembered from training may have gone.
        optional = {role for role in ("id", "time", "group") if not overrides.get(f"{role}_column")}
        table = read_dataset(sources.table, columns, [], sources.decimal, schema, optional=optional)
        whole, known = table, always_split or table.digest() == training.get("data_digest")
        if known and sources.choice is None and recipe.filter and columns.drop_repeats:
            # Repeats were judged on all the columns, before the filter.
            whole = read_dataset(sources.table, columns, [], sources.decimal, optional=optional)
        split = split_rows(whole, sources.choice, seed, [], drop_repeats=columns.drop_repeats)
        read[_TABLE] = _Source(table, split.keep_features(schema.names), bool(sources.choice))
    if sources.addresses:
        read[_HISTORIES] = _histories(sources, columns, schema, table, seed, warnings)

    digests, tests, splits, descriptions = _digests(read, schema.names), [], [], []
    for prefix, (rows, split, has_parts) in read.items():
        same_rows, same_train = (digests[prefix + k] == training.get(prefix + k) for k in _DIGESTS)
        if same_rows or has_parts or always_split:
            splits.append(
                split._replace(test=split.test.without(training.get(TOUCHED_TEST_ROWS, ())))
            )
            check_test_rows(splits[-1])
            tests.append(splits[-1].test)
            descriptions.append(f"test rows ({split.description})")
        else:
            tests.append(rows)
            descriptions.append("all rows")
        if not same_train:
            warnings.append(_OTHER_SPLIT.format(training["split"]) if same_rows else _OTHER_FILE)
    return HeldOut(
        reduce(Dataset.followed_by, tests),
        reduce(Split.followed_by, splits) if len(splits) == len(read) else None,
        " and ".join(descriptions),
        list(dict.fromkeys(warnings)),
        digests=digests,
    )


def missing_sources(bundle: Bundle, sources: Sources) -> list[str]:
    """The options for what the model learnt from and `sources` lacks."""
    options = {
        "--data": (_TABLE, sources.table),
        "--transfers and --addresses": (_HISTORIES, sources.addresses),
    }
    return [
        option
        for option, (prefix, given) in options.items()
        if not given and prefix + _DIGESTS[0] in bundle.manifest.training
    ]


def _check_sources(recipe: DataRecipe, sources: Sources) -> None:
    if recipe.moments and sources.table:
        raise InvalidInputError(
            "a model of habits takes its rows from histories; give --transfers and --addresses, "
            "and leave out --data"
        )


def _histories(
    sources: Sources,
    recipe: DataRecipe,
    schema: Schema,
    table: Dataset | None,
    seed: int,
    notes: list[str],
) -> _Source:
    assert sources.addresses is not None
    files = HistoryFiles(
        sources.transfers, sources.addresses, sources.wei, sources.chain, sources.decimal
    )
    if recipe.moments:
        rows, parts = read_moments(files, recipe, schema, notes)
    else:
        # An address in both sources could be trained on in one and tested on in the other.
        taken = () if table is None or table.ids is None else table.ids
        rows, parts = read_histories(files, recipe, schema, notes, taken)
    if parts is None:
        return _Source(rows, split_rows(rows, None, seed, notes, drop_repeats=False), False)
    train, validation, test = (rows.take(np.flatnonzero(parts == name)) for name in PARTS)
    description = f"the parts in {sources.addresses.name}"
    return _Source(rows, Split(train, validation, test, description), True)


def _digests(read: dict[str, _Source], names: tuple[str, ...]) -> dict[str, str]:
    return {
        prefix + key: rows.keep_features(names).digest()
        for prefix, source in read.items()
        for key, rows in zip(_DIGESTS, (source.rows, source.split.train), strict=True)
    }
