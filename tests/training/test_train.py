from dataclasses import replace

import numpy as np
import pytest
import torch

from riskline.domain.decisions import Route
from riskline.domain.errors import InvalidInputError
from riskline.models.table_model import TableModel
from riskline.scoring.local import score_rows
from riskline.training import measures, pipeline, tuning
from riskline.training.progress import silent
from riskline.training.recipe import load_recipe
from riskline.training.splits import split_rows
from tests.training.support import generated, tiny_recipe

DISTILLED = {
    "network": {"frequencies": 4, "hidden": [16]},
    "fit": {"steps": 150, "generated_rows": 3000},
}


def test_one_command_turns_a_table_into_a_bundle_that_scores(trained):
    rows = np.array([[-2, 2, 0], [4, -4, 0], [1e9, 0, 0]], np.float32)
    scores = score_rows(TableModel(trained.bundle), rows)
    assert [score.route for score in scores] == [Route.CLEAR, Route.FLAG, Route.REVIEW]
    assert trained.bundle.reference.review_rate == pytest.approx(0.1)
    assert trained.bundle.version in trained.result.stdout


def test_what_was_dropped_is_told_and_kept_in_the_card(trained):
    note = 'Dropped column "row_number": it looks like a row index'
    assert note in trained.result.stderr
    card = (trained.out / "model-card.md").read_text()
    assert note in card
    assert "The split is by time" in card


def test_a_seed_fixes_the_bundle_and_test_rows_change_nothing_but_the_card():
    split = split_rows(generated(600), None, 0, [], drop_repeats=False)
    other = split._replace(test=replace(generated(len(split.test), 5), schema=split.test.schema))
    first, second = (pipeline.train(tiny_recipe(), s, 3).bundle for s in (split, other))
    assert first.manifest == second.manifest
    changed = {name for name in first.files if first.files[name] != second.files[name]}
    assert changed == {"model-card.md", "manifest.json"}


def test_distillation_learns_the_classes_and_follows_its_seed():
    recipe, train, fresh = load_recipe("table", DISTILLED), generated(400), generated(2000, 1)

    def probabilities(seed):
        with pipeline.repeatable(seed, train):
            network = pipeline.fit(recipe, train, silent)
        return tuning.estimate(network, fresh.features, 1e-3, 3).probability

    first = probabilities(0)
    # The best possible is 0.977.
    assert measures.auroc(fresh.labels, first) > 0.95
    assert (probabilities(0) == first).all()
    assert (probabilities(1) != first).any()


def test_training_leaves_the_callers_random_state_alone():
    before, data = torch.get_rng_state(), generated(100)
    with pipeline.repeatable(0, data):
        pipeline.fit(tiny_recipe(), data, silent)
    assert torch.equal(torch.get_rng_state(), before)


def test_divergence_is_a_clear_error():
    fit = {"method": "supervised", "epochs": 5, "batch_size": 16, "learning_rate": 1e30}
    with pytest.raises(InvalidInputError, match="diverged"):
        pipeline.fit(tiny_recipe(fit=fit), generated(100), silent)
