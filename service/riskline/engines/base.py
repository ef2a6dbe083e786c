"""What every engine has in common."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Protocol

import numpy as np

from riskline.domain.arrays import Float32s

# A tile's activations fit a CPU's cache; a GPU takes the batch whole.
CPU_TILE_ROWS = 128


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class Runtime(StrEnum):
    ONNX = "onnx"
    TORCH = "torch"


class Session(Protocol):
    """One of a bundle's graphs, loaded on a runtime."""

    device: Device

    def call(self, inputs: Mapping[str, np.ndarray]) -> list[Float32s]: ...


class EngineLostError(RuntimeError):
    """A run failed, and so did a warm-up after it. A fatal CUDA error lasts for the process."""


def check_alive(warm_up: Callable[[], None]) -> None:
    """After a failed run, tells a lost engine from a batch that it could not take."""
    try:
        warm_up()
    except Exception as error:
        raise EngineLostError(first_line(error)) from error


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:500] or type(error).__name__


class Engine:
    """Runs one graph from raw features, (rows, features), to a row of outputs for each."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.device = session.device

    def run(self, features: Float32s) -> Float32s:
        try:
            return self._batch(features)
        except Exception:
            check_alive(lambda: self.warm_up(features.shape[1]))
            raise

    def warm_up(self, width: int) -> None:
        self._batch(np.zeros((1, width), np.float32))

    def _batch(self, features: Float32s) -> Float32s:
        return self._in_pieces(features, CPU_TILE_ROWS)

    def _in_pieces(self, features: Float32s, rows: int) -> Float32s:
        if len(features) <= rows:
            return self._run(features)
        starts = range(0, len(features), rows)
        return np.concatenate([self._run(features[i : i + rows]) for i in starts])

    def _run(self, features: Float32s) -> Float32s:
        return self._session.call({"features": features})[0]
