"""The model that MLServer serves: a bundle's ONNX sweep, then the reduction to its scores.

It runs in MLServer's environment, on the same engine code as Riskline.
"""

from pathlib import Path

import numpy as np
from mlserver import MLModel
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput

from riskline.engines.base import Device, Runtime
from riskline.engines.choice import open_engines
from riskline.engines.uncertainty import summarise


class Sweep(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        parameters = self.settings.parameters
        files = {path.name: path.read_bytes() for path in Path(parameters.uri).iterdir()}
        threads = parameters.extra["threads"]
        self._engine = open_engines(files, Runtime.ONNX, Device.CPU, threads).sweep
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        [given] = payload.inputs
        if given.datatype == "BYTES":
            values = np.frombuffer(b"".join(given.data.root), np.float32)
        else:
            values = np.fromiter(given.data.root, np.float32, len(given.data.root))
        estimate = summarise(self._engine.run(values.reshape(given.shape[0], -1)))
        scores = np.stack([estimate.probability, estimate.mutual_information], axis=1)
        output = ResponseOutput(
            name="scores", datatype="FP64", shape=list(scores.shape), data=scores.ravel().tolist()
        )
        return InferenceResponse(model_name=self.name, outputs=[output])
