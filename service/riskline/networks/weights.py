"""Reads a bundle's float32 safetensors with numpy alone, as a bare GPU machine must."""

import json

import numpy as np

from riskline.domain.arrays import Float32s


def read_weights(content: bytes) -> dict[str, Float32s]:
    start = 8 + int.from_bytes(content[:8], "little")
    data = memoryview(content)[start:]
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"])
        for name, entry in json.loads(content[8:start]).items()
    }
