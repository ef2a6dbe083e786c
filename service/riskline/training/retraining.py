"""From a live bundle, its base data and analysts' verdicts to a candidate."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from riskline.bundle.folder import CARD, Bundle
from riskline.bundle.schema import Schema
from riskline.domain.arrays import Bools
from riskline.domain.errors import InvalidInputError
from riskline.training import pipeline
from riskline.training.card import card_text
from riskline.training.dataset import Dataset
from riskline.training.progress import Advance
from riskline.training.recipe import Recipe
from riskline.training.sources import TOUCHED_TEST_ROWS, HeldOut
from riskline.training.splits import Split, check_parts


class Resolved(NamedTuple):
    transaction_id: str
    subject_id: str
    features: Mapping[str, float]
    illicit: bool


class Merged(NamedTuple):
    """The base data with the verdicts worked in."""

    fitted: Dataset
    calibration: Dataset | None
    split: Split
    touched_test_rows: set[str]
    counts: dict[str, int]


class Retrained(NamedTuple):
    bundle: Bundle
    # The base data's test rows that no verdict touches.
    test: Dataset
    counts: dict[str, int]
    notes: list[str]


def inherited_recipe(live: Bundle, columns: dict[str, str | None]) -> Recipe:
    manifest = live.manifest
    if "recipe" not in manifest.training:
        raise InvalidInputError(f"{manifest.name} records no recipe; use riskline train")
    recipe = Recipe.model_validate(manifest.training["recipe"])
    if recipe.graph or recipe.data.elliptic:
        raise InvalidInputError(
            f"{manifest.name} was trained on a graph, and retrain takes tables only; "
            "add the verdicts to its node labels and use riskline train"
        )
    data = recipe.data.model_copy(update={key: value for key, value in columns.items() if value})
    card = card_text(live.files[CARD].decode(errors="replace"))
    return recipe.model_copy(update={"name": manifest.name, "data": data, "card": card})


def verdict_rows(verdicts: Iterable[Resolved], schema: Schema, notes: list[str]) -> Dataset:
    """`verdicts` run from the oldest. The last one on each transaction stands."""
    latest = {verdict.transaction_id: verdict for verdict in verdicts}.values()
    usable = [verdict for verdict in latest if all(n in verdict.features for n in schema.names)]
    if len(usable) < len(latest):
        notes.append(f"Left out {len(latest) - len(usable):,} verdicts on other features.")
    if not usable:
        raise InvalidInputError(
            "there is no licit or illicit verdict to learn from; resolve some cases first"
        )
    features = np.array([[v.features[name] for name in schema.names] for v in usable], np.float32)
    return Dataset(
        schema,
        features,
        labels=np.array([verdict.illicit for verdict in usable]),
        blank=np.zeros(features.shape, bool),
        ids=np.array([verdict.transaction_id for verdict in usable], object),
        groups=np.array([verdict.subject_id for verdict in usable], object),
    )


def merge(recipe: Recipe, base: Split, verdicts: Dataset, seed: int) -> Merged:
    """Verdicts are only fitted on: being the doubtful rows, they would skew any threshold."""
    check_parts(base)
    rows, calibration = pipeline.set_aside_calibration(base, recipe.routing, seed)
    # Those rows must stay unseen, and dropping just the doubtful ones would flatter the bound.
    withheld = _shared(verdicts, base.validation, by_group=True)
    if calibration:
        withheld |= _shared(verdicts, calibration, by_group=True)
    used = verdicts.take(np.flatnonzero(~withheld))
    if not len(used):
        raise InvalidInputError(
            f"all {len(verdicts):,} verdicts are on rows that the thresholds are fitted on, so "
            "none can be learned from; resolve more cases first"
        )
    touched = base.test.take(np.flatnonzero(_shared(base.test, verdicts, by_group=True)))
    test = base.test.without(digests := set(touched.row_digests()))
    if not len(test):
        raise InvalidInputError(
            f"verdicts touch all {len(base.test):,} test rows, so none is left for a comparison; "
            "add labelled rows that the service has not seen to the base data"
        )
    kept = rows.take(np.flatnonzero(~_shared(rows, used, by_group=False)))
    fitted = replace(kept.followed_by(used), schema=verdicts.schema)
    split = base._replace(train=fitted.followed_by(calibration) if calibration else fitted)
    check_parts(split._replace(train=fitted))
    counts = {
        "used": len(used),
        "illicit": int(used.labels.sum()),
        "withheld": int(withheld.sum()),
        "train_rows_replaced": len(rows) - len(kept),
        "test_rows_touched": len(base.test) - len(test),
    }
    return Merged(fitted, calibration, split._replace(test=test), digests, counts)


def _shared(rows: Dataset, others: Dataset, *, by_group: bool) -> Bools:
    """Which of `rows` have the id, the features or the group of one of `others`."""
    keys: list[tuple[Any, ...]] = [(rows.row_digests(), others.row_digests())]
    # A verdict's subject may be another row's group, or its id where rows are addresses.
    names = [[part.ids, *([part.groups] if by_group else [])] for part in (rows, others)]
    keys += product(*names)
    found = np.zeros(len(rows), bool)
    for own, theirs in keys:
        if own is not None and theirs is not None:
            known = set(theirs) - {""}
            found |= np.array([key in known for key in own], bool)
    return found


def retrain(
    live: Bundle,
    recipe: Recipe,
    base: HeldOut,
    verdicts: Dataset,
    notes: list[str],
    advance: Advance,
) -> Retrained:
    assert base.split is not None
    training: dict[str, Any] = live.manifest.training
    merged = merge(recipe, base.split, verdicts, training["seed"])
    notes = [*_account(live.version, merged.counts), *notes]
    # The base data's digests, so that evaluate and the next retraining find the same split.
    provenance = {
        **base.digests,
        "retrained_from": live.version,
        "verdicts": merged.counts,
        TOUCHED_TEST_ROWS: sorted(
            {*training.get(TOUCHED_TEST_ROWS, ()), *merged.touched_test_rows}
        ),
    }
    candidate = pipeline.train_on(
        merged.fitted,
        merged.calibration,
        recipe,
        merged.split,
        training["seed"],
        provenance,
        notes,
        advance,
    ).bundle
    return Retrained(candidate, merged.split.test, merged.counts, notes)


def _account(live_version: str, counts: dict[str, int]) -> list[str]:
    sentences = {
        "used": f"Retrained from {live_version} with {{:,}} verdicts, {counts['illicit']:,} of "
        "them illicit.",
        "train_rows_replaced": "Verdicts replace {:,} training rows with their id or features.",
        "withheld": "Left out {:,} verdicts on rows that the thresholds are fitted on.",
        "test_rows_touched": "Left out {:,} test rows that a verdict touches. Those tend to be "
        "the live model's hardest, so the rest flatter both models, and the live one most.",
    }
    return [sentence.format(counts[name]) for name, sentence in sentences.items() if counts[name]]
