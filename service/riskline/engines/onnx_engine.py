"""The ONNX Runtime engine."""

import contextlib
import io
import os
from collections.abc import Mapping
from importlib import metadata

import numpy as np

from riskline.domain.arrays import Float32s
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
        self.device, on_cuda = device, device is Device.CUDA
        if on_cuda and (problem := _wheel_problem()):
            raise RuntimeError(problem)
        # With the kernels on a GPU, the calling thread is all that a session needs.
        self._session = _open(graph, 1 if on_cuda else threads, shapes_recur, on_cuda=on_cuda)
        # The runtime drops a provider whose libraries do not load, without raising.
        if on_cuda and _CUDA not in self._session.get_providers():
            raise RuntimeError(
                "ONNX Runtime could not load CUDA's libraries, and has logged which; "
                "install Riskline's cuda extra"
            )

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
        # Each call waits for its own stream. Synchronising the binding would wait for the whole
        # device, and hold the GIL meanwhile.
        self._inputs.update_inplace(self.features)
        self._session.run_with_iobinding(self._binding)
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
    # The runtime prints its troubles to standard output, which carries our results.
    with contextlib.redirect_stdout(io.StringIO()):
        if on_cuda:
            onnxruntime.preload_dlls()
            # TF32 keeps ten bits, which is too few for a small mutual information.
            providers.insert(0, (_CUDA, {"use_tf32": "0"}))
        # Its fallback would hide the cause, and move a failed session to the CPU in silence.
        return onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)


def _wheel_problem() -> str | None:
    if all(any(metadata.distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        return (
            "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other's "
            "files; uninstall both, then install Riskline's cuda extra"
        )
    if _CUDA not in onnxruntime.get_available_providers():
        return "this ONNX Runtime is built without CUDA; install Riskline's cuda extra"
    return None
