"""The inputs that a model expects."""

import hashlib
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from riskline.domain import limits

FLOAT32_MAX = float(np.finfo(np.float32).max)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Feature(Frozen):
    name: Annotated[str, Field(min_length=1, max_length=limits.ID_BYTES)]
    fill: float | None = None


class Schema(Frozen):
    features: Annotated[tuple[Feature, ...], Field(min_length=1, max_length=limits.FEATURES)]
    id_column: str = ""
    unused_columns: tuple[str, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256("\n".join(self.names).encode()).hexdigest()[:16]


def unusable(value: float) -> str:
    """Says what is wrong with a value that is not finite as a float32."""
    if np.isnan(value):
        return "is NaN; send a finite number"
    if np.isinf(value):
        return "is infinite; send a finite number"
    return f"is {value:g}, which overflows float32; keep it within {FLOAT32_MAX:.1e}"
