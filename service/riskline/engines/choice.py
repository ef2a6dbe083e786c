"""Opens a bundle's graphs on the chosen runtime, importing only that runtime."""

import ctypes
import importlib.util
import json
import logging
import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from riskline.domain.errors import InvalidInputError, RisklineError
from riskline.engines.base import Device, Engine, Runtime, first_line
from riskline.engines.buckets import BucketedEngine, BucketSession
from riskline.engines.graph_engine import GraphEngine
from riskline.engines.threads import usable_cpus

_Opened = TypeVar("_Opened")
_log = logging.getLogger(__name__)


class Engines(NamedTuple):
    sweep: Engine
    reasons: Engine


def open_engines(
    files: Mapping[str, bytes], runtime: Runtime, device: Device, threads: int | None = None
) -> Engines:
    def open_on(device: Device) -> Engines:
        sweep, reasons = open_sessions(files, runtime, device, threads)
        return Engines(_engine(sweep), _engine(reasons))

    def trial(engines: Engines) -> None:
        for engine in engines:
            engine.warm_up(_width(files))

    return _on_chosen_device(device, open_on, trial)


def open_graph_engines(
    files: Mapping[str, bytes], runtime: Runtime, device: Device, threads: int | None = None
) -> tuple[GraphEngine, Engine]:
    def open_on(device: Device) -> tuple[GraphEngine, Engine]:
        sweep, reasons = open_sessions(files, runtime, device, threads, shapes_recur=False)
        return GraphEngine(sweep), _engine(reasons)

    return _on_chosen_device(device, open_on, lambda engines: engines[0].warm_up(_width(files)))


def _on_chosen_device(
    device: Device, open_on: Callable[[Device], _Opened], trial: Callable[[_Opened], None]
) -> _Opened:
    """A missing cuDNN, or a card without kernels, shows only at the first run. So make one."""
    if device is Device.CPU:
        return open_on(device)
    # Asking first spares machines without a driver a screen of loader errors.
    if driver := _has_driver():
        try:
            trial(engines := open_on(Device.CUDA))
        except RisklineError:
            raise
        except Exception as error:
            cause = first_line(error)
        else:
            return engines
    else:
        cause = "it needs an NVIDIA GPU and its driver"
    if device is Device.CUDA:
        raise InvalidInputError(
            f"--device cuda: cannot use CUDA here: {cause}; or use --device cpu"
        )
    if driver:
        _log.warning("CUDA failed its trial run, so the model runs on the CPU: %s", cause)
    return open_on(Device.CPU)


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _width(files: Mapping[str, bytes]) -> int:
    return len(json.loads(files["manifest.json"])["inputs"]["features"])


def _engine(session: BucketSession) -> Engine:
    return BucketedEngine(session) if session.device is Device.CUDA else Engine(session)


def open_sessions(
    files: Mapping[str, bytes],
    runtime: Runtime,
    device: Device,
    threads: int | None,
    *,
    shapes_recur: bool = True,
) -> list[BucketSession]:
    """The sweep, then the reasons, on the CPU or on CUDA."""
    threads = threads or usable_cpus()
    if runtime is Runtime.ONNX:
        from riskline.engines.onnx_engine import OnnxSession

        graphs = files["sweep.onnx"], files["reasons.onnx"]
        return [OnnxSession(graph, device, threads, shapes_recur=shapes_recur) for graph in graphs]

    if importlib.util.find_spec("torch") is None:
        raise InvalidInputError("--engine torch needs torch; install Riskline's train extra")
    from riskline.engines.torch_engine import TorchSession, torch_modules

    modules = torch_modules(json.loads(files["manifest.json"]), files["weights.safetensors"])
    return [TorchSession(module, device, threads) for module in modules]
