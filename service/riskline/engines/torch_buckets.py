"""A torch module on fixed buffers. On CUDA they are pinned, and each bucket is a CUDA graph."""

import gc
import threading
from collections.abc import Callable

import torch
from torch import Tensor

from riskline.domain.arrays import Float32s

# A process may capture one graph at a time, and a new model loads while the live one serves.
GPU_TURN = threading.Lock()
_WARM_UP_RUNS = 3

# Runs the module on the tensor that it was prepared for.
Replay = Callable[[], Tensor]


class TorchBucket:
    def __init__(
        self, rows: int, width: int, device: str, prepare: Callable[[Tensor], Replay]
    ) -> None:
        pinned = device == "cuda"
        with GPU_TURN:
            self._host_inputs = torch.zeros(rows, width, pin_memory=pinned)
            self._inputs = torch.zeros(rows, width, device=device)
            self._replay = prepare(self._inputs)
            self._host_outputs = torch.zeros(self._replay().shape, pin_memory=pinned)
        self.features: Float32s = self._host_inputs.numpy()
        self._outputs: Float32s = self._host_outputs.numpy()

    def run(self) -> Float32s:
        with GPU_TURN:
            self._inputs.copy_(self._host_inputs, non_blocking=True)
            # All three steps share a stream, and this blocking copy waits for it.
            self._host_outputs.copy_(self._replay())
        return self._outputs


class CudaGraphs:
    """One module's graphs share their scratch memory, since each output is copied out at once."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    @torch.no_grad()
    def capture(self, inputs: Tensor) -> Replay:
        # cuBLAS sets itself up for each thread and stream, which it cannot do during a capture.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_RUNS):
                self._module(inputs)
        self._stream.synchronize()

        graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        # Collecting a retired model's graphs on this thread would void the capture.
        gc.disable()
        try:
            with torch.cuda.graph(
                graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local"
            ):
                outputs: Tensor = self._module(inputs).contiguous()
        finally:
            if collecting:
                gc.enable()

        def replay() -> Tensor:
            graph.replay()
            return outputs

        return replay
