"""Training from a user's file, and finding that file's test rows again later."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from riskline.bundle.folder import Bundle
from riskline.domain.arrays import Indices
from riskline.files.decimal_mark import DecimalMark
from riskline.training import pipeline
from riskline.training.dataset import Dataset, read_dataset
from riskline.training.graphs.graph import Graph
from riskline.training.leaks import leak_warnings
from riskline.training.progress import Advance
from riskline.training.recipe import Recipe
from riskline.training.splits import (
    Split,
    SplitChoice,
    check_classes,
    check_parts,
    check_test_rows,
    split_rows,
)

# In a retrained bundle's manifest: digests of the test rows that it learned of through a verdict.
TOUCHED_TEST_ROWS = "touched_test_rows"

_OTHER_FILE = (
    "This is not the file that the model was trained on. If the model has seen any of these rows, "
    "its figures are too good."
)


class HeldOut(NamedTuple):
    test: Dataset
    # Known only where the file holds them; the methods for comparison are fitted on these.
    split: Split | None
    description: str
    warnings: list[str]
    # For a graph model: what is connected to the test nodes, and their places in it.
    surroundings: tuple[Graph, Indices] | None = None
    # Of the whole file, where it was split.
    data_digest: str = ""


def train_from_file(
    recipe: Recipe,
    path: Path,
    choice: SplitChoice | None,
    seed: int,
    decimal: DecimalMark | None,
    tell: Callable[[str], None],
    advance: Advance,
) -> pipeline.Trained:
    advance("Reading", 0)
    notes: list[str] = []
    data = read_dataset(path, recipe.data, notes, decimal)
    check_classes(data)
    split = split_rows(data, choice, seed, notes, drop_repeats=recipe.data.drop_repeats)
    check_parts(split)
    # A recipe that lists its features has already been written around the leaks of its data.
    if recipe.data.features is None:
        notes += leak_warnings(split)
    for note in notes:
        tell(note)
    # Only the features that the model keeps, since a later file need hold no others.
    kept = pipeline.apply_filter(recipe, split).train.schema.names
    provenance = {"data_digest": data.keep_features(kept).digest()}
    return pipeline.train(recipe, split, seed, provenance=provenance, notes=notes, advance=advance)


def held_out_rows(
    bundle: Bundle,
    path: Path,
    choice: SplitChoice | None,
    overrides: dict[str, str | None],
    decimal: DecimalMark | None,
    *,
    always_split: bool = False,
) -> HeldOut:
    """Without `choice` or `always_split`, a file other than the training file is all test rows."""
    training: dict[str, Any] = bundle.manifest.training
    schema, trained = bundle.manifest.inputs, Recipe.model_validate(training["recipe"])
    columns = trained.data.model_copy(update={k: v for k, v in overrides.items() if v})
    # A column named now must be there; one remembered from training may have gone.
    data = read_dataset(path, columns, [], decimal, schema, optional=_remembered(overrides))
    digest = data.digest()
    same_file = digest == training.get("data_digest")
    if choice is None and not same_file and not always_split:
        return HeldOut(data, None, "all rows", [_OTHER_FILE])

    if choice is None and trained.filter and columns.drop_repeats:
        # Repeats were judged on all the columns, before the filter.
        data = read_dataset(path, columns, [], decimal, optional=_remembered(overrides))
    split = split_rows(data, choice, training["seed"], [], drop_repeats=columns.drop_repeats)
    split = split.keep_features(schema.names)
    split = split._replace(test=split.test.without(training.get(TOUCHED_TEST_ROWS, ())))
    check_test_rows(split)
    warnings = []
    if split.train.digest() != training.get("train_digest"):
        warnings.append(
            f"The model was trained on another split of this file ({training['split']}), so these "
            "rows include some that it has seen, and its figures are too good. Give the --splits "
            "and --split of its training, if any."
            if same_file
            else _OTHER_FILE
        )
    description = f"test rows ({split.description})"
    return HeldOut(split.test, split, description, warnings, data_digest=digest)


def _remembered(overrides: dict[str, str | None]) -> set[str]:
    return {role for role in ("id", "time", "group") if not overrides.get(f"{role}_column")}
