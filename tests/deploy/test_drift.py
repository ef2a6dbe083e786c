"""The distance and its window, on generated rows."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

from riskline.api.http.exposition import MOST_DRIFTED_FEATURES, Exposition
from riskline.bundle.manifest import OnlineReference, Reference
from riskline.telemetry.drift import FEWEST_ROWS, IDLE_SECONDS, Drift, Window, distance
from riskline.telemetry.metrics import Metrics

EVEN = np.linspace(0, 1, 21).tolist()
DISTRIBUTIONS = {
    "normal": lambda random, rows: random.normal(size=rows),
    "heavy-tailed": lambda random, rows: random.lognormal(0, 3, rows),
    "mostly zero": lambda random, rows: random.exponential(size=rows) * (random.random(rows) < 0.1),
    "counts": lambda random, rows: random.poisson(2, rows),
    "constant": lambda _, rows: np.zeros(rows),
}


def uniform_reference(width=3, online=None):
    return Reference(
        feature_quantiles=[EVEN] * width,
        lowest_in_range=[0] * width,
        highest_in_range=[1] * width,
        probability_quantiles=EVEN,
        mutual_information_quantiles=EVEN,
        review_rate=0.1,
        online=online,
    )


def uniform(rows, width=3):
    """Features, then a probability and a mutual information."""
    return np.random.default_rng(rows).random((rows, width + 2), np.float32)


def add(window, rows, at_once=100):
    for start in range(0, len(rows), at_once):
        batch = rows[start : start + at_once]
        window.add(batch[:, :-2], (batch[:, -2], batch[:, -2], batch[:, -1]))


@pytest.mark.parametrize("shift", [0, 0.3, -1, 1e6])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_the_distance_is_at_most_one_quantile_below_kolmogorov_smirnovs(name, shift):
    random = np.random.default_rng(0)
    fitted, sample = (DISTRIBUTIONS[name](random, rows).astype("f4") for rows in (10_001, 2000))
    sample += shift
    exact = ks_2samp(fitted, sample, method="asymp").statistic
    found = distance(sample, np.quantile(fitted, EVEN, method="lower"))
    assert exact - 0.051 <= found <= exact + 0.001
    assert shift or found < 0.05


def test_nothing_is_reported_until_there_are_enough_rows():
    window = Window(uniform_reference(), online=False)
    add(window, uniform(FEWEST_ROWS - 1))
    assert window.drift() is None
    add(window, uniform(1))
    assert window.drift().rows == FEWEST_ROWS


@pytest.mark.parametrize("column", range(5))
def test_only_the_shifted_signal_drifts_and_it_recovers_as_the_window_moves_on(column):
    def distances():
        drift = window.drift()
        return [*drift.features, drift.probability, drift.mutual_information]

    window, rows = Window(uniform_reference(), online=False), uniform(2000)
    rows[:, column] += 0.4
    add(window, rows)
    assert distances() == pytest.approx(0.4 * np.eye(5)[column], abs=0.05)
    add(window, uniform(2001))
    assert max(distances()) < 0.05
    assert window.drift().rows == 2000


def test_a_large_batch_whose_rows_alternate_is_sampled_fairly():
    window, rows = Window(uniform_reference(), online=False), uniform(8 * 512)
    rows[::2] /= 2
    rows[1::2] = 0.5 + rows[1::2] / 2
    add(window, rows, at_once=512)
    assert window.drift().features.max() < 0.05


def test_one_huge_batch_does_not_fill_the_window():
    window = Window(uniform_reference(), online=False)
    add(window, uniform(2000))
    add(window, uniform(10_000) + 5, at_once=10_000)
    assert window.drift().probability == pytest.approx(256 / 2000, abs=0.03)


def test_a_wide_model_keeps_fewer_rows():
    window = Window(uniform_reference(4096), online=False)
    add(window, uniform(700, 4096))
    assert window.drift().rows == FEWEST_ROWS


def test_an_idle_window_falls_silent_until_rows_come_again():
    now = [0]
    window = Window(uniform_reference(), online=False, clock=lambda: now[0])
    add(window, uniform(600) + 5)
    now[0] = IDLE_SECONDS
    assert window.drift().probability == 1
    now[0] += 1
    assert window.drift() is None
    add(window, uniform(1))
    assert window.drift().rows == 601


def test_online_scores_are_compared_with_the_online_reference():
    halved = [level / 2 for level in EVEN]
    online = OnlineReference(
        probability_quantiles=EVEN, mutual_information_quantiles=halved, review_rate=0.1
    )
    for is_online, expected in ((True, 0.5), (False, 0)):
        window = Window(uniform_reference(online=online), online=is_online)
        add(window, uniform(2000))
        assert window.drift().mutual_information == pytest.approx(expected, abs=0.05)


def test_a_scrape_names_the_worst_features_however_many_were_the_worst_before():
    def scraped(model):
        samples = (s for family in Exposition(metrics, dict).collect() for s in family.samples)
        drift = (s for s in samples if s.name == "riskline_feature_drift")
        return {s.labels["feature"]: s.value for s in drift if s.labels["model"] == model}

    metrics, names = Metrics(), [f"f{column}" for column in range(400)]
    metrics.drifted("calm", ["only"], Drift(np.array([0.001]), 0, 0, 2000))
    for noise in np.random.default_rng(0).random((50, 400)) / 20:
        metrics.drifted("wide", names, Drift(noise, 0, 0, 2000))
    metrics.drifted("wide", names, Drift(np.arange(400) / 400, 0, 0, 2000))
    assert scraped("wide") == {f"f{n}": n / 400 for n in range(400 - MOST_DRIFTED_FEATURES, 400)}
    assert scraped("calm") == {"only": 0.001}
