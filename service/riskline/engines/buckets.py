"""Pads batches to a few fixed sizes, so that a GPU can reuse its buffers and replay its work."""

import threading
from bisect import bisect_left
from typing import Protocol

import numpy as np

from riskline.domain.arrays import Float32s
from riskline.engines.base import Engine, Session

# The largest holds the most rows that a call may have.
SIZES = (*(2**power for power in range(11)), *range(2048, 10_241, 2048))
# Larger buckets take their memory only once a batch needs them.
_READY_UP_TO = 256


class Bucket(Protocol):
    """A graph bound to buffers for one number of rows."""

    features: Float32s

    def run(self) -> Float32s:
        """The outputs for `features`, valid until the session's next run."""


class BucketSession(Session, Protocol):
    def bucket(self, rows: int, width: int) -> Bucket: ...


class BucketedEngine(Engine):
    def __init__(self, session: BucketSession) -> None:
        super().__init__(session)
        self._open = session.bucket
        self._buckets: dict[int, Bucket] = {}
        # The buffers belong to one caller at a time.
        self._turn = threading.Lock()

    def _batch(self, features: Float32s) -> Float32s:
        with self._turn:
            if not self._buckets:
                # The first batch is the warm-up.
                for size in reversed(SIZES[: SIZES.index(_READY_UP_TO) + 1]):
                    self._bucket(size, features.shape[1])
            return self._in_pieces(features, SIZES[-1])

    def _run(self, features: Float32s) -> Float32s:
        rows, width = features.shape
        bucket = self._bucket(SIZES[bisect_left(SIZES, rows)], width)
        bucket.features[:rows] = features
        bucket.features[rows:] = 0
        return np.array(bucket.run()[:rows])

    def _bucket(self, size: int, width: int) -> Bucket:
        if size not in self._buckets:
            self._buckets[size] = self._open(size, width)
        return self._buckets[size]
