import json
import math

import numpy as np
import pytest
import torch
from scipy.special import logit

from riskline.domain.errors import InvalidInputError
from riskline.studies.active import results
from riskline.studies.active.graph_learner import GraphLearner
from riskline.studies.active.journal import Round
from riskline.studies.active.learners import TableLearner
from riskline.studies.active.simulation import Plan, Study, simulate
from riskline.studies.active.strategies import (
    Acquisition,
    Sampler,
    highest,
    informativeness,
    strategies,
)
from riskline.training import pipeline
from riskline.training.graphs.generated import generated_graph
from riskline.training.graphs.splits import split_graph
from riskline.training.recipe import load_recipe
from riskline.training.splits import split_rows
from tests.training.support import columns, generated, riskline, tiny_recipe, write_csv, write_graph

BALD = strategies([Acquisition.BALD], [])
QUICK = {"method": "supervised", "epochs": 8, "batch_size": 512, "learning_rate": 0.05}


def table_learner(seed=0, **overrides):
    split = split_rows(generated(500, seed), None, 0, [], drop_repeats=False)
    return TableLearner(tiny_recipe(fit=QUICK, **overrides), split)


def graph_learner(**settings):
    graph = generated_graph(5, 120, 8, 0)
    small = {"network": {"hidden": [8]}, "fit": {"epochs": 2}, "graph": {"min_steps": 0} | settings}
    return GraphLearner(load_recipe("graph", small), graph, split_graph(graph, 0, []))


def outcomes(study):
    return {
        run: [[(item.labels, item.f1, item.wanted) for item in seed] for seed in seeds]
        for run, seeds in study.rounds.items()
    }


def entropy(p):
    return -p * math.log(p) - (1 - p) * math.log(1 - p)


@pytest.mark.parametrize(
    ("acquisition", "expected"),
    [
        (Acquisition.BALD, [0, entropy(0.7) - entropy(0.1)]),
        (Acquisition.ENTROPY, [entropy(0.4), entropy(0.7)]),
        (Acquisition.VARIATION_RATIO, [0, 0.25]),
        (Acquisition.MEAN_STD, [0, math.sqrt(0.12)]),
    ],
)
def test_acquisition_scores_match_their_closed_forms_for_either_class(acquisition, expected):
    margins = logit([[0.4] * 4, [0.9, 0.9, 0.9, 0.1]]).astype(np.float32)
    for side in (margins, -margins):
        assert informativeness(acquisition, side) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("acquisition", Acquisition)
def test_extreme_margins_score_as_certain(acquisition):
    margins = np.array([[1e6] * 4, [-1e6] * 4], np.float32)
    assert informativeness(acquisition, margins) == pytest.approx([0, 0])


def test_the_highest_scores_are_taken_and_ties_fall_at_random():
    scores = np.zeros(1000)
    scores[[3, 900]] = 1, 2
    chosen = highest(scores, 102, np.random.default_rng(0))
    assert chosen[:2].tolist() == [900, 3]
    assert chosen[2:].mean() == pytest.approx(500, abs=100)


def test_table_samples_are_ten_fgsm_steps_up_to_a_tenth():
    learner, rows = table_learner(), np.arange(20)
    with pipeline.repeatable(0, learner.pool):
        fitted = learner.fit(np.arange(100))
    network = fitted.network
    inputs = network.scaler(torch.from_numpy(learner.pool.features[rows])).requires_grad_()
    (gradient,) = torch.autograd.grad(network.margin(inputs).sum(), inputs)
    steps = [network.margin(inputs + e * gradient.sign()) for e in torch.linspace(-0.1, 0.1, 10)]
    expected = torch.stack(steps, dim=1).detach().numpy()
    assert fitted.samples(Sampler.MC_AA, rows) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("make", [table_learner, graph_learner])
def test_a_model_sees_no_label_that_was_not_asked_for(make):
    def margins(flipped):
        learner = make()
        if isinstance(learner, GraphLearner):
            learner._graph.labels[learner._nodes[flipped]] ^= True
        else:
            learner.pool.labels[flipped] ^= True
        with pipeline.repeatable(0, learner.pool):
            return learner.fit(np.arange(60)).test_margins()

    plain = margins(slice(0))
    assert (margins(slice(60, None)) == plain).all()
    assert (margins(slice(30)) != plain).any()


def test_graph_samples_belong_to_the_rows_asked_for():
    learner, rows = graph_learner(), np.array([70, 3, 41])
    with pipeline.repeatable(0, learner.pool):
        fitted = learner.fit(np.arange(60))
        dropped = fitted.samples(Sampler.MC_DROPOUT, rows)
    swept = fitted.samples(Sampler.MC_AA, rows)
    assert (swept.shape, dropped.shape) == ((3, 10), (3, 50))
    assert (dropped.std(axis=1) > 0).all()
    plain = fitted.network.margins(learner._graph)[learner._nodes[rows]]
    assert swept[:, 4:6].mean(axis=1) == pytest.approx(plain, abs=2e-3)


def test_rounds_share_a_first_batch_then_label_new_rows_near_the_boundary(tmp_path):
    learner = table_learner()
    plan = Plan(strategies([Acquisition.ENTROPY], []), seeds=1, batch=100)
    study = simulate(learner, plan, tmp_path)
    (full,), *curves = (seeds[0] for seeds in study.rounds.values())
    assert (full.labels, study.exhausted) == (400, True)
    assert len({rounds[0].f1 for rounds in curves}) == 1
    for rounds in curves:
        assert [item.labels for item in rounds] == [100, 200, 300]
        assert len({row for item in rounds for row in item.wanted}) == 300
    # The classes meet where amount - age is about 2.5.
    distance = np.abs(learner.pool.features @ [1, -1, 0] - 2.5)
    at_random, *by_entropy = (distance[rounds[0].wanted].mean() for rounds in curves)
    assert max(by_entropy) < 0.7 * at_random


def test_an_interrupted_study_resumes_without_repeating_a_round(tmp_path):
    plan, calls = Plan(BALD, seeds=2, batch=100), []

    def interrupt(stage, done):
        calls.append(done)
        if len(calls) == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simulate(table_learner(), plan, tmp_path / "broken", interrupt)
    resumed = simulate(table_learner(), plan, tmp_path / "broken", interrupt)
    assert calls[6:] == pytest.approx(np.arange(5, 20) / 20)
    assert outcomes(resumed) == outcomes(simulate(table_learner(), plan, tmp_path / "whole"))


@pytest.fixture
def begun(tmp_path):
    simulate(table_learner(), Plan([], 1, 100, 2), tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("learner", "batch", "differs"),
    [({"seed": 1}, 100, "data"), ({"network": {"hidden": [4]}}, 100, "recipe"), ({}, 50, "batch")],
)
def test_another_study_is_not_mixed_into_a_folder(begun, learner, batch, differs):
    with pytest.raises(InvalidInputError, match=f"whose {differs} differs"):
        simulate(table_learner(**learner), Plan([], 1, batch), begun)


@pytest.mark.parametrize("name", ["study.json", "runs/random.0.json"])
def test_a_damaged_file_is_named(begun, name):
    (begun / name).write_text("[{")
    with pytest.raises(InvalidInputError, match=f"{name} is damaged"):
        simulate(table_learner(), Plan([], 1, 100), begun)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(InvalidInputError, match="something other than a study"):
        simulate(table_learner(), Plan([], 1), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("batch", [9, 134])
def test_a_batch_that_does_not_suit_the_pool_is_refused(tmp_path, batch):
    with pytest.raises(InvalidInputError, match="does not suit a pool of 400"):
        simulate(table_learner(), Plan([], 1, batch), tmp_path)


def test_mc_dropout_on_a_graph_needs_dropout(tmp_path):
    with pytest.raises(InvalidInputError, match="dropout above 0"):
        simulate(graph_learner(dropout=0), Plan(BALD, 1), tmp_path)


@pytest.mark.parametrize(("exhausted", "never"), [(True, 1.0), (False, None)])
def test_the_summary_finds_where_curves_catch_up_and_tests_them(exhausted, never):
    def run(*seeds):
        fixed = {"accuracy": 0.9, "training_seconds": 2, "choosing_seconds": 1, "wanted": []}
        return [[Round(labels=10 * n, f1=f, **fixed) for n, f in enumerate(s, 1)] for s in seeds]

    slow = [0.5, 0.51, 0.52, 0.53, 0.54, 0.55, 0.56]
    rounds = {
        "full": run([0.89], [0.91]),
        "random": run(slow, slow),
        "bald.mc-aa": run([0.5, 0.895, *[0.9] * 5], [0.5, 0.8, 0.885, *[0.9] * 4]),
    }
    found = results.summary(Study(Plan(BALD[:1], 2, 10), 100, exhausted, rounds))["runs"]
    bald = found["bald.mc-aa"]
    assert (bald["share_to_catch_up"], bald["share_to_catch_up_by_seed"]) == (0.3, [0.2, 0.4])
    assert found["random"]["share_to_catch_up"] == never
    # Six wins in six unequal rounds.
    assert bald["wilcoxon_p"] == {"f1": pytest.approx(2 / 2**6), "accuracy": None}
    assert (bald["training_seconds"], bald["choosing_seconds"]) == (14, 7)


def test_the_command_runs_every_strategy_on_a_table(tmp_path, tiny_recipe_file):
    data, out = write_csv(tmp_path / "data.csv", columns(150)), tmp_path / "study"
    options = ["--data", data, "--out", out, "--seeds", 1, "--rounds", 2]
    result = riskline("simulate", tiny_recipe_file, *options)
    found = json.loads((out / "results.json").read_text())
    assert (len(found["runs"]), found["labels"]) == (9, [10, 20])
    assert all(run["title"] in result.stdout for run in found["runs"].values())
    assert (out / "learning-curves.png").read_bytes()[1:4] == b"PNG"


def test_the_command_takes_a_graph(tmp_path):
    recipe, nodes, edges = write_graph(tmp_path)
    options = ["--seeds", 1, "--batch", 100, "--acquisition", "mean-std", "--sampler", "mc-aa"]
    riskline(
        "simulate", recipe, "--data", nodes, "--edges", edges, "--out", tmp_path / "s", *options
    )
    found = json.loads((tmp_path / "s" / "results.json").read_text())
    assert (list(found["runs"]), found["labels"]) == (["random", "mean-std.mc-aa"], [100, 200])
