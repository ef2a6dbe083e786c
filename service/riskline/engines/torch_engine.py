"""The PyTorch engine: it runs the modules that the ONNX graphs were exported from."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch

from riskline.domain.arrays import Float32s
from riskline.engines.base import Device
from riskline.engines.torch_buckets import (
    CAPTURE_STREAMS,
    GPU_TURN,
    CudaGraphs,
    Replay,
    TorchBucket,
)
from riskline.networks.attribution import Attribution
from riskline.networks.graph_attribution import GraphAttribution
from riskline.networks.graph_network import GraphNetwork
from riskline.networks.graph_sweep import GraphSweep
from riskline.networks.network import Network
from riskline.networks.sweep import Sweep


class TorchSession:
    def __init__(self, module: torch.nn.Module, device: Device, threads: int) -> None:
        self.device, use_cuda = device, device is Device.CUDA
        if use_cuda and not torch.cuda.is_available():
            raise RuntimeError("torch finds no CUDA device; install a CUDA build of torch")
        torch.set_num_threads(threads)
        # TF32 keeps ten bits, which is too few for a small mutual information.
        torch.set_float32_matmul_precision("highest")
        self._turn = GPU_TURN if use_cuda else nullcontext()
        with self._turn:
            self._module = module.to(self.device.value).eval()
            stream = CAPTURE_STREAMS.take() if use_cuda else None
            self._graphs = None if stream is None else CudaGraphs(self._module, stream)

    def call(self, inputs: Mapping[str, np.ndarray]) -> list[Float32s]:
        with self._turn, torch.inference_mode():
            tensors = [torch.tensor(array, device=self.device.value) for array in inputs.values()]
            outputs = self._module(*tensors)
            listed = outputs if isinstance(outputs, list) else [outputs]
            return [output.cpu().numpy() for output in listed]

    def bucket(self, rows: int, width: int) -> TorchBucket:
        prepare = self._graphs.capture if self._graphs else self._uncaptured
        return TorchBucket(rows, width, self.device.value, prepare)

    def _uncaptured(self, inputs: torch.Tensor) -> Replay:
        return partial(torch.no_grad()(self._module.forward), inputs)


def torch_modules(manifest: Mapping[str, Any], weights: bytes) -> list[torch.nn.Module]:
    """The sweep, then the reasons."""
    if manifest.get("graph"):
        graph_network = GraphNetwork.restore(manifest["network"], weights)
        return [GraphSweep(graph_network), GraphAttribution(graph_network)]
    network = Network.restore(manifest["network"], weights)
    return [Sweep(network, **manifest["sweep"]), Attribution(network)]
