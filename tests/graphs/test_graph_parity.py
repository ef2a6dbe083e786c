from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from riskline.engines.adjacency import distinct
from riskline.engines.base import Device, Runtime
from riskline.engines.graph_engine import GraphEngine
from riskline.engines.torch_engine import TorchSession
from riskline.models.graph_model import GraphModel
from riskline.networks.graph_attribution import GraphAttribution
from riskline.networks.graph_sweep import GraphSweep
from riskline.scoring.local import score_rows
from riskline.studies.elliptic_tables import ABLATIONS
from riskline.training.graphs.fitting import fit_graph
from riskline.training.graphs.temporal_gcn import edge_index
from riskline.training.pipeline import repeatable
from tests.graphs.reference import Reference, agreement
from tests.graphs.support import graph_bundle, quick_recipe, sample_graph, score_cones

PARITY = 0.995
needs_cuda = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
]
ENGINES = [
    *[(Runtime.ONNX, Device.CPU, threads) for threads in (1, 2, 4)],
    (Runtime.TORCH, Device.CPU, 1),
    *[pytest.param(runtime, Device.CUDA, 1, marks=needs_cuda) for runtime in Runtime],
]


def with_hubs(graph):
    """Three nodes that hundreds pay, and three that pay hundreds; cycles come with them."""
    random = np.random.default_rng(0)
    spokes = random.integers(len(graph), size=1500)
    hubs = np.column_stack([spokes, random.integers(3, size=len(spokes))])
    edges = np.concatenate([graph.edges, hubs, hubs[:, ::-1] % (len(graph) - 3) + [3, 0]])
    return replace(graph, edges=distinct(edges, len(graph)))


@pytest.fixture(scope="module", params=["step 30", "step 30 with hubs", "generated with hubs"])
def case(request):
    """A bundle, a graph, its online targets, and what the reference gives in each mode."""
    if request.param.startswith("generated"):
        bundle, graph = graph_bundle(), sample_graph(1000)
    else:
        bundle, graph = map(request.getfixturevalue, ("step30_bundle", "step30"))
    reference = Reference(bundle)
    targets = np.arange(0, len(graph), 6)
    if request.param.endswith("hubs"):
        graph, targets = with_hubs(graph), np.array([0, 4])
    whole = reference.sweep(graph.features, graph.edges)
    return bundle, graph, targets, whole, reference.online(graph.features, graph.edges, targets)


@pytest.mark.parametrize(("runtime", "device", "threads"), ENGINES)
def test_both_modes_match_pyg_and_autograd_in_float64(case, runtime, device, threads):
    bundle, graph, targets, whole, online = case
    model = GraphModel(bundle, runtime, device, threads=threads)
    scores = score_rows(model, graph.features, graph.edges)
    assert agreement(scores, whole, model.thresholds) >= PARITY
    scores = score_cones(model, graph.cones(targets, model.hops, len(graph)))
    assert agreement(scores, online, model.online_thresholds) >= PARITY


def test_shuffling_nodes_and_edges_changes_nothing(case):
    bundle, graph, *_ = case
    model, random = GraphModel(bundle, threads=1), np.random.default_rng(1)
    scores = score_rows(model, graph.features, graph.edges)
    assert score_rows(model, graph.features, random.permutation(graph.edges)) == scores
    order = random.permutation(len(graph))
    shuffled = score_rows(model, graph.features[order], order.argsort()[graph.edges])
    expected = np.array([score[:3] for score in scores])[order]
    assert agreement(shuffled, expected, model.thresholds) == 1


def test_the_sweep_is_one_valid_graph_without_scatter_nd():
    model = onnx.load_from_string(graph_bundle().files["sweep.onnx"])
    onnx.checker.check_model(model, full_check=True)
    body = onnx.helper.get_node_attr_value(model.graph.node[-1], "body")
    operators = {node.op_type for node in (*model.graph.node, *body.node)}
    assert "ScatterElements" in operators
    assert "ScatterND" not in operators


@pytest.mark.parametrize(
    ("layers", "hops"), [(("lstm", "tag", "tag"), 3), *(row[:2] for row in ABLATIONS)]
)
def test_every_variant_is_served_and_explained_as_it_was_trained(layers, hops):
    graph, eps = sample_graph(), np.array([-0.1, 0, 0.1], np.float32)
    with repeatable(0, graph.table(np.arange(1))):
        network = fit_graph(quick_recipe(layers=layers, hops=hops), graph, np.arange(100))
    frozen = network.frozen()
    engine = GraphEngine(TorchSession(GraphSweep(frozen), Device.CPU, 1))
    swept = engine.run(graph.features, graph.edges, eps)
    rows = torch.from_numpy(np.hstack([graph.features, swept.context]))
    contributions = GraphAttribution(frozen)(rows)

    network = network.double()
    for layer in network.layers:
        layer.normalize = True

    def margins(inputs):
        return network(inputs, edge_index(graph.edges)).diff(dim=1)[:, 0]

    inputs = network.scaler(torch.from_numpy(graph.features)).requires_grad_()
    [gradient] = torch.autograd.grad(torch.nn.functional.softplus(margins(inputs)).sum(), inputs)
    with torch.no_grad():
        expected = torch.stack([margins(inputs + e * gradient.sign()) for e in eps.tolist()], 1)
        np.testing.assert_allclose(swept.margins, expected, atol=1e-4)
        # A node's contributions add up to what it loses when it alone becomes the median row.
        for node in range(20, 200, 20):
            plain = inputs.clone()
            plain[node] = network.scaler(network.scaler.median)
            lost = float(expected[node, 1] - margins(plain)[node])
            assert float(contributions[node].sum()) == pytest.approx(lost, abs=0.15, rel=0.05)
