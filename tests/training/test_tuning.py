from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from riskline.engines.uncertainty import Estimate
from riskline.networks.network import Network
from riskline.routing import model_rules
from riskline.training import preparation, tuning
from riskline.training.recipe import FeatureFilter
from tests.training.support import generated


def scores(rows, seed=0):
    random = np.random.default_rng(seed)
    probability = random.beta(0.3, 0.8, rows)
    return Estimate(probability, probability, random.exponential(1e-4, rows))


def reviewed(swept, far, thresholds):
    return model_rules.reviewed(model_rules.decide(swept, far, thresholds))


@given(st.integers(5, 60), st.sampled_from([0.25, 0.5, 1.0]), st.integers(0, 99))
def test_thresholds_fill_the_budget_with_all_causes_counted(percent, share, seed):
    swept, far = scores(500, seed), np.arange(500) < 5
    thresholds = tuning.thresholds_for_budget(swept, far, 0.4, percent / 100, share)
    assert reviewed(swept, far, thresholds).sum() == 5 * percent


def test_the_band_is_symmetric_in_log_odds_and_mutual_information_takes_its_share():
    swept = scores(1000)
    found = tuning.thresholds_for_budget(swept, np.zeros(1000, bool), 0.3, 0.2, 0.25)
    edges = logit([found.review_probability_low, found.review_probability_high])
    assert edges.mean() == pytest.approx(logit(0.3))
    assert (swept.mutual_information >= found.review_mutual_information).sum() == 50


def test_tied_scores_never_overrun_the_budget():
    swept, far = Estimate(np.full(100, 0.2), np.full(100, 0.2), np.zeros(100)), np.zeros(100, bool)
    assert not reviewed(swept, far, tuning.thresholds_for_budget(swept, far, 0.5, 0.1, 0.5)).any()


def test_out_of_range_rows_beyond_the_budget_leave_none_for_other_causes():
    swept, far = scores(100), np.arange(100) < 30
    thresholds = tuning.thresholds_for_budget(swept, far, 0.5, 0.1, 0.5)
    assert (reviewed(swept, far, thresholds) == far).all()


def test_the_flag_threshold_is_half_the_best_f1():
    probability, labels = np.array([0.9, 0.8, 0.7, 0.1]), np.array([1, 0, 1, 0], bool)
    assert tuning.best_flag_probability(probability, labels) == pytest.approx(0.8 / 2)


def test_eps_max_is_the_best_on_the_curve_or_a_default_without_errors():
    assert tuning.best_eps([0.5, 0.6, 0.7, 0.9, 0.8, 0.7, 0.6, 0.5, 0.5]) == 3e-3
    assert tuning.best_eps([None] * 9) == 1e-3


def test_calibration_recovers_a_known_scale_and_bias():
    torch.manual_seed(0)
    network, data = Network(3, [8]).eval(), generated(20_000)

    def margins():
        return tuning.in_batches(lambda raw: network.margin(network.scaler(raw)), data.features)

    truth = 6 * (margins() - margins().mean()) - 1
    labels = np.random.default_rng(1).random(len(data)) < expit(truth)
    tuning.calibrate(network, replace(data, labels=labels))
    assert np.abs(expit(margins()) - expit(truth)).max() < 0.03


def test_the_trusted_range_reaches_ten_times_as_far_from_the_mean():
    lowest, highest = preparation.trusted_range(np.array([[0, 5], [0, 5], [3, 5]], np.float32))
    assert (lowest.tolist(), highest.tolist()) == ([-9, 5], [21, 5])


@pytest.mark.parametrize(
    "spoil", [np.zeros_like, lambda first: -3 * first, lambda first: np.arange(len(first)) % 9]
)
def test_the_papers_filter_drops_a_constant_correlated_or_coarse_feature(spoil):
    data = generated(200)
    data.features[:, 1] = spoil(data.features[:, 0])
    rule = FeatureFilter(max_correlation=0.9, min_distinct=10)
    assert preparation.filtered_names(data, rule) == ("amount", "noise")
