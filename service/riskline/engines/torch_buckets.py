"""A torch module on fixed buffers. On CUDA they are pinned, and each bucket is a CUDA graph."""

import gc
import threading
import weakref
from collections.abc import Callable

import torch
from torch import Tensor

from riskline.domain.arrays import Float32s

# A process may capture one graph at a time, and a new model loads while the live one serves.
GPU_TURN = threading.Lock()
_WARM_UP_RUNS = 3
_POOLED_STREAMS = 32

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


class CaptureStreams:
    """Lends each of torch's pooled streams to one module at a time.

    Destroying a graph frees its stream's cuBLAS workspace, which every graph captured on that
    stream still uses (pytorch/pytorch#193402).
    """

    def __init__(self, from_pool: Callable[[], torch.cuda.Stream]) -> None:
        self._from_pool = from_pool
        self._lent: set[int] = set()

    def take(self) -> torch.cuda.Stream | None:
        """None while all are lent. The caller holds GPU_TURN."""
        for _ in range(_POOLED_STREAMS):
            if (stream := self._from_pool()).cuda_stream not in self._lent:
                self._lent.add(stream.cuda_stream)
                return stream
        return None

    def graphs_of(self, owner: object, stream: torch.cuda.Stream) -> list[torch.cuda.CUDAGraph]:
        """The list that alone holds the owner's graphs: they go together, and before the stream."""
        graphs: list[torch.cuda.CUDAGraph] = []

        def give_back() -> None:
            graphs.clear()
            self._lent.discard(stream.cuda_stream)

        weakref.finalize(owner, give_back)
        return graphs


CAPTURE_STREAMS = CaptureStreams(torch.cuda.Stream)


class CudaGraphs:
    """One module's graphs share their scratch memory, since each output is copied out at once."""

    def __init__(self, module: torch.nn.Module, stream: torch.cuda.Stream) -> None:
        self._graphs = CAPTURE_STREAMS.graphs_of(self, stream)
        self._module, self._stream, self._pool = module, stream, torch.cuda.graph_pool_handle()

    @torch.no_grad()
    def capture(self, inputs: Tensor) -> Replay:
        # cuBLAS sets itself up for each thread and stream, which it cannot do during a capture.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_RUNS):
                self._module(inputs)
        self._stream.synchronize()

        place, collecting = len(self._graphs), gc.isenabled()
        # Kept even if its capture fails, for the sake of the others' workspace.
        self._graphs.append(torch.cuda.CUDAGraph())
        # Collecting a retired model's graphs on this thread would void the capture.
        gc.disable()
        try:
            with torch.cuda.graph(
                self._graphs[place],
                pool=self._pool,
                stream=self._stream,
                capture_error_mode="thread_local",
            ):
                outputs: Tensor = self._module(inputs).contiguous()
        finally:
            if collecting:
                gc.enable()

        def replay() -> Tensor:
            self._graphs[place].replay()
            return outputs

        return replay
