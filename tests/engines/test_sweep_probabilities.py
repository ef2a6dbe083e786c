import numpy as np
import pytest

from riskline.models.table_model import TableModel
from riskline.scoring.local import score_rows
from tests.support import accounts


def test_the_sweep_comes_with_reasons_and_averages_to_the_probability():
    asked = np.arange(40) % 2 == 0
    scores = score_rows(TableModel(accounts.BUNDLE), accounts.varied_rows(40, 0), explain=asked)
    assert [len(score.sweep) for score in scores] == [21, 0] * 20
    for score in scores[::2]:
        assert np.mean(score.sweep) == pytest.approx(score.illicit_probability)
        assert score.sweep[10] == pytest.approx(score.unperturbed_probability)
    assert np.median([score.sweep[11] - score.sweep[9] for score in scores[::2]]) > 0
