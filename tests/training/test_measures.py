import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from riskline.evaluation.intervals import interval, resamples
from riskline.evaluation.report import curves
from riskline.training import measures
from riskline.training.measures import Judged, Ranking, Recount, by_confidence, figures

# Row 2 is a missed illicit and row 3 a false alarm.
LABELS = np.array([1, 1, 1, 0, 0, 0, 0, 0, 0, 0], bool)
PROBABILITY = np.array([0.95, 0.85, 0.15, 0.55, 0.35, 0.05, 0.05, 0.05, 0.05, 0.05])
WORKED = by_confidence(LABELS, PROBABILITY)._replace(
    uncertainty=np.array([0, 1, 2, 4, 3, 0, 0, 0, 0, 0], float)
)


def test_figures_match_a_table_worked_out_on_paper():
    assert figures(WORKED, 0.1) == pytest.approx(
        {
            "precision": 2 / 3,
            "recall": 2 / 3,
            "f1": 2 / 3,
            "pr_auc": (1 + 1 + 3 / 5) / 3,
            "calibration_error": (0.05 + 0.15 + 0.85 + 0.55 + 0.35 + 0.25) / 10,
            "error_auroc": 15 / 16,
            "error_pr_auc": (1 + 2 / 3) / 2,
            "review_share": 0.1,
            "missed_errors": 100,
            "missed_illicit": 100,
        }
    )


def test_a_methods_own_policy_overrides_the_review_share():
    found = figures(WORKED._replace(reviewed=np.arange(10) < 3), 0.9)
    assert (found["review_share"], found["missed_errors"], found["missed_illicit"]) == (0.3, 100, 0)


def test_figures_without_a_denominator_are_none():
    found = figures(by_confidence(np.zeros(4, bool), np.full(4, 0.1)), 0.1)
    undefined = {name for name, value in found.items() if value is None}
    assert undefined == {"precision", "recall", "f1", "pr_auc", "error_auroc", "error_pr_auc"}
    assert measures.written("f1", None) == "n/a"


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 3)), max_size=30))
def test_areas_match_scikit_learn_with_ties_and_weights(rows):
    positive, scores, weights = map(np.array, zip(*rows, (True, 1, 1), (False, 2, 1), strict=True))
    positive_rows, score_rows = positive.repeat(weights), scores.repeat(weights)
    assert Ranking(positive, scores).areas(weights.astype(float)) == pytest.approx(
        (
            roc_auc_score(positive_rows, score_rows),
            average_precision_score(positive_rows, score_rows),
        )
    )


def test_a_weight_counts_like_repeating_the_row():
    judged = WORKED._replace(reviewed=WORKED.most_uncertain(0.1))
    weights = np.array([2, 0, 3, 1, 1, 0, 4, 1, 1, 1])
    repeated = judged.take(np.arange(10).repeat(weights))
    assert Recount(judged, 0).figures(weights.astype(float)) == pytest.approx(figures(repeated, 0))


def test_tied_rows_of_a_sorted_file_are_reviewed_at_random():
    labels = np.arange(2000) < 1000
    chosen = by_confidence(labels, np.full(2000, 0.3)).most_uncertain(0.2)
    assert chosen.sum() == 400
    assert labels[chosen].mean() == pytest.approx(0.5, abs=0.07)


def test_plain_confidence_peaks_at_the_decision_threshold():
    probability = np.array([0, 0.1, 0.2, 0.5, 1])
    assert by_confidence(LABELS[:5], probability).uncertainty == pytest.approx(
        [0, 0.1, 0.2, 0.5, 0]
    )
    shifted = by_confidence(LABELS[:5], probability, 0.2)
    assert shifted.uncertainty == pytest.approx([0, 4 / 13, 0.5, 0.2, 0])
    assert shifted.predicted.tolist() == [False, False, True, True, True]


def test_the_papers_curves_match_the_worked_table():
    found = curves.by_threshold(WORKED, points=3)
    assert found.accuracy == pytest.approx([0.8, 0.8, 0.8])
    assert found.npv == pytest.approx([1, 7 / 8, 0.8])
    assert found.tpr == pytest.approx([1, 0.5, 0])
    points = curves.detection(WORKED)
    assert points.false_positive_rate == pytest.approx([0, 1 / 8, 1 / 8, 2 / 8, 1])
    assert points.recall == pytest.approx([0.5, 0.5, 1, 1, 1])
    assert points.precision == pytest.approx([1, 0.5, 2 / 3, 0.5, 0.2])


def test_curves_allow_no_errors_and_a_constant_uncertainty():
    perfect = Judged(LABELS, LABELS.astype(float), LABELS, np.zeros(10))
    assert (curves.by_threshold(perfect).npv == 1).all()
    assert np.isnan(curves.detection(perfect).recall).all()


def width_of_mean(values, groups=None):
    found = interval(np.array([w @ values / w.sum() for w in resamples(len(values), groups)]))
    assert found["low"] < found["value"] == values.mean() < found["high"]
    return found["high"] - found["low"]


def test_a_bootstrap_interval_of_a_share_has_the_binomial_width():
    values = (np.arange(1000) < 200).astype(float)
    assert width_of_mean(values) == pytest.approx(2 * 1.96 * np.sqrt(0.16 / 1000), rel=0.1)


def test_rows_of_one_group_are_resampled_together():
    values, groups = (np.arange(1000) < 200).astype(float), np.arange(1000) // 10
    assert width_of_mean(values, groups) == pytest.approx(2 * 1.96 * np.sqrt(0.16 / 100), rel=0.1)
