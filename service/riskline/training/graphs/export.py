"""A trained graph network as a bundle's binary files."""

import onnx
import safetensors.torch
import torch
from onnx import compose, helper

from riskline.bundle import folder
from riskline.engines.graph_engine import INPUTS
from riskline.networks.graph_attribution import GraphAttribution
from riskline.networks.graph_network import GraphNetwork, Links
from riskline.networks.graph_sweep import Aim, Step
from riskline.training.export import to_onnx, traced

_ANY = torch.export.Dim.DYNAMIC
_ROWS = {0: _ANY}
_LINK_SHAPES = Links._make([_ROWS, _ROWS, {0: _ANY, 1: _ANY}, {0: _ANY, 2: _ANY}, _ROWS])
_NODES = 7


def export_graph_parts(network: GraphNetwork) -> dict[str, bytes]:
    columns = network.arguments["features"] + network.width * (1 + len(network.middle))
    return {
        folder.SWEEP: _sweep(network).SerializeToString(),
        folder.REASONS: to_onnx(GraphAttribution(network), columns, "contributions"),
        folder.WEIGHTS: safetensors.torch.save(network.state_dict()),
    }


def _sweep(network: GraphNetwork) -> onnx.ModelProto:
    """Aim, then a Scan of Step over the rounds of eps: what GraphSweep does in Python."""
    links = list(INPUTS[3:])
    parents = links[: len(Links._fields)]
    count = len(network.gates)
    line = [f"{kind}_{index}" for kind in ("gate", "slope") for index in range(count)]
    features, targets = torch.zeros(_NODES, network.arguments["features"]), torch.ones(_NODES, 1)
    model = traced(
        Aim(network),
        (features, targets, _example_links(2, 4), _example_links(3, 5)),
        (_ROWS, _ROWS, _LINK_SHAPES, _LINK_SHAPES),
        ["features", "targets", *links],
        [*line, "context"],
    )
    gates, slopes = ([torch.zeros(_NODES, network.width) for _ in range(count)] for _ in range(2))
    step = traced(
        Step(network),
        (torch.zeros(3, 1), gates, slopes, _example_links(2, 4)),
        (_ROWS, [_ROWS] * count, [_ROWS] * count, _LINK_SHAPES),
        ["few_eps", *line, *parents],
        ["few_margins"],
    )
    # The body keeps its inputs' names, and so reads all but the first from the outer graph.
    body = compose.add_prefix_graph(step.graph, "step_", rename_inputs=False)
    for node in body.node:
        node.input[:] = [_outer(name, step.graph) for name in node.input]
    body.input[0].name = "few_eps"
    del body.input[1:]
    graph = model.graph
    del graph.output[:-1]
    graph.node.append(
        helper.make_node(
            "Scan", ["eps"], ["margins"], body=body, num_scan_inputs=1, scan_output_axes=[1]
        )
    )
    number = onnx.TensorProto.FLOAT
    graph.input.insert(2, helper.make_tensor_value_info("eps", number, ["rounds", "copies", 1]))
    graph.output.insert(0, helper.make_tensor_value_info("margins", number, [None] * 3))
    # The two traces name their dimensions apart, and equal names would promise equal sizes.
    for part in (graph, graph.node[-1].attribute[0].g):
        del part.value_info[:]
        for value in (*part.input, *part.output):
            for dimension in value.type.tensor_type.shape.dim:
                dimension.ClearField("dim_param")
    return model


def _outer(name: str, step: onnx.GraphProto) -> str:
    bare = name.removeprefix("step_")
    return bare if any(value.name == bare for value in step.input) else name


def _example_links(size: int, groups: int) -> Links:
    return Links(
        torch.zeros(_NODES, dtype=torch.long),
        torch.zeros(_NODES, 1),
        torch.zeros(groups, size, dtype=torch.long),
        torch.zeros(groups, 1, size),
        torch.zeros(groups, 1, dtype=torch.long),
    )
