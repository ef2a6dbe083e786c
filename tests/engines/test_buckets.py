"""What a GPU's engine does, on a CPU too: all but the pinning and the CUDA graphs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from loadtests import gpu
from loadtests.plumbing import networks
from riskline.bundle import folder
from riskline.domain import limits
from riskline.engines.base import Device, Engine, Runtime
from riskline.engines.buckets import SIZES, BucketedEngine
from riskline.engines.choice import open_sessions

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
DEVICES = [Device.CPU, pytest.param(Device.CUDA, marks=[pytest.mark.cuda, NO_GPU])]
PAPER = folder.load(networks.PAPER)


def rows_of(bundle, count):
    return networks.generated_rows(bundle.reference.feature_quantiles, count)


class Watched:
    """A real session that notes the buckets it opens."""

    def __init__(self):
        self._session, _ = open_sessions(PAPER.files, Runtime.ONNX, Device.CPU, 1)
        self.device, self.call, self.opened = Device.CPU, self._session.call, []

    def bucket(self, rows, width):
        self.opened.append(self._session.bucket(rows, width))
        return self.opened[-1]

    @property
    def sizes(self):
        return sorted(len(bucket.features) for bucket in self.opened)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("runtime", Runtime)
@pytest.mark.parametrize("path", [networks.PAPER, networks.SHIPPED], ids=lambda path: path.name)
def test_padded_batches_agree_with_the_float64_loop_and_keep_their_reasons(path, runtime, device):
    bundle = folder.load(path)
    rows = rows_of(bundle, 300)
    sweep, reasons = map(BucketedEngine, open_sessions(bundle.files, runtime, device, 1))
    assert [figure for figure in gpu.parity(sweep, bundle.files, rows) if figure.missed] == []

    unpadded = Engine(open_sessions(bundle.files, runtime, Device.CPU, 1)[1]).run(rows[:5])
    assert reasons.run(rows[:5]) == pytest.approx(unpadded, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("runtime", Runtime)
def test_callers_that_share_a_bucket_each_keep_their_own_result(runtime, device):
    engine = BucketedEngine(open_sessions(PAPER.files, runtime, device, 1)[0])
    batches = np.split(rows_of(PAPER, 6000), 200)
    alone = [engine.run(batch).copy() for batch in batches]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(engine.run, batches))
    assert np.array_equal(together, alone)


def test_the_first_batch_opens_the_small_buckets_and_a_large_one_waits_until_needed():
    session, rows = Watched(), rows_of(PAPER, 1025)
    engine, small = BucketedEngine(session), [1, 2, 4, 8, 16, 32, 64, 128, 256]
    engine.run(rows[:1])
    assert session.sizes == small
    for count in (256, 512, 1025, 257, 1025):
        assert len(engine.run(rows[:count])) == count
    assert session.sizes == [*small, 512, 2048]


def test_padding_never_holds_an_earlier_callers_rows():
    session, rows = Watched(), rows_of(PAPER, 8)
    engine = BucketedEngine(session)
    engine.run(rows)
    engine.run(rows[:5])
    [used] = [bucket for bucket in session.opened if len(bucket.features) == 8]
    assert np.array_equal(used.features[:5], rows[:5])
    assert not used.features[5:].any()


def test_the_largest_call_is_one_batch_and_more_rows_go_in_pieces():
    session, rows = Watched(), rows_of(PAPER, SIZES[-1] + 3)
    margins = BucketedEngine(session).run(rows)
    assert limits.ROWS_PER_CALL <= max(session.sizes) == SIZES[-1]
    assert margins[-10:] == pytest.approx(Engine(session).run(rows[-10:]), abs=1e-4)
