import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from riskline.engines.uncertainty import summarise

MARGINS = arrays(np.float32, (3, 21), elements=st.floats(-(2.0**100), 2.0**100, width=32))


def exact_information(margins):
    def entropy(p):
        return -p * p.ln() - (1 - p) * (1 - p).ln()

    with localcontext(prec=80):
        samples = [1 / (1 + (-Decimal(float(margin))).exp()) for margin in margins]
        count = len(samples)
        return float(entropy(sum(samples) / count) - sum(map(entropy, samples)) / count)


@pytest.mark.parametrize("margin", [-40.0, -1.0, 0.0, 3.0, 40.0])
def test_equal_samples_carry_no_information(margin):
    estimate = summarise(np.full((1, 21), margin))
    assert estimate.mutual_information[0] == pytest.approx(0, abs=1e-15)
    assert estimate.probability[0] == pytest.approx(1 / (1 + math.exp(-margin)))


def test_opposite_certain_samples_carry_ln_2():
    estimate = summarise(np.array([[-500.0, -500.0, 500.0, 500.0]]))
    assert estimate.mutual_information[0] == pytest.approx(math.log(2))
    assert estimate.probability[0] == pytest.approx(0.5)


def test_the_unperturbed_probability_is_the_middle_sample():
    assert summarise(np.array([[9.0, math.log(3), -9.0]])).unperturbed[0] == pytest.approx(0.75)


@pytest.mark.parametrize("centre", [-30, -8, 0, 8, 30])
@pytest.mark.parametrize("spread", [1e-3, 0.1, 5])
def test_small_information_keeps_its_relative_precision(centre, spread):
    margins = np.linspace(centre - spread, centre + spread, 21, dtype=np.float32)
    found = summarise(margins[None]).mutual_information[0]
    assert found == pytest.approx(exact_information(margins), rel=1e-5, abs=0)


@given(MARGINS)
def test_any_margins_give_values_within_their_bounds(margins):
    probability, unperturbed, information = summarise(margins)
    assert ((probability >= 0) & (probability <= 1) & (unperturbed >= 0) & (unperturbed <= 1)).all()
    assert ((information >= 0) & (information <= math.log(2))).all()


@given(MARGINS)
def test_swapping_the_classes_mirrors_the_probability_and_keeps_the_information(margins):
    one, other = summarise(margins), summarise(-margins)
    np.testing.assert_allclose(one.probability, 1 - other.probability, atol=1e-12)
    np.testing.assert_allclose(one.mutual_information, other.mutual_information, atol=1e-12)
