import numpy as np
import pytest
import torch

from riskline.engines.base import Device, Runtime
from riskline.models.table_model import TableModel
from riskline.scoring.local import score_rows
from riskline.training import pipeline
from riskline.training.dataset import read_dataset
from riskline.training.recipe import load_recipe
from riskline.training.splits import SplitChoice, split_rows
from tests.support import accounts
from tests.support.autograd_loop import slow_sweep

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
DEVICES = [Device.CPU, pytest.param(Device.CUDA, marks=[pytest.mark.cuda, NO_GPU])]


@pytest.fixture(scope="module")
def split(real_data):
    data = read_dataset(real_data / "ethereum/accounts.csv", load_recipe("ethereum").data, [])
    choice = SplitChoice(real_data / "ethereum/splits.csv", "split0")
    return split_rows(data, choice, 0, [], drop_repeats=True)


@pytest.fixture(scope="module", params=["ethereum", "ethereum-paper"])
def reference(request, split):
    bundle = accounts.BUNDLE
    if request.param == "ethereum-paper":
        bundle = pipeline.train(load_recipe(request.param), split, seed=0).bundle
    features = split.test.keep_features(bundle.manifest.inputs.names).features
    return bundle, features, *slow_sweep(bundle, features)


def expected_routes(bundle, features, probability, information):
    limits, known = bundle.manifest.thresholds, bundle.reference
    review = (
        (information >= limits.review_mutual_information)
        | (features < known.lowest_in_range).any(axis=1)
        | (features > known.highest_in_range).any(axis=1)
        | (probability > limits.review_probability_low)
        & (probability < limits.review_probability_high)
    )
    automatic = np.where(probability >= limits.flag_probability, "FLAG", "CLEAR")
    return np.where(review, "REVIEW", automatic)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("runtime", Runtime)
def test_an_engine_agrees_with_the_float64_loop_on_real_test_rows(reference, runtime, device):
    bundle, features, probability, information = reference
    scores = score_rows(TableModel(bundle, runtime, device), features)

    allowed = 0.01 * information + bundle.manifest.thresholds.review_mutual_information / 1000
    routes = expected_routes(bundle, features, probability, information)
    agrees = (
        (np.abs([score.illicit_probability for score in scores] - probability) <= 1e-4)
        & (np.abs([score.mutual_information for score in scores] - information) <= allowed)
        & (np.array([score.route for score in scores]) == routes)
    )
    assert len(features) == 1858
    assert set(routes) == {"CLEAR", "FLAG", "REVIEW"}
    assert agrees.mean() >= 0.999
