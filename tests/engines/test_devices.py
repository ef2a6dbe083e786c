"""The choice of a device and the loss of one, with CPU sessions standing in for a GPU's."""

import itertools
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from loadtests.plumbing import networks
from riskline.bundle import folder
from riskline.domain.errors import InvalidInputError
from riskline.engines import choice
from riskline.engines.base import Device, Engine, EngineLostError, Runtime
from riskline.engines.buckets import BucketedEngine
from riskline.engines.graph_engine import GraphEngine, eps_values
from riskline.engines.torch_buckets import CaptureStreams

TABLE = folder.load(networks.PAPER).files
GRAPH = folder.load(Path(__file__).parents[1] / "released/0001/graph").files
KINDS = pytest.mark.parametrize(
    ("opening", "files"),
    [(choice.open_engines, TABLE), (choice.open_graph_engines, GRAPH)],
    ids=["table", "graph"],
)
NO_KERNEL = "no kernel image is available for execution on the device"
real_sessions = choice.open_sessions


class StandIn:
    """Opens without complaint, and then fails its next `failures` runs."""

    device = Device.CUDA

    def __init__(self, session, failures=0):
        self._session, self.failures = session, failures

    def call(self, inputs):
        if self.failures:
            self.failures -= 1
            raise RuntimeError(f"{NO_KERNEL}\nand a long trace")
        return self._session.call(inputs)

    def bucket(self, rows, width):
        features = np.zeros((rows, width), np.float32)
        return SimpleNamespace(features=features, run=lambda: self.call({"features": features})[0])


@pytest.fixture
def card(monkeypatch):
    def fit(failures):
        def sessions(files, runtime, device, *rest, **more):
            real = real_sessions(files, runtime, Device.CPU, *rest, **more)
            return real if device is Device.CPU else [StandIn(one, failures) for one in real]

        monkeypatch.setattr(choice, "_has_driver", lambda: True)
        monkeypatch.setattr(choice, "open_sessions", sessions)

    return fit


@KINDS
def test_auto_keeps_a_card_that_passes_its_trial(card, opening, files):
    card(failures=0)
    assert {engine.device for engine in opening(files, Runtime.ONNX, Device.AUTO)} == {"cuda"}


@KINDS
def test_a_card_that_fails_its_first_run_is_left_or_refused_with_the_cause(
    card, opening, files, caplog
):
    card(failures=1)
    assert {engine.device for engine in opening(files, Runtime.ONNX, Device.AUTO)} == {"cpu"}
    assert NO_KERNEL in caplog.text
    with pytest.raises(InvalidInputError, match=f"{NO_KERNEL}; or use --device cpu$"):
        opening(files, Runtime.ONNX, Device.CUDA)


def test_without_a_driver_auto_is_silent_and_cuda_is_refused(monkeypatch, caplog):
    monkeypatch.setattr(choice, "_has_driver", lambda: False)
    assert choice.open_engines(TABLE, Runtime.ONNX, Device.AUTO).sweep.device is Device.CPU
    assert not caplog.text
    with pytest.raises(InvalidInputError, match="NVIDIA GPU and its driver"):
        choice.open_engines(TABLE, Runtime.ONNX, Device.CUDA)


def test_two_clashing_wheels_are_named(monkeypatch, tmp_path):
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(choice, "_has_driver", lambda: True)
    with pytest.raises(InvalidInputError, match="both installed"):
        choice.open_engines(TABLE, Runtime.ONNX, Device.CUDA)


@pytest.mark.parametrize("kind", [Engine, BucketedEngine, GraphEngine])
def test_an_engine_is_lost_only_if_a_warm_up_fails_too(kind):
    files, rest = TABLE, ()
    if kind is GraphEngine:
        files, rest = GRAPH, (np.array([[0, 1]]), eps_values(0.1, 3))
    session = StandIn(real_sessions(files, Runtime.ONNX, Device.CPU, 1)[0], failures=1)
    engine, rows = kind(session), np.ones((2, choice._width(files)), np.float32)
    with pytest.raises(RuntimeError, match=NO_KERNEL) as passing:
        engine.run(rows, *rest)
    assert not isinstance(passing.value, EngineLostError)
    engine.run(rows, *rest)
    session.failures = 2
    with pytest.raises(EngineLostError, match=f"^{NO_KERNEL}$"):
        engine.run(rows, *rest)


class Thing:
    pass


def test_no_two_living_modules_capture_on_one_stream():
    pool = itertools.cycle(SimpleNamespace(cuda_stream=number) for number in range(32))
    streams = CaptureStreams(pool.__next__)
    live = streams.take()
    for _ in range(100):
        replayed, stream = Thing(), streams.take()
        assert stream not in (live, None)
        graphs = streams.graphs_of(replayed, stream)
        graphs.append(Thing())
        graph = weakref.ref(graphs[0])
        del replayed
        assert graph() is None
    assert len({streams.take().cuda_stream for _ in range(31)}) == 31
    assert streams.take() is None
