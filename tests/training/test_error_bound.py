import numpy as np
import pytest

from riskline.domain.decisions import Thresholds
from riskline.domain.errors import InvalidInputError
from riskline.engines.uncertainty import Estimate
from riskline.models.model import Rows
from riskline.models.table_model import TableModel
from riskline.routing import model_rules
from riskline.training import error_bound, pipeline
from riskline.training.error_bound import Sample, least_review
from riskline.training.splits import split_rows
from tests.training.support import generated, tiny_recipe

CANDIDATES = [Thresholds(0.5, cut / 100) for cut in range(20, 101, 4)]


def sample(random, rows, slope=0.2):
    """A row of uncertainty u is wrong with chance slope * u: below a cut c, slope * c / 2 are."""
    uncertainty = random.random(rows)
    estimate = Estimate(np.zeros(rows), np.zeros(rows), uncertainty)
    return Sample(estimate, np.zeros(rows, bool), random.random(rows) < slope * uncertainty)


def test_with_no_errors_the_bound_is_the_closed_form():
    clean = sample(np.random.default_rng(0), 300, slope=0)
    bound = least_review(CANDIDATES, clean, clean, 0.05, 0.95)
    assert (bound.thresholds, bound.automatic, bound.errors) == (CANDIDATES[-1], 300, 0)
    assert bound.error_rate_bound == pytest.approx(1 - 0.05 ** (1 / 300))


def test_the_bound_fails_no_more_often_than_its_confidence_allows():
    random, rates = np.random.default_rng(0), []
    for _ in range(200):
        parts = sample(random, 1000), sample(random, 3000)
        try:
            bound = least_review(CANDIDATES, *parts, 0.055, 0.9)
        except InvalidInputError:
            continue
        rates.append(0.1 * bound.thresholds.review_mutual_information)
    assert len(rates) > 180
    assert (np.array(rates) > 0.055).sum() <= 0.1 * 200
    # Reviewing everything would keep the promise too.
    assert np.median(rates) >= 0.04


def test_too_few_rows_are_refused_with_the_number_needed():
    error_bound.check_size(299, 0.01, 0.95)
    with pytest.raises(InvalidInputError, match="takes 299 calibration rows, and there are 298"):
        error_bound.check_size(298, 0.01, 0.95)


def test_a_model_too_weak_for_the_bound_is_refused():
    random = np.random.default_rng(0)
    with pytest.raises(InvalidInputError, match="too small, or the model too weak"):
        least_review(CANDIDATES, sample(random, 500, 1), sample(random, 500, 1), 0.01, 0.95)


def test_small_data_is_refused_before_training():
    split, stages = split_rows(generated(300), None, 0, [], drop_repeats=False), []
    recipe = tiny_recipe(routing={"max_error_rate": 0.01})
    with pytest.raises(InvalidInputError, match="too small to bound"):
        pipeline.train(recipe, split, 0, advance=lambda stage, _: stages.append(stage))
    assert not stages


def test_a_bounded_bundle_keeps_its_promise_on_fresh_rows(monkeypatch):
    fitted, fit = [], pipeline.fit
    monkeypatch.setattr(pipeline, "fit", lambda *given: fitted.append(given[1]) or fit(*given))
    split = split_rows(generated(8000), None, 0, [], drop_repeats=False)
    bundle = pipeline.train(tiny_recipe(routing={"max_error_rate": 0.025}), split, 0).bundle

    bound = bundle.manifest.training["error_bound"]
    assert len(fitted[0]) + bound["calibration_rows"] == len(split.train)
    assert b"drift voids it" in bundle.files["model-card.md"]
    fresh = generated(50_000, seed=1)
    _, estimate, _, far, _ = TableModel(bundle).sweep(Rows(fresh.features))
    outcomes = model_rules.decide(estimate, far, bundle.manifest.thresholds)
    wrong = (estimate.probability >= bundle.manifest.thresholds.flag_probability) != fresh.labels
    automatic = ~model_rules.reviewed(outcomes)
    assert wrong[automatic].mean() <= 0.025 < wrong.mean()
    assert automatic.mean() > 0.6
