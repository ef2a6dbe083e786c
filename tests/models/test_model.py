import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from riskline.domain.batches import route_and_causes
from riskline.domain.decisions import Cause, Route, Thresholds
from riskline.engines.threads import usable_cpus
from riskline.engines.uncertainty import Estimate
from riskline.models.table_model import TableModel
from riskline.networks.network import Network
from riskline.networks.sweep import Sweep
from riskline.routing import model_rules
from riskline.scoring.local import score_rows
from tests.support import accounts

MODEL = TableModel(accounts.BUNDLE)
FINITE = st.floats(width=32, allow_nan=False, allow_infinity=False)


def linear_network(weights, bias):
    """Its one hidden unit is on for small inputs, so the margin is weights . x + bias."""
    network = Network(len(weights), [1])
    with torch.no_grad():
        network.scaler.mean.zero_()
        network.hidden[0].weight[:], network.hidden[0].bias[:] = torch.tensor(weights), 10
        network.output.weight[:] = torch.tensor([[0.0], [1.0]])
        network.output.bias[:] = torch.tensor([0.0, bias - 10])
    return network


@pytest.mark.parametrize("bias", [0.0, -200.0, 200.0])
def test_a_linear_margin_moves_by_eps_times_the_l1_norm_however_confident(bias):
    sweep = Sweep(linear_network([2.0, -3.0, 0.0], bias), eps_max=0.5, steps=5)
    margins = sweep(torch.tensor([[1.0, 1.0, 7.0]])).detach()
    np.testing.assert_allclose(margins[0], bias - 1 + 5 * np.array([-0.5, -0.25, 0, 0.25, 0.5]))


def test_the_sweep_is_one_graph_from_raw_features_to_every_margin():
    graph = onnx.load_from_string(accounts.BUNDLE.files["sweep.onnx"]).graph
    [features], [margins] = graph.input, graph.output
    assert features.type.tensor_type.shape.dim[1].dim_value == len(accounts.NAMES)
    assert margins.type.tensor_type.shape.dim[1].dim_value == 21


@given(st.integers(0, 2**32 - 1), st.integers(1, 200))
def test_a_score_does_not_depend_on_its_batch(seed, size):
    rows = accounts.varied_rows(size, seed)
    row = seed % size
    together, [alone] = score_rows(MODEL, rows)[row], score_rows(MODEL, rows[row : row + 1])
    assert together.illicit_probability == pytest.approx(alone.illicit_probability, abs=1e-5)
    assert together.mutual_information == pytest.approx(alone.mutual_information, 0.01, abs=1e-7)


@given(arrays(np.float32, (2, len(accounts.NAMES)), elements=FINITE))
def test_any_finite_input_gets_a_finite_score_and_reasons(rows):
    for score in score_rows(MODEL, rows, explain=True):
        assert np.isfinite([*score[:4], *(r.contribution for r in score.reasons)]).all()


def test_the_example_accounts_reach_every_route_and_cause():
    scores = score_rows(MODEL, accounts.ROWS)
    assert {score.route for score in scores} == set(Route)
    assert {cause for score in scores for cause in score.causes} == set(list(Cause)[:4])


@pytest.mark.parametrize(
    ("probability", "information", "far", "route", "causes"),
    [
        (0.1, 0.009, False, Route.CLEAR, []),
        (0.1, 0.01, False, Route.REVIEW, [Cause.HIGH_MUTUAL_INFORMATION]),
        (0.1, np.nan, False, Route.REVIEW, [Cause.HIGH_MUTUAL_INFORMATION]),
        (0.0, 0.0, True, Route.REVIEW, [Cause.OUT_OF_RANGE]),
        (0.3, 0.0, False, Route.REVIEW, [Cause.BORDERLINE_PROBABILITY]),
        (0.5, 0.0, False, Route.FLAG, [Cause.HIGH_PROBABILITY]),
        (0.9, 0.5, True, Route.REVIEW, [Cause.HIGH_MUTUAL_INFORMATION, Cause.OUT_OF_RANGE]),
    ],
)
def test_review_comes_before_flag_and_thresholds_are_inclusive(
    probability, information, far, route, causes
):
    estimate = Estimate(*np.array([[probability], [probability], [information]]))
    [outcome] = model_rules.decide(estimate, np.array([far]), Thresholds(0.5, 0.01, 0.2, 0.4))
    assert route_and_causes(int(outcome)) == (route, tuple(causes))


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/pod/app", {"pod/cpu.max": "350000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "200", "cpu/cpu.cfs_period_us": "100"}, 2),
    ],
)
def test_threads_follow_the_containers_quota(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert usable_cpus(tmp_path, tmp_path / "membership") == expected
