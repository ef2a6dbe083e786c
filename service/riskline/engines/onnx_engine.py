"""The ONNX Runtime engine."""

import contextlib
import ctypes
import io
import os
import sys
from collections.abc import Mapping

import numpy as np

from riskline.domain.arrays import Float32s
from riskline.domain.errors import InvalidInputError
from riskline.engines.base import Device

# ONNX Runtime reports usage to its maker unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_CUDA = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"

# A session would keep a large graph's gigabyte for good, and a replay or a shadow has its own.
_LARGE_INPUT_BYTES = 16 * 1024 * 1024
_GIVE_MEMORY_BACK = onnxruntime.RunOptions()
_GIVE_MEMORY_BACK.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")


class OnnxSession:
    def __init__(
        self, graph: bytes, device: Device, threads: int, *, shapes_recur: bool = True
    ) -> None:
        self.device = Device.CPU
        if device is not Device.CPU and _cuda_may_work():
            # The kernels run on the GPU, so the calling thread is all that a session needs.
            self._session = _open(graph, 1, shapes_recur, on_cuda=True)
            # Asking for CUDA proves nothing, since the runtime falls back without raising.
            if _CUDA in self._session.get_providers():
                self.device = Device.CUDA
                return
        if device is Device.CUDA:
            raise InvalidInputError(
                "--device cuda: ONNX Runtime cannot use CUDA here; it needs an NVIDIA GPU, its "
                "driver and Riskline's cuda extra, or use --device cpu"
            )
        self._session = _open(graph, threads, shapes_recur, on_cuda=False)

    def call(self, inputs: Mapping[str, np.ndarray]) -> list[Float32s]:
        large = sum(array.nbytes for array in inputs.values()) > _LARGE_INPUT_BYTES
        options = _GIVE_MEMORY_BACK if large and self.device is Device.CPU else None
        outputs: list[Float32s] = self._session.run(None, inputs, options)
        return outputs

    def bucket(self, rows: int, width: int) -> "OnnxBucket":
        return OnnxBucket(self._session, self.device, rows, width)


class OnnxBucket:
    """Its input and output stay bound to memory on the device, so a run allocates neither.

    It is not captured as a CUDA graph: the runtime's capture forbids allocations and copies on
    every other thread, and a new model loads while the live one serves.
    """

    def __init__(
        self, session: onnxruntime.InferenceSession, device: Device, rows: int, width: int
    ) -> None:
        self.features: Float32s = np.zeros((rows, width), np.float32)
        self._session, self._binding = session, session.io_binding()
        [source], [result] = session.get_inputs(), session.get_outputs()
        # A first run gives the output's shape, and grows the runtime's arena to fit.
        [example] = session.run(None, {source.name: self.features})
        self._inputs, self._outputs = (
            onnxruntime.OrtValue.ortvalue_from_shape_and_type(shape, np.float32, device.value, 0)
            for shape in (self.features.shape, example.shape)
        )
        self._binding.bind_ortvalue_input(source.name, self._inputs)
        self._binding.bind_ortvalue_output(result.name, self._outputs)

    def run(self) -> Float32s:
        self._inputs.update_inplace(self.features)
        # The copies and the run use different CUDA streams.
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding)
        self._binding.synchronize_outputs()
        outputs: Float32s = self._outputs.numpy()
        return outputs


def _open(
    graph: bytes, threads: int, shapes_recur: bool, *, on_cuda: bool
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # The runtime keeps a memory plan for every shape that it has seen, without bound.
    options.enable_mem_pattern = shapes_recur
    # Idle workers would otherwise spin on the cores that serve gRPC and the store.
    options.add_session_config_entry("session.force_spinning_stop", "1")

    providers: list[object] = [_CPU]
    # The runtime prints its fallbacks to standard output, which carries our results.
    with contextlib.redirect_stdout(io.StringIO()):
        if on_cuda:
            onnxruntime.preload_dlls()
            # TF32 keeps ten bits, which is too few for a small mutual information.
            providers.insert(0, (_CUDA, {"use_tf32": "0"}))
        session = onnxruntime.InferenceSession(graph, options, providers=providers)
    session.disable_fallback()
    return session


def _cuda_may_work() -> bool:
    """Spares machines without a driver a screen of loader errors."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return _CUDA in onnxruntime.get_available_providers()
