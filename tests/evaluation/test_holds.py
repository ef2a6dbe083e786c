import numpy as np

from riskline.domain.decisions import Thresholds
from riskline.engines.uncertainty import Estimate
from riskline.evaluation.report.holds import Volume, holds, sentence
from riskline.routing import model_rules
from riskline.training.measures import as_served

THRESHOLDS = Thresholds(0.5, 0.1)
PROBABILITY = np.array([0.9, 0.2, 0.3, 0.1, 0.1, 0.1])
# The first row is flagged, and the third is reviewed for its mutual information.
SWEPT = Estimate(PROBABILITY, PROBABILITY, np.array([0, 0, 0.15, 0, 0, 0]))
ILLICIT = np.arange(6) < 2


def measured(labels=ILLICIT):
    outcomes = model_rules.decide(SWEPT, np.zeros(6, bool), THRESHOLDS)
    judged = as_served(labels, SWEPT, outcomes, THRESHOLDS)
    return holds(judged, outcomes, THRESHOLDS, Volume(1000, 0.02))


def test_cases_a_day_follow_the_assumed_traffic_and_not_the_rows_mix():
    assert sentence(measured()) == (
        "The model holds 50.0% of illicit deposits and 25.0% of licit ones. At 1,000 deposits a "
        "day, if 2% are illicit, that is 255 cases a day, 10.0 of them illicit, while 10.0 illicit "
        "deposits pass."
    )


def test_the_curve_rises_through_the_bundles_own_point():
    points = list(dict.fromkeys(zip(*measured()["curve"].values(), strict=True)))
    assert points == [(0, 0), (0, 0.5), (0.25, 0.5), (0.25, 1), (1, 1)]


def test_rows_of_one_class_give_no_figure():
    assert measured(np.zeros(6, bool)) is None
