import subprocess
import sys

import numpy as np
import pytest

from riskline.domain import limits
from riskline.domain.decisions import Cause, Route, Thresholds
from riskline.domain.errors import InvalidInputError
from riskline.engines.base import Device, Runtime
from riskline.graphs.cones import Cone
from riskline.models.graph_model import GraphModel
from riskline.models.opener import open_model
from riskline.models.table_model import TableModel
from riskline.scoring.local import score_rows
from tests.graphs.served import numbers
from tests.graphs.support import graph_bundle, score_cones

NO_EDGES = np.empty((0, 2), int)


@pytest.fixture(scope="module", params=list(Runtime))
def model(request):
    model = open_model(graph_bundle(), request.param, Device.CPU, threads=1)
    model.warm_up()
    return model


def all_cones(model, graph):
    return graph.cones(np.arange(len(graph)), model.hops, limits.CONE_NODES)


def test_both_modes_reach_every_route(model, graph):
    whole = score_rows(model, graph.features, graph.edges)
    online = score_cones(model, all_cones(model, graph))
    assert {score.route for score in whole} == {score.route for score in online} == set(Route)


def test_a_cone_gives_the_unperturbed_probability_of_the_whole_graph(model, graph):
    whole = numbers(score_rows(model, graph.features, graph.edges))
    online = numbers(score_cones(model, all_cones(model, graph)))
    np.testing.assert_allclose(online[:, 1], whole[:, 1], atol=1e-5)
    assert np.abs(online[:, 2] - whole[:, 2]).max() > 1e-4


def test_a_cone_scores_the_same_alone_as_among_others(model, graph):
    cones = all_cones(model, graph)
    alone = [score_cones(model, [cone])[0] for cone in cones[::10]]
    together = score_cones(model, cones)[::10]
    np.testing.assert_allclose(numbers(alone), numbers(together), atol=1e-5)


def test_repeated_edges_and_self_loops_change_nothing(model, graph):
    untidy = np.concatenate([graph.edges, graph.edges[::3], [[5, 5], [0, 0]]])
    assert score_rows(model, graph.features, untidy) == score_rows(
        model, graph.features, graph.edges
    )


def test_without_edges_each_node_is_scored_as_if_alone(model, graph):
    together = score_rows(model, graph.features[:5], NO_EDGES)
    alone = [score_rows(model, row[None], NO_EDGES)[0] for row in graph.features[:5]]
    online = score_cones(
        model, [Cone(r[None], NO_EDGES, np.zeros(1, int)) for r in graph.features[:5]]
    )
    np.testing.assert_allclose(numbers(alone), numbers(together), atol=1e-5)
    np.testing.assert_allclose(numbers(online), numbers(together), atol=1e-5)


@pytest.mark.parametrize("row", [-1, 3])
def test_an_edge_outside_the_graph_or_its_own_cone_is_refused(model, graph, row):
    features, edges = graph.features[:3], np.array([[0, 1], [row, 0]])
    with pytest.raises(InvalidInputError, match=rf"edges\[1\] names row {row}"):
        score_rows(model, features, edges)
    cones = [Cone(features, e, np.ones(3, int)) for e in (edges, NO_EDGES)]
    with pytest.raises(InvalidInputError, match=f"names row {row}"):
        score_cones(model, cones)


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [(0, 0, "no nodes"), (100_001, 0, "100,000 nodes"), (2, 1_000_001, "1,000,000 edges")],
)
def test_a_graph_past_the_limits_is_refused(model, nodes, edges, message):
    with pytest.raises(InvalidInputError, match=message):
        score_rows(model, np.zeros((nodes, 8), np.float32), np.zeros((edges, 2), int))


def test_reasons_and_the_sweep_come_for_exactly_the_rows_that_want_them(model, graph):
    asked = np.arange(len(graph)) % 7 == 0
    whole = score_rows(model, graph.features, graph.edges, explain=asked)
    online = score_cones(model, all_cones(model, graph), explain=asked)
    for score, wanted in zip(whole + online, [*asked, *asked], strict=True):
        assert bool(score.reasons) == bool(score.sweep) == wanted
        if score.sweep:
            assert np.mean(score.sweep) == pytest.approx(score.illicit_probability)
            assert score.sweep[10] == pytest.approx(score.unperturbed_probability)
    assert whole[70].reasons[0] == pytest.approx(online[70].reasons[0], abs=1e-4)
    assert online[70].sweep[0] < online[70].sweep[-1]


def test_the_largest_finite_input_is_reviewed_and_leaves_every_score_finite(model, graph):
    features = graph.features.copy()
    features[20] = np.finfo(np.float32).max
    scores = score_rows(model, features, graph.edges, explain=True)
    assert Cause.OUT_OF_RANGE in scores[20].causes
    assert np.isfinite(numbers(scores)).all()


def test_each_mode_has_its_own_thresholds(graph):
    everything = Thresholds(0.5, 0.0)
    model = GraphModel(graph_bundle(), online_thresholds=everything)
    assert model.online_thresholds == everything != model.thresholds
    assert {score.route for score in score_cones(model, all_cones(model, graph))} == {Route.REVIEW}
    assert {score.route for score in score_rows(model, graph.features, graph.edges)} == set(Route)


def test_a_graph_bundle_is_not_opened_as_a_table_model():
    with pytest.raises(InvalidInputError, match="scores graphs"):
        TableModel(graph_bundle())


def test_scoring_on_onnx_never_imports_torch(graph_folder):
    script = (
        "import pathlib, sys; from riskline.bundle import folder;"
        "from riskline.models.opener import open_model;"
        "open_model(folder.load(pathlib.Path(sys.argv[1]))).warm_up();"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, graph_folder], check=True)
