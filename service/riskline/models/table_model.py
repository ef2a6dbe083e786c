"""A model of rows that are independent of each other."""

import numpy as np

from riskline.bundle.folder import Bundle
from riskline.domain.decisions import Thresholds
from riskline.domain.errors import InvalidInputError, quoted
from riskline.engines.base import CPU_TILE_ROWS, Device, Runtime
from riskline.engines.choice import open_engines
from riskline.models.model import Model, Rows, Scores


class TableModel(Model):
    def __init__(
        self,
        bundle: Bundle,
        runtime: Runtime = Runtime.ONNX,
        device: Device = Device.AUTO,
        *,
        threads: int | None = None,
        thresholds: Thresholds | None = None,
    ) -> None:
        if bundle.manifest.graph is not None:
            raise InvalidInputError(
                f"model {quoted(bundle.manifest.name)} scores graphs, and this needs a table model"
            )
        self._sweep, reasons = open_engines(bundle.files, runtime, device, threads)
        super().__init__(bundle, runtime, reasons, thresholds)

    def sweep(self, rows: Rows) -> Scores:
        return self._scores(self._scale, rows.features, self._sweep.run(rows.features))

    def warm_up(self) -> None:
        for count in (CPU_TILE_ROWS, 1):
            features = np.zeros((count, len(self.schema.names)), np.float32)
            self.sweep(Rows(features)).explain(np.arange(count))
