"""Opens a bundle's graphs on the chosen runtime, importing only that runtime."""

import importlib.util
import json
from collections.abc import Mapping
from typing import NamedTuple

from riskline.domain.errors import InvalidInputError
from riskline.engines.base import CPU_TILE_ROWS, Device, Engine, Runtime
from riskline.engines.buckets import BucketedEngine, BucketSession
from riskline.engines.graph_engine import GraphEngine
from riskline.engines.threads import usable_cpus

# Weights and activations share the cache, so a small network has room for larger tiles.
_SMALL_GRAPH_BYTES = 256 * 1024


class Engines(NamedTuple):
    sweep: Engine
    reasons: Engine


def open_engines(
    files: Mapping[str, bytes], runtime: Runtime, device: Device, threads: int | None = None
) -> Engines:
    sweep, reasons = open_sessions(files, runtime, device, threads)
    small = len(files["sweep.onnx"]) < _SMALL_GRAPH_BYTES
    return Engines(_engine(sweep, CPU_TILE_ROWS * (2 if small else 1)), _engine(reasons))


def open_graph_engines(
    files: Mapping[str, bytes], runtime: Runtime, device: Device, threads: int | None = None
) -> tuple[GraphEngine, Engine]:
    sweep, reasons = open_sessions(files, runtime, device, threads, shapes_recur=False)
    return GraphEngine(sweep), _engine(reasons)


def _engine(session: BucketSession, tile_rows: int = CPU_TILE_ROWS) -> Engine:
    return BucketedEngine(session) if session.device is Device.CUDA else Engine(session, tile_rows)


def open_sessions(
    files: Mapping[str, bytes],
    runtime: Runtime,
    device: Device,
    threads: int | None,
    *,
    shapes_recur: bool = True,
) -> list[BucketSession]:
    """The sweep, then the reasons."""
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
