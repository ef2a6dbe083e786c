import numpy as np
import pytest
from scipy.special import logit

from riskline.domain.decisions import Cause, Route
from riskline.models.model import Rows
from riskline.models.table_model import TableModel
from riskline.scoring.local import score_rows


@pytest.fixture(scope="module")
def model(shipped_bundle):
    return TableModel(shipped_bundle)


def log_odds(model, features):
    return logit(model.sweep(Rows(features)).estimate.unperturbed.clip(1e-15, 1 - 1e-15))


def test_resetting_the_top_reasons_moves_the_score_more_than_random_features(model, split0):
    rows, names = split0.test.features[::3], model.schema.names
    median = np.median(split0.train.features, axis=0)
    random = np.random.default_rng(0)
    top, other = rows.copy(), rows.copy()
    for row, score in enumerate(score_rows(model, rows, explain=True)):
        chosen = [names.index(reason.feature) for reason in score.reasons[:3]]
        # Only features off their median, so that the random ones can move the score too.
        drawn = random.permutation(np.flatnonzero(rows[row] != median))[:3]
        top[row, chosen], other[row, drawn] = median[chosen], median[drawn]
    before = log_odds(model, rows)
    by_top, by_other = (np.abs(log_odds(model, reset) - before) for reset in (top, other))
    assert by_top.mean() > 2 * by_other.mean()
    assert (by_top > by_other).mean() > 0.75


def test_the_top_reasons_sign_says_which_way_it_pushed(model, split0):
    rows = split0.test.features[::3]
    median = np.median(split0.train.features, axis=0)
    reset, pushes = rows.copy(), []
    for row, score in enumerate(score_rows(model, rows, explain=True)):
        reason = score.reasons[0]
        column = model.schema.names.index(reason.feature)
        assert reason.value == rows[row, column]
        assert reason.typical_low <= median[column] <= reason.typical_high
        reset[row, column] = median[column]
        pushes.append(reason.contribution)
    agrees = np.sign(log_odds(model, rows) - log_odds(model, reset)) == np.sign(pushes)
    assert agrees.mean() > 0.9


@pytest.mark.parametrize("sign", [1, -1])
def test_a_feature_a_million_times_beyond_the_range_is_never_cleared(model, split0, sign):
    rows = split0.test.features.copy()
    columns = np.arange(len(rows)) % rows.shape[1]
    reach = np.abs(split0.train.features).max(axis=0)
    rows[np.arange(len(rows)), columns] = sign * 1e6 * np.where(reach > 0, reach, 1)[columns]
    scores = score_rows(model, rows)
    assert all(s.route is Route.REVIEW and Cause.OUT_OF_RANGE in s.causes for s in scores)


def test_whole_rows_scaled_a_million_times_are_never_cleared(model, split0):
    rows = split0.test.features
    scores = score_rows(model, 1e6 * rows[rows.any(axis=1)])
    assert {score.route for score in scores} == {Route.REVIEW}
