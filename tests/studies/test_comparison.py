import json
import math

import numpy as np
import pytest
import torch

from riskline.domain.errors import InvalidInputError
from riskline.evaluation.report.curves import scaled
from riskline.networks.network import Network
from riskline.studies.comparison import duq, ethereum
from riskline.studies.comparison.baselines import dropout_margins
from riskline.studies.comparison.methods import compare
from riskline.studies.comparison.toy import toy
from riskline.training import measures, preparation
from riskline.training.progress import silent
from riskline.training.recipe import load_recipe
from riskline.training.splits import split_rows
from tests.training.support import columns, generated, riskline, tiny_recipe, write_csv


@pytest.fixture(scope="module")
def judged():
    split = split_rows(generated(1000), None, 0, [], drop_repeats=False)
    recipe = load_recipe("ethereum-paper", {"fit": {"epochs": 15, "batch_size": 64}})
    return compare(recipe, split._replace(test=generated(2000, 1)), 0)


@pytest.mark.parametrize("method", ["mc_aa", "mc_dropout", "duq", "due", "confidence", "lightgbm"])
def test_each_method_learns_and_doubts_its_errors(judged, method):
    found = measures.figures(judged[method], 0.1)
    # The best possible F1 is about 0.87, and a blind uncertainty has an AUROC of 0.5.
    assert found["f1"] > 0.8
    assert found["error_auroc"] > 0.65
    assert 0 <= judged[method].uncertainty.min() <= judged[method].uncertainty.max() <= 1


def test_the_methods_need_a_supervised_recipe():
    with pytest.raises(InvalidInputError, match="supervised"):
        compare(load_recipe("table"), None, 0)


def test_mc_dropout_makes_fifty_different_passes_and_then_switches_off():
    torch.manual_seed(0)
    network, rows = Network(3, [32], dropout=0.3).eval(), generated(4).features
    margins = dropout_margins(network, rows)
    assert margins.shape == (4, 50)
    assert (margins.std(axis=1) > 0).all()
    assert not network.training
    plain = Network(3, [32]).eval()
    expected = plain.margin(plain.scaler(torch.from_numpy(rows))).detach().numpy()
    assert dropout_margins(plain, rows) == pytest.approx(expected[:, None].repeat(50, 1), abs=1e-5)


@pytest.fixture
def line():
    """A DUQ that embeds a positive x as ten copies of x, with centroids at 1 and 2."""
    model = duq.Duq(Network(1, [1]))
    with torch.no_grad():
        model.extractor.hidden[0].weight.fill_(1)
        model.extractor.hidden[0].bias.zero_()
        model.weight.fill_(1)
        model.sums[:] = torch.tensor([[1.0], [2.0]])
    return model


@pytest.mark.parametrize("x", [1.0, 1.3])
def test_duqs_loss_has_the_rbf_kernel_and_a_two_sided_penalty(line, x):
    near, far = (math.exp(-((x - centre) ** 2) / (2 * 0.3**2)) for centre in (1, 2))
    slope = abs(near * (1 - x) + far * (2 - x)) / 0.3**2
    expected = -(math.log(near) + math.log(1 - far)) / 2 + 0.01 * (slope - 1) ** 2
    loss = line.loss(torch.tensor([[x]]), torch.tensor([0]), duq.PENALTY)
    assert loss.item() == pytest.approx(expected, rel=1e-4)


def test_duqs_centroids_are_moving_averages_of_their_own_class(line):
    line.move_centroids(torch.tensor([[3.0], [5.0]]), torch.tensor([0, 0]))
    moved = (0.9 * 1 + 0.1 * 8) / (0.9 * 1 + 0.1 * 2)
    assert (line.sums / line.counts)[:, 0].tolist() == pytest.approx([moved, 2])


def test_the_toys_uncertain_points_lie_along_the_boundary():
    points, _, information = toy()
    doubted = points[scaled(information) > 0.1]
    assert len(doubted) > 30
    assert np.abs(doubted.sum(axis=1) - 1).max() < 0.35


def test_the_papers_protocol_keeps_every_row_and_yields_its_28_features(accounts):
    split = ethereum.papers_split(accounts, 0)
    assert [len(part) for part in split[:3]] == [6889, 984, 1968]
    column = accounts.schema.names.index("total_erc20_tnxs")
    assert set(split.train.features[split.train.blank[:, column], column]) == {1}
    rule = load_recipe("ethereum-paper").filter
    assert len(preparation.filtered_names(split.train, rule)) == 28


def test_the_reproduction_writes_every_experiment_and_chart(tmp_path):
    data, out = write_csv(tmp_path / "data.csv", columns(200)), tmp_path / "out"
    fit = {"method": "supervised", "epochs": 2, "batch_size": 256, "learning_rate": 0.02}
    results = ethereum.reproduce(data, None, tiny_recipe(fit=fit), tiny_recipe(), out, silent, 1)

    assert json.loads((out / "results.json").read_text()) == results
    assert [len(experiment["methods"]) for experiment in results.values()] == [6, 6, 6, 3]
    served, trees = (results["served"]["methods"][name] for name in ("served", "lightgbm"))
    assert served["review_share"] == trees["review_share"]
    assert [path.read_bytes()[1:4] for path in out.glob("*.png")] == [b"PNG"] * 9


def test_figures_are_averaged_over_the_splits_that_define_them():
    splits = [dict.fromkeys(measures.FIGURES, value) for value in (0.7, None, 0.9)]
    assert ethereum.over_splits(splits)["f1"] == {
        "mean": pytest.approx(0.8),
        "sd": pytest.approx(0.2 / math.sqrt(2)),
        "splits": [0.7, None, 0.9],
    }


def test_the_reproduction_refuses_other_data_before_it_writes(tmp_path):
    data = write_csv(tmp_path / "data.csv", columns())
    with pytest.raises(InvalidInputError, match='no column "flag"'):
        riskline("reproduce", "ethereum", "--data", data, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
